#include "db/lookup/book_file.hpp"

#include <sqlite3.h>

#include <array>
#include <cstring>
#include <tilebook/error.hpp>

namespace tilebook {
namespace {

// Reads the header's bytes rather than ask SQLite, which would recover another program's journal and leave
// files beside its database. It goes through SQLite's descriptor, because closing one of our own drops the
// process's locks.
void check_identity(const sql::Database& database, const std::string& path) {
  std::array<unsigned char, 72> header{};
  sqlite3_file* file = nullptr;
  sqlite3_file_control(database.handle(), "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
  if (file != nullptr && file->pMethods != nullptr)
    file->pMethods->xRead(file, header.data(), header.size(), 0);
  if (std::memcmp(header.data(), "SQLite format 3", 16) != 0 || std::memcmp(&header[68], "TLBK", 4) != 0) {
    throw Error(path + " is not a Tilebook book");
  }
}

// A writer that was killed leaves a journal, which only a connection that may write can roll back.
bool needs_recovery(const sql::Database& database) {
  sqlite3_exec(database.handle(), "PRAGMA user_version", nullptr, nullptr, nullptr);
  return sqlite3_extended_errcode(database.handle()) == SQLITE_READONLY_ROLLBACK;
}

}  // namespace

sql::Database open_book(const std::string& path, bool writable) {
  sql::Database book(path, writable);
  check_identity(book, path);
  if (!writable && needs_recovery(book)) {
    book = sql::Database(path, true);
    book.execute("PRAGMA query_only = 1");
  }
  const std::int64_t version = book.integer("PRAGMA user_version");
  if (version < 1) throw Error(path + " is not a Tilebook book");
  if (version > kFormatVersion) {
    throw Error(path + " has format version " + std::to_string(version) + ", and this Tilebook reads up to " +
                std::to_string(kFormatVersion) + "; use a newer Tilebook");
  }
  return book;
}

ProgramImage read_program(sql::Database& book, std::string_view hash) {
  sql::Statement row = book.query(
      "SELECT recipe, (SELECT bytes FROM blobs WHERE hash = p.binary), "
      "(SELECT bytes FROM blobs WHERE hash = p.host_binary), needs FROM programs p WHERE hash = ?",
      hash);
  if (!row.next()) throw Error("the book lacks the program " + std::string(hash));
  return {Recipe::parse(row.view(0)), row.text(1), row.text(2), row.text(3)};
}

}  // namespace tilebook
