#include "db/schema.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <tilebook/error.hpp>

#include "db/lookup/book_file.hpp"

namespace tilebook {
namespace {

constexpr const char* kSchema = R"sql(
CREATE TABLE keys (
  id INTEGER PRIMARY KEY,
  op TEXT NOT NULL, shape TEXT NOT NULL, device TEXT NOT NULL, cache TEXT NOT NULL, layout TEXT NOT NULL,
  dims TEXT NOT NULL, dynamic INTEGER NOT NULL, backend TEXT NOT NULL, arch TEXT NOT NULL,
  flops INTEGER NOT NULL, bytes INTEGER NOT NULL,
  updated INTEGER NOT NULL DEFAULT 0,
  UNIQUE (op, shape, device, cache, layout)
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
  final_id BLOB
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
  PRIMARY KEY (key_id, id)
);
CREATE TABLE finalists (
  key_id INTEGER NOT NULL REFERENCES keys, final_id BLOB NOT NULL, rank INTEGER NOT NULL,
  measurement BLOB NOT NULL REFERENCES measurements (id),
  any_size INTEGER NOT NULL, rtol REAL NOT NULL, atol REAL NOT NULL,
  program TEXT REFERENCES programs, packer TEXT REFERENCES programs,
  PRIMARY KEY (key_id, final_id, rank)
) WITHOUT ROWID;

-- Follows from the tables above alone, so that the order of merging does not matter. Lookup reads only this.
CREATE TABLE shortlist (
  key_id INTEGER NOT NULL REFERENCES keys, rank INTEGER NOT NULL,
  measurement BLOB NOT NULL REFERENCES measurements (id),
  family TEXT NOT NULL, params TEXT NOT NULL, time_us REAL NOT NULL, origin TEXT NOT NULL,
  reproducible INTEGER NOT NULL, any_size INTEGER NOT NULL, provisional INTEGER NOT NULL,
  program TEXT REFERENCES programs, packer TEXT REFERENCES programs,
  PRIMARY KEY (key_id, rank)
) WITHOUT ROWID;

CREATE VIEW results AS
SELECT op, shape, device, layout, cache, family, params, status, time_us, low_us, high_us, spread, role,
  CASE WHEN final_id IS NULL THEN 'screen' ELSE 'final' END AS stage,
  NOT EXISTS (SELECT 1 FROM measurements n WHERE n.key_id = m.key_id AND n.family = m.family AND n.params = m.params
              AND n.created >= m.created AND (n.created > m.created OR n.id > m.id)) AS latest,
  build <> (SELECT build FROM measurements n WHERE n.key_id = m.key_id AND n.family = m.family AND n.params = m.params
            ORDER BY created DESC, id DESC LIMIT 1) AS stale,
  reproducible, registers, shared_bytes, spill_bytes, flops, bytes, message, origin, driver, compiler, build,
  source_hash, strftime('%Y-%m-%dT%H:%M:%SZ', created / 1000000, 'unixepoch') AS date, lower(hex(m.id)) AS id
FROM measurements m JOIN keys k ON k.id = m.key_id;

CREATE VIEW winners AS
SELECT op, shape, device, layout, cache, m.family, m.params, status, m.time_us, low_us, high_us, spread, provisional,
  build <> (SELECT build FROM measurements n WHERE n.key_id = m.key_id AND n.family = m.family AND n.params = m.params
            ORDER BY created DESC, id DESC LIMIT 1) AS stale,
  m.reproducible, registers, shared_bytes, spill_bytes, flops, bytes, m.origin, driver, compiler, build,
  source_hash, strftime('%Y-%m-%dT%H:%M:%SZ', created / 1000000, 'unixepoch') AS date, lower(hex(m.id)) AS id
FROM shortlist s CROSS JOIN keys k ON k.id = s.key_id CROSS JOIN measurements m ON m.id = s.measurement
WHERE rank = 0;
)sql";

// Several sweeps may start on one new book at once, and any may be killed: whoever holds the lock on a file
// with no pages writes the schema, and a journal left by a half-written one rolls it back to no pages.
void initialize(const std::string& path) {
  sql::Database book(path, true);
  sql::Transaction transaction(book, sql::Transaction::Kind::write);
  if (book.integer("PRAGMA schema_version") != 0) return;
  book.execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}; {}", kApplicationId,
                           kFormatVersion, kSchema));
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
      open_book(path, true);
    } catch (const Error&) {
      if (!empty()) throw;
    }
  }
  if (empty()) initialize(path);
  sql::Database book = open_book(path, true);
  if (access(path.c_str(), W_OK) != 0)
    throw Error(fmt::format("cannot write the book {}: {}", path, std::strerror(errno)));
  // A write-ahead log needs shared memory, which network file systems lack, and leaves more than one file.
  book.execute("PRAGMA journal_mode = DELETE; PRAGMA synchronous = EXTRA");
  return book;
}

}  // namespace tilebook
