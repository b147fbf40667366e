// Reading what the reports need from a book.
#include <fmt/core.h>

#include "db/store/store.hpp"

namespace tilebook {

std::vector<Workload> Store::keys() {
  std::vector<Workload> found;
  for (sql::Statement row = database_.query(fmt::format("SELECT {} FROM keys k", kWorkloadColumns));
       row.next();)
    found.push_back(read_workload(row));
  return found;
}

// The index's own order jumps all over the file, so this takes the rows in the order in which they lie.
void Store::for_each_measurement(const Key& key, const std::function<void(const Measurement&)>& visit) {
  static const std::string text = fmt::format(
      "SELECT m.definition NOT IN (0, d.definition), {} FROM keys k LEFT JOIN definitions d USING (op, "
      "device) "
      "CROSS JOIN measurements m ON m.rowid IN (SELECT rowid FROM measurements WHERE key_id = k.id) WHERE {}",
      measurement_columns('m'), Key::kMatches);
  for (sql::Statement& row = prepared(text).with(key); row.next();) {
    Measurement result = read_measurement(row, 1);
    result.stale = result.stale || row.integer(0) != 0;  // it computed what the op no longer is
    visit(result);
  }
}

// A recheck has no checks, and a withdrawal only names the source that it ends.
void Store::for_each_source_use(const std::function<void(const SourceUse&)>& visit) {
  sql::Statement row = database_.query(
      "SELECT created, op, device, family, params, source_hash FROM measurements CROSS JOIN keys k "
      "ON k.id = key_id WHERE checks > 0 AND status <> 'withdrawn'");
  while (row.next()) visit({row.integer(0), row.view(1), row.view(2), row.view(3), row.view(4), row.view(5)});
}

bool Store::is_renewal(const Key& key, std::string_view final_id) {
  return database_.integer(
             fmt::format("SELECT kind = 'renewal' FROM keys k CROSS JOIN finals f ON key_id = k.id "
                         "WHERE {} AND f.id = ?",
                         Key::kMatches),
             key, sql::Blob{final_id}) != 0;
}

std::map<std::int64_t, std::int64_t> Store::withdrawn_programs(const Key& key) {
  static const std::string text = fmt::format(
      "SELECT fingerprint, max(iif(n.id = k.id, {}, created)) FROM (SELECT * FROM keys WHERE {}) k "
      "CROSS JOIN keys n USING (op, device, shape, traits, layout) CROSS JOIN withdrawals ON key_id = n.id "
      "GROUP BY fingerprint",
      INT64_MAX, Key::kMatches);
  std::map<std::int64_t, std::int64_t> found;
  for (sql::Statement& row = prepared(text).with(key); row.next();) found[row.integer(0)] = row.integer(1);
  return found;
}

std::map<std::string, std::map<std::string, double>> Store::typical_times(const Key& key) {
  static const std::string text = fmt::format(
      "SELECT measurement, inputs, time_us FROM finalists CROSS JOIN typical_times USING (measurement) "
      "WHERE key_id IN (SELECT id FROM keys WHERE {})",
      Key::kMatches);
  std::map<std::string, std::map<std::string, double>> found;
  for (sql::Statement& row = prepared(text).with(key); row.next();)
    found[row.text(0)][row.text(1)] = row.real(2);
  return found;
}

// A merge leaves the rows of both books, and the newer stand.
std::vector<FamilySpace> Store::spaces(const Key& key) {
  static const std::string text = fmt::format(
      "WITH own AS (SELECT family, layout, variants, settings, folders, updated FROM spaces WHERE key_id IN "
      "(SELECT id FROM keys WHERE {})) SELECT * FROM own WHERE updated = (SELECT max(updated) FROM own) "
      "GROUP BY family",
      Key::kMatches);
  std::vector<FamilySpace> found;
  for (sql::Statement& row = prepared(text).with(key); row.next();)
    found.push_back({row.text(0), row.text(1), row.integer(2), row.text(3), row.text(4), row.integer(5)});
  return found;
}

std::optional<Finalist> Store::winner(const Key& key) {
  std::vector<Finalist> found = finalists(key);
  return !found.empty() && found.front().winner ? std::optional(std::move(found.front())) : std::nullopt;
}

bool Store::holds(std::string_view id) {
  bool found = false;
  for (sql::Statement& row = prepared("SELECT 1 FROM measurements WHERE id = ?").with(sql::Blob{id});
       row.next();)
    found = true;
  return found;
}

bool Store::has_family(const std::string& family) {
  return database_.integer("SELECT 1 FROM measurements WHERE family = ? LIMIT 1", family) != 0;
}

sql::Statement Store::view(View which) {
  return database_.prepare(
      fmt::format("SELECT * FROM {} WHERE {} {} ORDER BY time_us IS NULL, time_us, family, params, id",
                  which == View::winners ? "winners" : "results", Key::kMatches,
                  which == View::latest ? "AND latest" : ""));
}

}  // namespace tilebook
