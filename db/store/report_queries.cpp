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
      "SELECT {} FROM keys k CROSS JOIN measurements m ON m.rowid IN (SELECT rowid FROM measurements WHERE "
      "key_id = k.id) "
      "WHERE {}",
      measurement_columns('m'), Key::kMatches);
  for (sql::Statement& row = prepared(text).with(key); row.next();) visit(read_measurement(row));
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
