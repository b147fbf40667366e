// The union of two books.
#include <fmt/core.h>

#include <filesystem>

#include "db/format/book_file.hpp"
#include "db/format/format1.hpp"
#include "db/format/shortlist.hpp"
#include "db/store/schema.hpp"
#include "db/store/store.hpp"

namespace tilebook {
namespace {

// Keys are the only rows whose numbers differ from book to book. Where two books disagree on a fact, the
// newer stands, and what a sweep noted stands before what an import made up.
constexpr const char* kMerge = R"sql(
INSERT INTO keys ({1}, dims, dynamic, backend, arch, flops, bytes, updated)
  SELECT {1}, dims, dynamic, backend, arch, flops, bytes, updated FROM {0}keys WHERE true ORDER BY id
  ON CONFLICT DO UPDATE SET dims = excluded.dims, dynamic = excluded.dynamic, backend = excluded.backend,
    arch = excluded.arch, flops = excluded.flops, bytes = excluded.bytes
  WHERE (excluded.backend <> '', excluded.updated) > (backend <> '', updated);
CREATE TEMP TABLE renumber (theirs INTEGER PRIMARY KEY, ours INTEGER UNIQUE, updated INTEGER);
INSERT INTO renumber SELECT o.id, k.id, o.updated FROM {0}keys o CROSS JOIN main.keys k USING ({1});
UPDATE keys SET updated = r.updated FROM renumber r WHERE ours = id AND r.updated > keys.updated;
INSERT INTO definitions SELECT * FROM {0}definitions WHERE true ON CONFLICT DO UPDATE
  SET definition = excluded.definition, dims = excluded.dims, dynamic = excluded.dynamic, updated = excluded.updated
  WHERE (excluded.updated, excluded.definition) > (updated, definition);
INSERT INTO defaults SELECT * FROM {0}defaults WHERE true ON CONFLICT DO UPDATE
  SET traits = excluded.traits, inputs = excluded.inputs, updated = excluded.updated
  WHERE (excluded.updated, excluded.traits, excluded.inputs) > (updated, traits, inputs);
INSERT INTO layouts SELECT * FROM {0}layouts WHERE true ON CONFLICT DO UPDATE
  SET program = excluded.program, packer = excluded.packer, updated = excluded.updated
  WHERE (excluded.updated, excluded.program) > (updated, program);
INSERT INTO spaces SELECT ours, s.updated, family, layout, variants, settings, folders
  FROM {0}spaces s JOIN renumber ON theirs = key_id WHERE true ON CONFLICT DO NOTHING;
INSERT INTO blobs SELECT * FROM {0}blobs WHERE true ON CONFLICT DO NOTHING;
INSERT INTO programs SELECT * FROM {0}programs WHERE true ON CONFLICT DO NOTHING;
INSERT INTO finals SELECT ours, id, created, seen, fixture, definition, kind, swept
  FROM {0}finals JOIN renumber ON theirs = key_id WHERE true ON CONFLICT DO NOTHING;
INSERT INTO finalists SELECT ours, final_id, rank, measurement, any_size, rtol, atol, program, packer, varied, broken, large
  FROM {0}finalists JOIN renumber ON theirs = key_id WHERE true ON CONFLICT DO NOTHING;
INSERT INTO typical_times SELECT * FROM {0}typical_times WHERE true ON CONFLICT DO NOTHING;
INSERT INTO measurements SELECT id, ours, created, family, params, role, status, message, time_us, low_us, high_us,
  spread, samples, reproducible, build, identity, source_hash, driver, compiler, origin, registers, shared_bytes,
  spill_bytes, final_id, definition, fingerprint, checks, stale
  FROM {0}measurements CROSS JOIN renumber ON theirs = key_id WHERE true ON CONFLICT DO NOTHING;
)sql";

// Read-only, so that merging takes no write lock on its inputs.
std::string read_only_uri(const std::string& path) {
  std::string uri = "file://";
  for (const char c : std::filesystem::absolute(path).string()) {
    uri += c == '%' ? "%25" : c == '?' ? "%3F" : c == '#' ? "%23" : std::string(1, c);
  }
  return uri + "?mode=ro";
}

}  // namespace

std::int64_t merge_tables(sql::Database& book, const std::string& from, std::int64_t format) {
  if (format == 1) view_format_1(book, from, "old_");
  book.execute(fmt::format(kMerge, format == 1 ? "old_" : from, Key::kColumns));
  const std::int64_t added = book.integer("SELECT changes()");
  // The other book may have brought a new definition or packer, which bears on every key of its table.
  update_shortlists(book, book.query("SELECT id FROM keys WHERE (op, device) IN "
                                     "(SELECT op, device FROM keys JOIN renumber ON ours = id)"));
  std::string drops;
  for (sql::Statement row = book.query("SELECT type, name FROM temp.sqlite_master WHERE type <> 'index'");
       row.next();) {
    drops += fmt::format("DROP {} temp.{};", row.view(0), row.view(1));
  }
  book.execute(drops);
  return added;
}

std::int64_t Store::merge(const std::string& path) {
  open_book_file(path, false);
  if (std::filesystem::equivalent(database_.path(), path)) return 0;
  database_.prepare("ATTACH ? AS other").run(read_only_uri(path));
  try {
    sql::Transaction transaction(database_, sql::Transaction::Kind::write);
    const std::int64_t added =
        merge_tables(database_, "other.", database_.integer("PRAGMA other.user_version"));
    transaction.commit();
    database_.execute("DETACH other");
    return added;
  } catch (...) {
    database_.execute("DETACH other");
    throw;
  }
}

}  // namespace tilebook
