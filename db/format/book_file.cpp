#include "db/format/book_file.hpp"

#include <sqlite3.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <tilebook/error.hpp>

#include "db/format/format1.hpp"
#include "db/format/shortlist.hpp"

namespace tilebook {
namespace {

// A sweep makes an empty file first, and its tables a moment later.
void await_creation(const std::string& path) {
  namespace fs = std::filesystem;
  constexpr std::chrono::seconds kLongest(2);
  std::error_code error;
  for (int naps = 0; fs::file_size(path, error) == 0; ++naps) {
    if (fs::file_time_type::clock::now() - fs::last_write_time(path, error) > kLongest || naps > 200)
      throw Error(path + " is empty: no sweep has written to it yet");
    sqlite3_sleep(10);
  }
}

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
bool needs_recovery(sql::Database& database) try {
  database.execute("PRAGMA user_version");
  return false;
} catch (const Error&) {
  if (sqlite3_extended_errcode(database.handle()) != SQLITE_READONLY_ROLLBACK) throw;
  return true;
}

}  // namespace

sql::Database open_book_file(const std::string& path, bool writable) {
  sql::Database book(path, writable);
  await_creation(path);
  check_identity(book, path);
  if (!writable && needs_recovery(book)) sql::Database(path, true).execute("PRAGMA user_version");
  const std::int64_t version = book.integer("PRAGMA user_version");
  if (version < 1) throw Error(path + " is not a Tilebook book");
  if (version > kFormatVersion) {
    throw Error(path + " has format version " + std::to_string(version) + ", and this Tilebook reads up to " +
                std::to_string(kFormatVersion) + "; use a newer Tilebook");
  }
  return book;
}

sql::Database open_book(const std::string& path) {
  sql::Database book = open_book_file(path, false);
  book.execute("PRAGMA cell_size_check = ON");
  if (book.integer("PRAGMA user_version") == kFormatVersion) return book;
  book.execute("PRAGMA temp_store = MEMORY");
  sql::Transaction one_state(book, sql::Transaction::Kind::read);
  view_format_1(book, "main.", "");
  create_derived_tables(book, "TEMP");
  update_shortlists(book, book.query("SELECT id FROM keys"));
  one_state.commit();
  return book;
}

}  // namespace tilebook
