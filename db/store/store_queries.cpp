// Reading what a sweep needs from a book.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <tilebook/error.hpp>

#include "db/format/shortlist.hpp"
#include "db/store/store.hpp"
#include "variants/core/hash.hpp"
#include "variants/core/text.hpp"
#include "variants/core/traits.hpp"

namespace tilebook {
namespace {

constexpr int kMeasurementColumns = 27;

// `m` is a short-listed measurement, or a finalist since the last final that was timed. The short lists come
// first, and then the newest finals.
constexpr const char* kFinalists = R"sql(
SELECT {0}, {1}, rtol, atol, e.any_size, e.varied, e.broken, e.large, e.program, e.packer, fixture, swept,
  s.rank IS NOT NULL OR (m.role <> 'candidate' AND n.status = 'ok' AND f.definition IN (0, d.definition) AND f.id =
    (SELECT id FROM finals WHERE key_id = k.id ORDER BY swept DESC, created DESC, id DESC LIMIT 1)) AS listed,
  s.rank = 0, provisional,
  EXISTS (SELECT 1 FROM withdrawals w WHERE w.key_id = k.id AND w.fingerprint IN (m.fingerprint, {2})), s.stale
FROM keys k LEFT JOIN definitions d USING (op, device)
CROSS JOIN measurements m ON m.id IN (
  SELECT measurement FROM shortlist WHERE key_id = k.id UNION
  SELECT measurement FROM finals g CROSS JOIN finalists ON finalists.key_id = g.key_id AND final_id = g.id
  WHERE g.key_id = k.id AND (swept, created) >= (SELECT swept, created FROM finals WHERE key_id = k.id
    ORDER BY kind = 'renewal', swept DESC, created DESC LIMIT 1))
CROSS JOIN measurements n ON n.id = (SELECT id FROM measurements WHERE key_id = k.id AND family = m.family
  AND params = m.params ORDER BY created DESC, id DESC LIMIT 1)
LEFT JOIN shortlist s ON s.key_id = k.id AND s.measurement = m.id
LEFT JOIN finals f ON f.key_id = k.id AND f.id = m.final_id
LEFT JOIN finalists e ON e.key_id = k.id AND e.final_id = m.final_id AND e.measurement = m.id
WHERE {3} ORDER BY NOT ifnull(listed, 0), m.role <> 'candidate', layout, s.rank, swept DESC, f.created DESC, e.rank
)sql";

// The failures of the listed programs themselves, and then those of their variants' earlier programs, unless
// the variant has passed there since.
constexpr const char* kFailuresOfListed = R"sql(
WITH own AS (SELECT * FROM keys WHERE op = ? AND device = ?),
  listed AS (SELECT DISTINCT family, params, fingerprint, source, traits AS for_traits FROM own CROSS JOIN shortlist ON key_id = id),
  failed AS (SELECT * FROM own WHERE EXISTS (SELECT 1 FROM withdrawals WHERE key_id = id AND everywhere))
SELECT DISTINCT {0}, family, params FROM failed k CROSS JOIN listed l ON for_traits = k.traits WHERE EXISTS (
  SELECT 1 FROM withdrawals w WHERE key_id = k.id AND w.fingerprint IN (l.fingerprint, source) AND everywhere
) OR (
  SELECT status IN ('wrong', 'crash') FROM measurements m WHERE key_id = k.id AND (m.family, m.params) = (l.family, l.params)
  AND checks > 0 AND status IN ('ok', 'wrong', 'crash') ORDER BY created DESC LIMIT 1)
)sql";

Key read_key(const sql::Statement& row) {
  return {row.text(0), row.text(1), row.text(2),    row.text(3),
          row.text(4), row.text(5), row.integer(6), row.text(7)};
}

}  // namespace

std::string Store::measurement_columns(char table) {
  return fmt::format(
      "{0}.id, {0}.created, layout, {0}.family, {0}.params, {0}.role, {0}.status, {0}.message, {0}.time_us, "
      "{0}.low_us, {0}.high_us, {0}.spread, {0}.samples, {0}.reproducible, {0}.final_id, "
      "{0}.build, "
      "{0}.identity, {0}.source_hash, {0}.driver, {0}.compiler, {0}.origin, ifnull({0}.registers, -1), "
      "ifnull({0}.shared_bytes, -1), ifnull({0}.spill_bytes, -1), {0}.fingerprint, {0}.checks, {0}.stale",
      table);
}

