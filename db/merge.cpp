// The union of two books.
#include <filesystem>

#include "db/lookup/book_file.hpp"
#include "db/shortlist.hpp"
#include "db/store.hpp"

namespace tilebook {
namespace {

// Keys are the only rows whose numbers differ from book to book.
constexpr const char* kMerge = R"sql(
INSERT INTO keys (op, shape, device, cache, layout, dims, dynamic, backend, arch, flops, bytes, updated)
  SELECT op, shape, device, cache, layout, dims, dynamic, backend, arch, flops, bytes, updated FROM other.keys
  WHERE true ORDER BY id
  ON CONFLICT DO UPDATE SET dims = excluded.dims, dynamic = excluded.dynamic, backend = excluded.backend,
    arch = excluded.arch, flops = excluded.flops, bytes = excluded.bytes, updated = excluded.updated
  WHERE excluded.updated > updated;
CREATE TEMP TABLE renumber (theirs INTEGER PRIMARY KEY, ours INTEGER);
INSERT INTO renumber SELECT o.id, k.id FROM other.keys o JOIN main.keys k USING (op, shape, device, cache, layout);
INSERT INTO blobs SELECT * FROM other.blobs WHERE true ON CONFLICT DO NOTHING;
INSERT INTO programs SELECT * FROM other.programs WHERE true ON CONFLICT DO NOTHING;
INSERT INTO finals SELECT ours, id, created, seen, fixture FROM other.finals JOIN renumber ON theirs = key_id
  WHERE true ON CONFLICT DO NOTHING;
INSERT INTO finalists SELECT ours, final_id, rank, measurement, any_size, rtol, atol, program, packer
  FROM other.finalists JOIN renumber ON theirs = key_id WHERE true ON CONFLICT DO NOTHING;
INSERT INTO measurements SELECT id, ours, created, family, params, role, status, message, time_us, low_us, high_us,
  spread, samples, reproducible, build, identity, source_hash, driver, compiler, origin, registers, shared_bytes,
  spill_bytes, final_id FROM other.measurements CROSS JOIN renumber ON theirs = key_id WHERE true ON CONFLICT DO NOTHING;
)sql";

std::int64_t merge_attached(sql::Database& book) {
  sql::Transaction transaction(book, sql::Transaction::Kind::write);
  book.execute(kMerge);
  const std::int64_t added = book.integer("SELECT changes()");
  for (sql::Statement key = book.query("SELECT ours FROM renumber"); key.next();)
    settle(book, key.integer(0));
  book.execute("DROP TABLE renumber");
  transaction.commit();
  return added;
}

// Read-only, so that merging takes no write lock on its inputs.
std::string read_only_uri(const std::string& path) {
  std::string uri = "file://";
  for (const char c : std::filesystem::absolute(path).string()) {
    uri += c == '%' ? "%25" : c == '?' ? "%3F" : c == '#' ? "%23" : std::string(1, c);
  }
  return uri + "?mode=ro";
}

}  // namespace

std::int64_t Store::merge(const std::string& path) {
  open_book(path, false);
  std::string own;
  for (sql::Statement row = database_.query("SELECT file FROM pragma_database_list WHERE name = 'main'");
       row.next();) {
    own = row.text(0);
  }
  if (std::filesystem::equivalent(own, path)) return 0;
  database_.prepare("ATTACH ? AS other").run(read_only_uri(path));
  try {
    const std::int64_t added = merge_attached(database_);
    database_.execute("DETACH other");
    return added;
  } catch (...) {
    database_.execute("DETACH other");
    throw;
  }
}

}  // namespace tilebook
