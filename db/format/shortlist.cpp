#include "db/format/shortlist.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <tilebook/error.hpp>

#include "db/format/shortlist_rule.hpp"
#include "variants/core/expr.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr const char* kDerived[] = {
    R"sql(TABLE shortlist (
  key_id INTEGER NOT NULL REFERENCES keys, rank INTEGER NOT NULL,
  measurement BLOB NOT NULL REFERENCES measurements (id),
  family TEXT NOT NULL, params TEXT NOT NULL, time_us REAL NOT NULL, origin TEXT NOT NULL,
  reproducible INTEGER NOT NULL, any_size INTEGER NOT NULL, provisional INTEGER NOT NULL,
  program TEXT REFERENCES programs, packer TEXT REFERENCES programs,
  stale INTEGER NOT NULL, varied INTEGER NOT NULL, broken INTEGER NOT NULL, large INTEGER NOT NULL,
  fingerprint INTEGER NOT NULL, source INTEGER NOT NULL,
  PRIMARY KEY (key_id, rank)
) WITHOUT ROWID)sql",
    R"sql(TABLE withdrawals (
  key_id INTEGER NOT NULL REFERENCES keys, fingerprint INTEGER NOT NULL,
  created INTEGER NOT NULL, checks INTEGER NOT NULL, everywhere INTEGER NOT NULL,
  PRIMARY KEY (key_id, fingerprint)
) WITHOUT ROWID)sql",
    R"sql(VIEW results AS
SELECT op, shape, device, layout, cache, family, params, status, time_us, low_us, high_us, spread, role,
  CASE WHEN final_id IS NULL THEN 'screen' ELSE 'final' END AS stage,
  NOT EXISTS (SELECT 1 FROM measurements n WHERE n.key_id = m.key_id AND n.family = m.family AND n.params = m.params
              AND n.created >= m.created AND (n.created > m.created OR n.id > m.id)) AS latest,
  stale OR build <> (SELECT build FROM measurements n WHERE n.key_id = m.key_id AND n.family = m.family
                     AND n.params = m.params ORDER BY created DESC, id DESC LIMIT 1) AS stale,
  reproducible, registers, shared_bytes, spill_bytes, flops, bytes, message, origin, driver, compiler, build,
  source_hash, strftime('%Y-%m-%dT%H:%M:%SZ', created / 1000000, 'unixepoch') AS date, lower(hex(m.id)) AS id,
  traits, inputs, calls
FROM measurements m JOIN keys k ON k.id = m.key_id)sql",
    R"sql(VIEW winners AS
SELECT op, shape, device, layout, cache, m.family, m.params, status, m.time_us, low_us, high_us, spread, provisional,
  s.stale, m.reproducible, registers, shared_bytes, spill_bytes, flops, bytes, m.origin, driver, compiler, build,
  source_hash, strftime('%Y-%m-%dT%H:%M:%SZ', created / 1000000, 'unixepoch') AS date, lower(hex(m.id)) AS id,
  traits, inputs, calls
FROM keys k CROSS JOIN shortlist s ON s.key_id = k.id AND rank = 0 CROSS JOIN measurements m ON m.id = s.measurement)sql"};

// The keys `n` that differ from the key ?1 only in how they are timed.
constexpr const char* kNearby =
    " FROM keys k CROSS JOIN keys n ON (n.op, n.device, n.shape, n.traits, n.layout) = "
    "(k.op, k.device, k.shape, k.traits, k.layout) AND n.id <> k.id AND k.id = ?1 ";

// A recipe's dimensions, scalars and tensors. Which of those are weights follows from the packer.
std::string tensors_in(sql::Database& book, std::string_view program) {
  sql::Statement row = book.query("SELECT recipe FROM programs WHERE hash = ?", program);
  std::string tensors;
  for (const std::string_view line : split(row.next() ? row.view(0) : "", '\n')) {
    const std::vector<std::string_view> fields = split(line, '\t');
    if (line.starts_with("dims") || line.starts_with("strided") || line.starts_with("scalar"))
      tensors += line;
    if (fields.size() == 6 && fields[0] == "buffer" && fields[3] != "workspace")
      tensors += join(std::array{fields[1], fields[2], fields[3], fields[5]}, "\t");
  }
  return tensors;
}