Measurement Store::read_measurement(const sql::Statement& row, int at) {
  std::vector<float> samples(row.view(at + 12).size() / sizeof(float));
  if (!samples.empty()) std::memcpy(samples.data(), row.view(at + 12).data(), samples.size() * sizeof(float));
  const auto* role = std::ranges::find(kRoleNames, row.view(at + 5));
  if (role == std::end(kRoleNames))
    throw Error("the book is damaged: a measurement says " + quote(row.view(at + 5)));
  const Status status = status_named(row.view(at + 6));
  return {row.text(at),
          row.integer(at + 1),
          row.text(at + 2),
          {row.text(at + 3), row.text(at + 4)},
          static_cast<Role>(role - kRoleNames),
          status,
          row.text(at + 7),
          {std::move(samples), row.real(at + 8), row.real(at + 9), row.real(at + 10), row.real(at + 11)},
          row.integer(at + 13) != 0,
          row.text(at + 14),
          row.text(at + 15),
          row.text(at + 16),
          row.text(at + 17),
          row.text(at + 18),
          row.text(at + 19),
          row.text(at + 20),
          static_cast<int>(row.integer(at + 21)),
          static_cast<int>(row.integer(at + 22)),
          static_cast<int>(row.integer(at + 23)),
          row.integer(at + 24),
          static_cast<Checks>(row.integer(at + 25)),
          row.integer(at + 26) != 0};
}

Workload Store::read_workload(const sql::Statement& row) {
  return {read_key(row), row.text(8),     row.integer(9), row.text(10),
          row.text(11),  row.integer(12), row.integer(13)};
}

std::vector<Measurement> Store::latest(const Key& key) {
  sql::Statement row = database_.query(
      fmt::format("SELECT {} FROM keys k CROSS JOIN measurements m ON m.key_id = k.id WHERE {} "
                  "ORDER BY layout, family, params, created, m.id",
                  measurement_columns('m'), Key::kMatches),
      key);
  std::vector<Measurement> found;
  while (row.next()) {
    Measurement next = read_measurement(row);
    if (!found.empty() && found.back().layout == next.layout && found.back().variant == next.variant)
      found.pop_back();
    found.push_back(std::move(next));
  }
  return found;
}

std::vector<Finalist> Store::finalists(const Key& key) {
  static const std::string text =
      fmt::format(kFinalists, measurement_columns('m'), measurement_columns('n'), kSourceOfM, Key::kMatches);
  std::vector<Finalist> found;
  std::set<std::pair<std::string, VariantName>> met;
  constexpr int at = 2 * kMeasurementColumns;
  for (sql::Statement& row = prepared(text).with(key); row.next();) {
    Finalist next{
        read_measurement(row),
        {row.real(at), row.real(at + 1)},
        {row.integer(at + 2) != 0, row.integer(at + 3), row.integer(at + 4), row.integer(at + 5) != 0},
        {.hash = row.text(at + 6)},
        {.hash = row.text(at + 7)},
        row.integer(at + 10) != 0,
        row.integer(at + 11) != 0,
        row.integer(at + 12) != 0,
        row.integer(at + 13) != 0,
        row.integer(at + 14) != 0,
        row.text(at + 8),
        row.integer(at + 9)};
    next.newest = read_measurement(row, kMeasurementColumns);
    for (sql::Statement& time = prepared("SELECT inputs, time_us FROM typical_times WHERE measurement = ?")
                                    .with(sql::Blob{next.measurement.id});
         time.next();)
      next.typical_us[time.text(0)] = time.real(1);
    if (met.emplace(next.measurement.layout, next.measurement.variant).second)
      found.push_back(std::move(next));
  }
  return found;
}

std::vector<Finalist> Store::shortlists(const Key& key) {
  std::vector<Finalist> found = finalists(key);
  std::erase_if(found, [](const Finalist& finalist) { return !finalist.listed; });
  return found;
}

