#include "db/store/schema.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <tilebook/error.hpp>

#include "db/format/book_file.hpp"
#include "db/format/shortlist.hpp"

namespace tilebook {
namespace {

constexpr const char* kSchema = R"sql(
CREATE TABLE keys (
  id INTEGER PRIMARY KEY,
  op TEXT NOT NULL, shape TEXT NOT NULL, device TEXT NOT NULL, cache TEXT NOT NULL, layout TEXT NOT NULL,
  dims TEXT NOT NULL, dynamic INTEGER NOT NULL, backend TEXT NOT NULL, arch TEXT NOT NULL,
  flops INTEGER NOT NULL, bytes INTEGER NOT NULL,
  updated INTEGER NOT NULL DEFAULT 0,
  traits TEXT NOT NULL, inputs TEXT NOT NULL, calls INTEGER NOT NULL,
  UNIQUE (op, device, shape, cache, traits, inputs, calls, layout)
);
CREATE TABLE measurements (
  id BLOB NOT NULL UNIQUE,
  key_id INTEGER NOT NULL REFERENCES keys,
  created INTEGER NOT NULL,
  family TEXT NOT NULL, params TEXT NOT NULL, role TEXT NOT NULL,
  status TEXT NOT NULL, message TEXT NOT NULL,
  time_us REAL, low_us REAL, high_us REAL, spread REAL, samples BLOB NOT NULL,
  reproducible INTEGER NOT NULL,
  build TEXT NOT NULL, identity TEXT NOT NULL, source_hash TEXT NOT NULL,
  driver TEXT NOT NULL, compiler TEXT NOT NULL, origin TEXT NOT NULL,
  registers INTEGER, shared_bytes INTEGER, spill_bytes INTEGER,
  final_id BLOB,
  definition INTEGER NOT NULL, fingerprint INTEGER NOT NULL, checks INTEGER NOT NULL, stale INTEGER NOT NULL
);
CREATE INDEX measurements_by_variant ON measurements (key_id, family, params, created);

CREATE TABLE blobs (hash TEXT PRIMARY KEY, bytes BLOB NOT NULL);
CREATE TABLE programs (
  hash TEXT PRIMARY KEY,
  recipe TEXT NOT NULL, binary TEXT REFERENCES blobs, host_binary TEXT REFERENCES blobs, needs TEXT NOT NULL,
  source TEXT REFERENCES blobs, prelude TEXT NOT NULL, options TEXT NOT NULL
);
CREATE TABLE finals (
  key_id INTEGER NOT NULL REFERENCES keys, id BLOB NOT NULL,
  created INTEGER NOT NULL, seen BLOB NOT NULL, fixture TEXT REFERENCES blobs,
  definition INTEGER NOT NULL, kind TEXT NOT NULL, swept INTEGER NOT NULL,
  PRIMARY KEY (key_id, id)
);
CREATE TABLE finalists (
  key_id INTEGER NOT NULL REFERENCES keys, final_id BLOB NOT NULL, rank INTEGER NOT NULL,
  measurement BLOB NOT NULL REFERENCES measurements (id),
  any_size INTEGER NOT NULL, rtol REAL NOT NULL, atol REAL NOT NULL,
  program TEXT REFERENCES programs, packer TEXT REFERENCES programs,
  varied INTEGER NOT NULL, broken INTEGER NOT NULL, large INTEGER NOT NULL,
  PRIMARY KEY (key_id, final_id, rank)
) WITHOUT ROWID;
CREATE TABLE typical_times (
  measurement BLOB NOT NULL REFERENCES measurements (id), inputs TEXT NOT NULL, time_us REAL NOT NULL,
  PRIMARY KEY (measurement, inputs)
) WITHOUT ROWID;

CREATE TABLE definitions (
  op TEXT NOT NULL, device TEXT NOT NULL,
  definition INTEGER NOT NULL, dims TEXT NOT NULL, dynamic INTEGER NOT NULL, updated INTEGER NOT NULL,
  PRIMARY KEY (op, device)
) WITHOUT ROWID;
CREATE TABLE defaults (
  op TEXT NOT NULL, device TEXT NOT NULL, traits TEXT NOT NULL, inputs TEXT NOT NULL, updated INTEGER NOT NULL,
  PRIMARY KEY (op, device)
) WITHOUT ROWID;
CREATE TABLE layouts (
  op TEXT NOT NULL, device TEXT NOT NULL, layout TEXT NOT NULL, traits TEXT NOT NULL, definition INTEGER NOT NULL,
  program TEXT NOT NULL REFERENCES programs, packer TEXT REFERENCES programs, updated INTEGER NOT NULL,
  PRIMARY KEY (op, device, layout, traits, definition)
) WITHOUT ROWID;
CREATE TABLE spaces (
  key_id INTEGER NOT NULL REFERENCES keys, updated INTEGER NOT NULL, family TEXT NOT NULL, layout TEXT NOT NULL,
  variants INTEGER NOT NULL, settings TEXT NOT NULL, folders TEXT NOT NULL,
  PRIMARY KEY (key_id, updated, family)
) WITHOUT ROWID;
)sql";

void create_tables(sql::Database& book) {
  book.execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}; {}", kApplicationId,
                           kFormatVersion, kSchema));
  create_derived_tables(book, "");
}