class Updater {
 public:
  explicit Updater(sql::Database& book)
      : book_(book),
        table_(
            book.prepare("SELECT ifnull(d.definition, 0), program, packer FROM keys k LEFT JOIN definitions "
                         "d USING (op, device) "
                         "LEFT JOIN layouts l ON (l.op, l.device, l.layout, l.traits) = (k.op, k.device, "
                         "k.layout, k.traits) "
                         "AND l.definition IN (0, d.definition) WHERE k.id = ? ORDER BY l.definition = 0")),
        results_(
            book.prepare(std::string("SELECT id, created, family, params, build, status, time_us, checks, "
                                     "definition, fingerprint, stale, origin = 'shipped', ") +
                         kSourceOfM + " FROM measurements m WHERE key_id = ? AND role = 'candidate'")),
        finals_(book.prepare(
            "SELECT f.created, swept, f.definition, seen, measurement, program, packer, f.id FROM finals f "
            "CROSS JOIN finalists e ON e.key_id = f.key_id AND e.final_id = f.id WHERE f.key_id = ? "
            "ORDER BY swept DESC, f.created DESC, f.id DESC, rank")),
        nearby_(book.prepare(std::string("SELECT n.id, fingerprint, created") + kNearby +
                             "LEFT JOIN withdrawals ON key_id = n.id")),
        withdrawals_(book.prepare(
            "DELETE FROM withdrawals WHERE key_id = ? RETURNING fingerprint, created, checks, everywhere")),
        withdraw_(book.prepare("INSERT INTO withdrawals VALUES (?, ?, ?, ?, ?)")),
        clear_(book.prepare("DELETE FROM shortlist WHERE key_id = ?")),
        list_(book.prepare(
            "INSERT INTO shortlist SELECT ?1, ?2, m.id, family, params, time_us, origin, reproducible, "
            "ifnull(any_size, 0), ?3, program, packer, ?4, ifnull(varied, 0), ifnull(broken, 0), "
            "ifnull(large, 0), fingerprint, ?5 FROM measurements m LEFT JOIN finalists e ON e.key_id = ?1 "
            "AND e.final_id = m.final_id AND e.measurement = m.id WHERE m.id = ?6")) {}

  // Gives the other keys that this one's change bears on.
  std::vector<std::int64_t> update(std::int64_t key) {
    KeyHistory history = read_results(key);
    read_finals(key, history);
    std::vector<std::int64_t> nearby;
    for (nearby_.with(key); nearby_.next();) {
      if (nearby.empty() || nearby.back() != nearby_.integer(0)) nearby.push_back(nearby_.integer(0));
      if (nearby_.is_null(1)) continue;
      std::int64_t& when = history.failed_nearby[nearby_.integer(1)];
      when = std::max(when, nearby_.integer(2));
    }
    const Shortlist chosen = choose_shortlist(history);

    clear_.run(key);
    int rank = 0;
    for (const Shortlist::Place& place : chosen.places) {
      const KeyHistory::Result& result = history.results[place.result];
      list_.run(key, rank++, chosen.provisional, place.stale, result.source, sql::Blob{result.id});
    }
    std::map<std::int64_t, Withdrawal> before;
    for (withdrawals_.with(key); withdrawals_.next();) {
      before[withdrawals_.integer(0)] = {withdrawals_.integer(1),
                                         static_cast<Checks>(withdrawals_.integer(2)),
                                         withdrawals_.integer(3) != 0};
    }
    for (const auto& [program, what] : chosen.withdrawals)
      withdraw_.run(key, program, what.created, static_cast<int>(what.checks), what.everywhere);
    if (before == chosen.withdrawals) nearby.clear();
    return nearby;
  }

