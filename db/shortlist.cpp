#include "db/shortlist.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <tuple>

namespace tilebook {
namespace {

// A variant that a final never saw contends with its winner if it is at most this much slower.
constexpr double kContending = 1.03;

std::int64_t variant_hash(std::string_view family, std::string_view params) {
  return word_value(std::string(family) + ":" + std::string(params));
}

struct Entry {
  std::int64_t variant = 0;
  std::string measurement;
  double time_us = 0;
  bool ok = true;
  std::string final_id;  // empty if no final timed it, so that the book has no program for it
};

bool faster(const Entry& a, const Entry& b) {
  return std::tie(a.time_us, a.measurement) < std::tie(b.time_us, b.measurement);
}

Entry read_entry(const sql::Statement& row) {
  return {variant_hash(row.view(0), row.view(1)), row.text(2), row.real(3), row.view(4) == "ok", row.text(5)};
}

// Shipped results count only until the key has a final of its own.
std::map<std::int64_t, Entry> newest_of_each(sql::Database& book, std::int64_t key) {
  std::map<std::int64_t, Entry> newest;
  sql::Statement row = book.query(
      "SELECT family, params, id, time_us, status, NULL FROM measurements "
      "WHERE key_id = ?1 AND role = 'candidate' AND (origin <> 'shipped' OR NOT EXISTS (SELECT 1 FROM "
      "finalists e "
      "CROSS JOIN measurements m ON m.id = e.measurement WHERE e.key_id = ?1 AND origin <> 'shipped')) "
      "ORDER BY family, params, created, id",
      key);
  while (row.next()) {
    const Entry entry = read_entry(row);
    newest[entry.variant] = entry;
  }
  return newest;
}

// The newest final's first, each in its order, and each variant once. One whose build has failed since is
// withdrawn; one that has merely a newer build serves on.
std::vector<Entry> finalists(sql::Database& book, std::int64_t key) {
  std::vector<Entry> entries;
  std::set<std::int64_t> listed;
  sql::Statement row = book.query(
      "SELECT family, params, m.id, time_us, (SELECT status FROM measurements n WHERE n.key_id = m.key_id "
      "AND n.family = m.family AND n.params = m.params AND n.build = m.build "
      "ORDER BY n.created DESC, n.id DESC LIMIT 1), f.id FROM finals f "
      "CROSS JOIN finalists e ON e.key_id = f.key_id AND e.final_id = f.id "
      "CROSS JOIN measurements m ON m.id = e.measurement "
      "WHERE f.key_id = ? AND role = 'candidate' ORDER BY origin = 'shipped', f.created DESC, f.id DESC, "
      "rank",
      key);
  while (row.next()) {
    const Entry entry = read_entry(row);
    if (listed.insert(entry.variant).second) entries.push_back(entry);
  }
  return entries;
}

std::vector<std::int64_t> seen_by(sql::Database& book, std::int64_t key, const std::string& final_id) {
  sql::Statement row =
      book.query("SELECT seen FROM finals WHERE key_id = ? AND id = ?", key, sql::Blob{final_id});
  const std::string_view bytes = row.next() ? row.view(0) : "";
  std::vector<std::int64_t> seen(bytes.size() / sizeof(std::int64_t));
  if (!seen.empty()) std::memcpy(seen.data(), bytes.data(), seen.size() * sizeof(std::int64_t));
  return seen;
}

void write(sql::Database& book, std::int64_t key, const std::vector<Entry>& list, bool provisional) {
  book.prepare("DELETE FROM shortlist WHERE key_id = ?").run(key);
  sql::Statement insert = book.prepare(
      "INSERT INTO shortlist SELECT ?1, ?2, m.id, family, params, time_us, origin, reproducible, "
      "ifnull(any_size, 0), ?3, program, packer FROM measurements m "
      "LEFT JOIN finalists e ON e.key_id = ?1 AND e.final_id = m.final_id AND e.measurement = m.id "
      "WHERE m.id = ?4");
  int rank = 0;
  for (const Entry& entry : list) insert.run(key, rank++, provisional, sql::Blob{entry.measurement});
}

}  // namespace

std::string seen_variants(sql::Database& book, std::int64_t key, std::string_view final_id,
                          std::int64_t until) {
  std::vector<std::int64_t> seen;
  sql::Statement row = book.query(
      "SELECT DISTINCT family, params FROM measurements "
      "WHERE key_id = ? AND role = 'candidate' AND (created <= ? OR final_id = ?)",
      key, until, sql::Blob{final_id});
  while (row.next()) seen.push_back(variant_hash(row.view(0), row.view(1)));
  std::ranges::sort(seen);
  return {reinterpret_cast<const char*>(seen.data()), seen.size() * sizeof(std::int64_t)};
}

void settle(sql::Database& book, std::int64_t key) {
  const std::map<std::int64_t, Entry> newest = newest_of_each(book, key);
  const std::vector<Entry> entries = finalists(book, key);
  const std::string final_id = entries.empty() ? "" : entries.front().final_id;
  std::vector<Entry> list;
  std::ranges::copy_if(entries, std::back_inserter(list),
                       [&](const Entry& e) { return e.ok && e.final_id == final_id; });

  if (list.empty()) {
    for (const auto& [variant, entry] : newest) {
      if (entry.ok && (list.empty() || faster(entry, list.front()))) list = {entry};
    }
    write(book, key, list, true);
    return;
  }

  const std::vector<std::int64_t> seen = seen_by(book, key, final_id);
  const auto unseen = [&](const Entry& entry) {
    return entry.ok && !std::ranges::binary_search(seen, entry.variant);
  };
  const bool provisional = std::ranges::any_of(newest, [&](const auto& pair) {
    return unseen(pair.second) && pair.second.time_us <= list.front().time_us * kContending;
  });
  if (provisional) {
    // Only finalists have programs, and a winner that launches is not displaced by one that does not.
    std::ranges::copy_if(entries, std::back_inserter(list), unseen);
    std::ranges::sort(list, faster);
  }
  write(book, key, list, provisional);
}

bool may_change_shortlist(sql::Database& book, std::int64_t key, std::span<const Measurement* const> added) {
  std::set<std::int64_t> listed;
  double winner_us = 0;
  bool provisional = false;
  sql::Statement row = book.query(
      "SELECT family, params, time_us, provisional AND program IS NOT NULL FROM shortlist WHERE key_id = ? "
      "ORDER BY rank DESC",
      key);
  while (row.next()) {
    listed.insert(variant_hash(row.view(0), row.view(1)));
    winner_us = row.real(2);
    provisional = row.integer(3) != 0;
  }
  if (listed.empty() || provisional) return true;
  for (const Entry& entry : finalists(book, key)) listed.insert(entry.variant);  // withdrawn ones may return
  return std::ranges::any_of(added, [&](const Measurement* m) {
    return listed.contains(variant_hash(m->family, m->params)) ||
           (m->status == Status::ok && m->timing.median <= winner_us * kContending);
  });
}

}  // namespace tilebook
