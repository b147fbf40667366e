#include "reports/analysis/diff.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

std::optional<Winner> winner_in(Store& book, const Key& key) {
  const std::optional<Finalist> winner = book.winner(key);
  if (!winner) return {};
  const Measurement& result = winner->measurement;
  return Winner{result.variant,
                result.timing.interval(),
                result.driver,
                result.compiler,
                result.source_hash,
                result.origin,
                fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(result.created / 1'000'000)),
                result.id,
                winner->provisional,
                winner->stale};
}

// How the variant's newest measurement failed, if it did and the old book lacks it.
std::optional<std::string> new_failure(const Key& key, const VariantName& variant, Store& old_book,
                                       Store& new_book) {
  for (const Measurement& result : new_book.latest(key)) {
    if (result.variant == variant && result.status != Status::ok && !old_book.holds(result.id))
      return std::string(status_name(result.status)) +
             (result.message.empty() ? "" : ", " + quote(result.message));
  }
  return {};
}

Verdict judge_times(const Change& change, double threshold) {
  if (within_noise(change.before->time, change.after->time)) return Verdict::same;
  if (change.after->time.median < change.before->time.median) return Verdict::faster;
  return change.after->time.median > change.before->time.median * (1 + threshold / 100) ? Verdict::regressed
                                                                                        : Verdict::slower;
}

Change compare(const Workload& key, Store& old_book, Store& new_book, double threshold) {
  Change change{key, winner_in(old_book, key), winner_in(new_book, key), Verdict::added};
  if (!change.before) return change;
  if (const auto failure = new_failure(key, change.before->variant, old_book, new_book)) {
    change.verdict = Verdict::lost;
    change.reason = "the old winner now fails: " + *failure;
    change.measured = true;
  } else if (!change.after) {
    change.verdict = Verdict::lost;
    change.measured = std::ranges::any_of(
        new_book.latest(key), [&](const Measurement& result) { return !old_book.holds(result.id); });
    change.reason = change.measured ? "no variant passes" : "the new book has no result for it";
  } else {
    change.measured = !old_book.holds(change.after->id);
    change.verdict = change.measured ? judge_times(change, threshold) : Verdict::unmeasured;
  }
  return change;
}

// The old book's keys, then those that only the new one has.
std::vector<Workload> keys_of_both(Store& old_book, Store& new_book, const Scope& scope) {
  std::vector<Workload> keys = select_keys(old_book, scope);
  const std::set<Key> known(keys.begin(), keys.end());
  for (Workload& key : select_keys(new_book, scope, IfNone::allow)) {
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

Diff compare_books(Store& old_book, Store& new_book, const Scope& scope, double threshold) {
  Diff diff{.threshold = threshold};
  for (const Workload& key : keys_of_both(old_book, new_book, scope)) {
    Change change = compare(key, old_book, new_book, threshold);
    if (change.before || change.after) diff.changes.push_back(std::move(change));
  }
  std::ranges::stable_sort(diff.changes, {}, &Change::verdict);
  return diff;
}

}  // namespace tilebook::reports