 private:
  KeyHistory read_results(std::int64_t key) {
    KeyHistory history;
    for (sql::Statement& row = results_.with(key); row.next();) {
      history.results.push_back({row.text(0), row.integer(1), variant_hash({row.text(2), row.text(3)}),
                                 word_value(row.view(4)), status_named(row.view(5)), row.real(6),
                                 static_cast<Checks>(row.integer(7)), row.integer(8), row.integer(9),
                                 row.integer(12), row.integer(10) != 0, row.integer(11) != 0});
    }
    std::ranges::sort(history.results, {},
                      [](const KeyHistory::Result& result) { return std::tie(result.created, result.id); });
    return history;
  }

  void read_finals(std::int64_t key, KeyHistory& history) {
    table_.with(key).next();
    history.definition = table_.integer(0);
    const std::string program = table_.text(1);
    const std::string packer = table_.text(2);
    while (table_.next()) {
    }
    std::map<std::string_view, std::size_t> places;
    for (const KeyHistory::Result& result : history.results) places.emplace(result.id, places.size());
    std::string id;
    for (sql::Statement& row = finals_.with(key); row.next();) {
      const auto place = places.find(row.view(4));
      if (place == places.end()) continue;  // a baseline or a floor
      if (history.finals.empty() || row.view(7) != id) {
        id = row.view(7);
        KeyHistory::Final final{row.integer(0), row.integer(1), row.integer(2),
                                can_share_table(book_, program, packer, row.view(5), row.view(6))};
        final.seen.resize(row.view(3).size() / sizeof(std::int64_t));
        if (!final.seen.empty())
          std::memcpy(final.seen.data(), row.view(3).data(), final.seen.size() * sizeof(std::int64_t));
        history.finals.push_back(std::move(final));
      }
      history.finals.back().results.push_back(place->second);
    }
    std::ranges::stable_partition(history.finals, [&](const KeyHistory::Final& final) {
      return !history.results[final.results.front()].shipped;
    });
  }

  sql::Database& book_;
  sql::Statement table_, results_, finals_, nearby_, withdrawals_, withdraw_, clear_, list_;
};

}  // namespace

Status status_named(std::string_view word) {
  const auto* found = std::ranges::find(kStatusNames, word);
  if (found == std::end(kStatusNames)) throw Error("the book is damaged: a measurement says " + quote(word));
  return static_cast<Status>(found - kStatusNames);
}

std::int64_t variant_hash(const VariantName& name) { return word_value(name.family + ":" + name.params); }

void create_derived_tables(sql::Database& book, std::string_view kind) {
  for (const char* text : kDerived) book.execute("CREATE " + std::string(kind) + " " + text);
}

void update_shortlists(sql::Database& book, sql::Statement keys) {
  std::deque<std::int64_t> left;
  while (keys.next()) left.push_back(keys.integer(0));
  for (Updater updater(book); !left.empty(); left.pop_front())
    std::ranges::copy(updater.update(left.front()), std::back_inserter(left));
}

// One source gives other binaries under another compiler, and one binary comes from sources that differ in a
// comment or in Tilebook's headers. Either is the same packer.
bool can_share_table(sql::Database& book, std::string_view program, std::string_view packer,
                     std::string_view other_program, std::string_view other_packer) {
  if (program.empty() || other_program.empty()) return true;
  const bool same_packer =
      packer == other_packer ||
      book.integer(
          "SELECT a.recipe = b.recipe AND (a.binary IS b.binary OR a.source IS b.source) "
          "FROM programs a, programs b WHERE a.hash = ? AND b.hash = ?",
          packer, other_packer) != 0;
  return same_packer &&
         (program == other_program || tensors_in(book, program) == tensors_in(book, other_program));
}

}  // namespace tilebook