// The old tables step aside, and are merged into new ones.
void upgrade(sql::Database& book, const std::string& path) {
  constexpr const char* kTables[] = {"keys", "measurements", "blobs", "programs", "finals", "finalists"};
  sql::Transaction transaction(book, sql::Transaction::Kind::write);
  const std::int64_t format = book.integer("PRAGMA user_version");
  if (format == kFormatVersion) return;  // another program came first
  // Without this, renaming would also turn a user's own views towards the old tables.
  book.execute("PRAGMA legacy_alter_table = ON");
  book.execute(
      "DROP VIEW results; DROP VIEW winners; DROP TABLE shortlist; DROP INDEX measurements_by_variant");
  for (const char* table : kTables) book.execute(fmt::format("ALTER TABLE {0} RENAME TO former_{0}", table));
  create_tables(book);
  merge_tables(book, "main.former_", format);
  for (const char* table : kTables) book.execute(fmt::format("DROP TABLE former_{}", table));
  transaction.commit();
  fmt::print(
      stderr,
      "upgraded {} from format {} to format {}; programs linked with an older Tilebook will refuse it\n",
      path, format, kFormatVersion);
}

// Several sweeps may start on one new book at once, and any may be killed: whoever holds the lock on a file
// with no pages writes the schema, and a journal left by a half-written one rolls it back to no pages.
void initialize(const std::string& path) {
  sql::Database book(path, true);
  sql::Transaction transaction(book, sql::Transaction::Kind::write);
  if (book.integer("PRAGMA schema_version") != 0) return;
  create_tables(book);
  transaction.commit();
}

}  // namespace

sql::Database open_or_create_book(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::exists(path, error)) {
    const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0) throw Error(fmt::format("cannot create the book {}: {}", path, std::strerror(errno)));
    close(file);
  }
  const auto empty = [&] { return std::filesystem::file_size(path, error) == 0; };
  if (!empty() && std::filesystem::exists(path + "-journal", error)) {
    try {
      open_book_file(path, true);
    } catch (const Error&) {
      if (!empty()) throw;
    }
  }
  if (empty()) initialize(path);
  sql::Database book = open_book_file(path, true);
  if (access(path.c_str(), W_OK) != 0)
    throw Error(fmt::format("cannot write the book {}: {}", path, std::strerror(errno)));
  // A write-ahead log needs shared memory, which network file systems lack, and leaves more than one file.
  book.execute("PRAGMA journal_mode = DELETE; PRAGMA synchronous = EXTRA");
  if (book.integer("PRAGMA user_version") < kFormatVersion) upgrade(book, path);
  return book;
}

}  // namespace tilebook