std::vector<Measurement> Store::programs(const Key& key) {
  sql::Statement row = database_.query(
      fmt::format("SELECT {}, max(created) FROM keys k CROSS JOIN measurements m ON m.key_id = k.id WHERE {} "
                  "AND final_id IS NOT NULL GROUP BY layout, family, params, source_hash, compiler ORDER BY "
                  "max(created)",
                  measurement_columns('m'), Key::kMatches),
      key);
  std::vector<Measurement> found;
  while (row.next()) found.push_back(read_measurement(row));
  return found;
}

bool Store::awaits_final(const Key& key) {
  return database_.integer(
             fmt::format(
                 "WITH own AS (SELECT id FROM keys WHERE {}) SELECT EXISTS (SELECT 1 FROM shortlist WHERE "
                 "key_id IN own AND provisional) OR EXISTS (SELECT 1 FROM measurements WHERE key_id IN own "
                 "AND status = 'ok' AND final_id IS NULL AND created > (SELECT ifnull(max(created), 0) "
                 "FROM finals WHERE key_id IN own AND kind = 'full'))",
                 Key::kMatches),
             key) != 0;
}

std::vector<Workload> Store::workloads(Having having) {
  sql::Statement row = database_.query(
      fmt::format(
          "SELECT {}, ifnull(definition, 0), min(id) FROM keys k LEFT JOIN definitions USING (op, device) "
          "WHERE ? OR EXISTS (SELECT 1 FROM shortlist WHERE key_id = k.id) "
          "GROUP BY op, device, shape, cache, traits, inputs, calls ORDER BY min(id)",
          kWorkloadColumns),
      having == Having::anything);
  std::vector<Workload> found;
  while (row.next()) {
    found.push_back(read_workload(row));
    found.back().layout.clear();
    found.back().definition = row.integer(14);
  }
  return found;
}

std::vector<std::pair<Key, VariantName>> Store::failures_of_listed(const std::string& op,
                                                                   const std::string& device) {
  sql::Statement row = database_.query(fmt::format(kFailuresOfListed, Key::kColumns), op, device);
  std::vector<std::pair<Key, VariantName>> found;
  while (row.next()) found.emplace_back(read_key(row), VariantName{row.text(8), row.text(9)});
  return found;
}

std::string Store::some_params(const std::string& op, const std::string& family) {
  sql::Statement row = database_.query(
      "SELECT params FROM keys k CROSS JOIN measurements ON key_id = k.id WHERE op = ? AND family = ? LIMIT "
      "1",
      op, family);
  return row.next() ? row.text(0) : "";
}

Key Store::with_defaults(Key key) {
  sql::Statement row =
      database_.query("SELECT traits, inputs FROM defaults WHERE op = ? AND device = ?", key.op, key.device);
  if (!row.next()) return key;
  TraitValues traits = parse_traits(key.traits);
  traits.merge(parse_traits(row.view(0)));
  key.traits = format_traits(traits);
  if (key.inputs.empty()) key.inputs = row.view(1);
  return key;
}

std::int64_t Store::measurement_count() { return database_.integer("SELECT count(*) FROM measurements"); }

std::string Store::blob(std::string_view hash) {
  if (hash.empty()) return {};
  sql::Statement row = database_.query("SELECT bytes FROM blobs WHERE hash = ?", hash);
  if (!row.next() || hash_of({row.view(0)}) != hash)
    throw Error(database_.path() + " is damaged: a binary, source or fixture does not match its hash");
  return row.text(0);
}

void Store::load(StoredProgram& program) {
  if (program.hash.empty()) return;
  sql::Statement row = database_.query(
      "SELECT recipe, binary, host_binary, needs, source, prelude, options FROM programs WHERE hash = ?",
      program.hash);
  const bool found = row.next();
  program.image.binary = blob(row.view(1));
  program.image.host_binary = blob(row.view(2));
  program.image.needs = row.view(3);
  program.source = blob(row.view(4));
  program.prelude = row.view(5);
  program.options = row.view(6);
  if (!found ||
      program.hash != hash_of({row.view(0), program.image.binary, program.image.host_binary,
                               program.image.needs, program.source, program.prelude, program.options}))
    throw Error(database_.path() + " is damaged: a program does not match its hash");
  program.image.recipe = Recipe::parse(row.view(0));
}

void Store::load(Finalist& finalist) {
  load(finalist.program);
  load(finalist.packer);
}

}  // namespace tilebook
