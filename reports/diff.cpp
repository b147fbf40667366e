#include "reports/diff.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (; digits.size() >= 2; digits.remove_prefix(2))
    bytes += static_cast<char>(parse_integer(digits.substr(0, 2), 16).value_or(0));
  return bytes;
}

// One of the two books.
class Side {
 public:
  explicit Side(sql::Database& book)
      : winner_(book.prepare(fmt::format(
            "SELECT family, params, time_us, low_us, high_us, driver, compiler, source_hash, origin, date, "
            "provisional, stale, id FROM winners WHERE {}",
            Key::kMatches))),
        newest_(book.prepare(fmt::format(
            "SELECT status, message, id FROM measurements WHERE key_id = (SELECT id FROM keys WHERE {}) "
            "AND family = ? AND params = ? ORDER BY created DESC, id DESC LIMIT 1",
            Key::kMatches))),
        ids_(book.prepare(fmt::format(
            "SELECT id FROM measurements WHERE key_id = (SELECT id FROM keys WHERE {})", Key::kMatches))),
        holds_(book.prepare("SELECT 1 FROM measurements WHERE id = ?")) {}

  std::optional<Winner> winner(const Key& key) {
    const sql::Statement& row = winner_.with(key);
    if (!winner_.next()) return {};
    return Winner{{row.text(0), row.text(1)},
                  {row.real(2), row.real(3), row.real(4)},
                  row.text(5),
                  row.text(6),
                  row.text(7),
                  row.text(8),
                  row.text(9),
                  from_hex(row.view(12)),
                  row.integer(10) != 0,
                  row.integer(11) != 0};
  }

  // How the variant's newest measurement failed, if it did and `other` lacks it.
  std::optional<std::string> new_failure(const Key& key, const Winner& winner, Side& other) {
    if (!newest_.with(key, winner.variant.family, winner.variant.params).next()) return {};
    if (newest_.view(0) == "ok" || other.holds(newest_.view(2))) return {};
    return newest_.text(0) + (newest_.view(1).empty() ? "" : ", " + quote(newest_.view(1)));
  }

  bool has_more_than(Side& other, const Key& key) {
    for (ids_.with(key); ids_.next();) {
      if (!other.holds(ids_.view(0))) return true;
    }
    return false;
  }

  bool holds(std::string_view id) { return holds_.with(sql::Blob{id}).next(); }

 private:
  sql::Statement winner_, newest_, ids_, holds_;
};

Verdict judge_times(const Change& change, double threshold) {
  if (within_noise(change.before->time, change.after->time)) return Verdict::same;
  if (change.after->time.median < change.before->time.median) return Verdict::faster;
  return change.after->time.median > change.before->time.median * (1 + threshold / 100) ? Verdict::regressed
                                                                                        : Verdict::slower;
}

Change compare(const Workload& key, Side& old_side, Side& new_side, double threshold) {
  Change change{key, old_side.winner(key), new_side.winner(key), Verdict::added};
  if (!change.before) return change;
  if (const auto failure = new_side.new_failure(key, *change.before, old_side)) {
    change.verdict = Verdict::lost;
    change.reason = "the old winner now fails: " + *failure;
    change.measured = true;
  } else if (!change.after) {
    change.verdict = Verdict::lost;
    change.measured = new_side.has_more_than(old_side, key);
    change.reason = change.measured ? "no variant passes" : "the new book has no result for it";
  } else {
    change.measured = !old_side.holds(change.after->id);
    change.verdict = change.measured ? judge_times(change, threshold) : Verdict::unmeasured;
  }
  return change;
}

// The old book's keys, then those that only the new one has.
std::vector<KeyRow> keys_of_both(sql::Database& old_book, sql::Database& new_book, const Scope& scope) {
  std::vector<KeyRow> keys = select_keys(old_book, scope);
  const std::set<Key> known(keys.begin(), keys.end());
  for (KeyRow& key : select_keys(new_book, scope, IfNone::allow)) {
    if (!known.contains(key)) keys.push_back(std::move(key));
  }
  return keys;
}

}  // namespace

std::optional<double> Change::ratio() const {
  if (!before || !after || before->time.median <= 0 || verdict == Verdict::unmeasured) return {};
  return after->time.median / before->time.median;
}

std::vector<std::string> Change::notes() const {
  std::vector<std::string> notes;
  if (!reason.empty()) notes.push_back(reason);
  if (before && after) {
    if (before->driver != after->driver)
      notes.push_back(fmt::format("driver {} to {}", quote(before->driver), quote(after->driver)));
    if (before->compiler != after->compiler)
      notes.push_back(fmt::format("compiler {} to {}", quote(before->compiler), quote(after->compiler)));
    if (before->variant.family == after->variant.family && before->source_hash != after->source_hash)
      notes.emplace_back("the source changed");
  }
  for (const auto& [side, winner] : {std::pair("old", &before), std::pair("new", &after)}) {
    if (!*winner) continue;
    if ((*winner)->provisional) notes.push_back(fmt::format("{} is provisional", side));
    if ((*winner)->stale) notes.push_back(fmt::format("{} is stale", side));
    if ((*winner)->origin != "local") notes.push_back(fmt::format("{} is {}", side, (*winner)->origin));
  }
  return notes;
}

bool Diff::is_idle() const { return std::ranges::none_of(changes, &Change::measured); }

bool Diff::fails() const { return !changes.empty() && changes.front().verdict <= Verdict::regressed; }

std::string Diff::summary() const {
  const std::string phrases[] = {"lost",
                                 fmt::format("slower by more than {}%", threshold),
                                 fmt::format("slower by up to {}%", threshold),
                                 "faster",
                                 "within noise",
                                 "added",
                                 "not measured again"};
  std::vector<std::string> parts;
  for (int verdict = 0; verdict < std::ssize(phrases); ++verdict) {
    const auto count = std::ranges::count(changes, static_cast<Verdict>(verdict), &Change::verdict);
    if (count > 0) parts.push_back(fmt::format("{} {}", count, phrases[verdict]));
  }
  if (parts.empty()) return "Neither book has a winner.";
  const auto replaced = std::ranges::count_if(changes, &Change::changes_winner);
  return fmt::format("Of {}: {}. {} changed.", count_of(std::ssize(changes), "key"), join(parts, ", "),
                     count_of(replaced, "winner"));
}

Diff compare_books(sql::Database& old_book, sql::Database& new_book, const Scope& scope, double threshold) {
  Diff diff{.threshold = threshold};
  Side old_side(old_book);
  Side new_side(new_book);
  for (const KeyRow& key : keys_of_both(old_book, new_book, scope)) {
    Change change = compare(key, old_side, new_side, threshold);
    if (change.before || change.after) diff.changes.push_back(std::move(change));
  }
  std::ranges::stable_sort(diff.changes, {}, &Change::verdict);
  return diff;
}

}  // namespace tilebook::reports
