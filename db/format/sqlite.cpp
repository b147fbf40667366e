#include "db/format/sqlite.hpp"

#include <sqlite3.h>

#include <algorithm>
#include <cstring>
#include <tilebook/error.hpp>

#include "variants/core/expr.hpp"

namespace tilebook::sql {
namespace {

[[noreturn]] void fail(sqlite3* database) {
  const char* file = sqlite3_db_filename(database, "main");
  std::string message = std::string(file != nullptr ? file : "the book") + ": " + sqlite3_errmsg(database);
  if ((sqlite3_errcode(database) & 0xFF) == SQLITE_IOERR && sqlite3_system_errno(database) != 0) {
    message += std::string(" (") + std::strerror(sqlite3_system_errno(database)) + ")";
  }
  throw Error(message);
}

// SQLite binds a null pointer as NULL, and an empty view may have one.
const char* data_of(std::string_view bytes) { return bytes.empty() ? "" : &bytes.front(); }

WaitHandler wait_handler = [](const char* /*path*/, double seconds) { return seconds < 600; };

// The first naps are short, because another sweep holds the lock for milliseconds.
int wait_for_lock(void* database, int tries) {
  constexpr int kShortNaps = 50;
  constexpr int kLongNapMs = 20;
  const double seconds = (std::min(tries, kShortNaps) + std::max(tries - kShortNaps, 0) * kLongNapMs) / 1e3;
  if (!wait_handler(sqlite3_db_filename(static_cast<sqlite3*>(database), "main"), seconds)) return 0;
  sqlite3_sleep(tries < kShortNaps ? 1 : kLongNapMs);
  return 1;
}

void fnv(sqlite3_context* context, int /*count*/, sqlite3_value** values) {
  const auto* bytes = static_cast<const char*>(sqlite3_value_blob(values[0]));
  sqlite3_result_int64(context,
                       word_value({bytes, static_cast<std::size_t>(sqlite3_value_bytes(values[0]))}));
}

}  // namespace

void set_wait_handler(WaitHandler handler) { wait_handler = handler; }

void Statement::Finalizer::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Statement::Statement(sqlite3* database, std::string_view text) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(database, text.data(), static_cast<int>(text.size()), &statement, nullptr) !=
      SQLITE_OK)
    fail(database);
  statement_.reset(statement);
}

void Statement::check(int code) const {
  if (code != SQLITE_OK) fail(sqlite3_db_handle(statement_.get()));
}

void Statement::reset() { sqlite3_reset(statement_.get()); }

bool Statement::next() {
  const int code = sqlite3_step(statement_.get());
  if (code != SQLITE_ROW && code != SQLITE_DONE) check(code);
  return code == SQLITE_ROW;
}

void Statement::bind(int index, std::nullopt_t) { check(sqlite3_bind_null(statement_.get(), index)); }
void Statement::bind(int index, std::int64_t value) {
  check(sqlite3_bind_int64(statement_.get(), index, value));
}
void Statement::bind(int index, double value) { check(sqlite3_bind_double(statement_.get(), index, value)); }

void Statement::bind(int index, std::string_view text) {
  check(sqlite3_bind_text64(statement_.get(), index, data_of(text), text.size(), SQLITE_TRANSIENT,
                            SQLITE_UTF8));
}

void Statement::bind(int index, Blob blob) {
  check(
      sqlite3_bind_blob64(statement_.get(), index, data_of(blob.bytes), blob.bytes.size(), SQLITE_TRANSIENT));
}

int Statement::columns() const { return sqlite3_column_count(statement_.get()); }
std::string_view Statement::name(int column) const { return sqlite3_column_name(statement_.get(), column); }
bool Statement::is_null(int column) const {
  return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL;
}
std::int64_t Statement::integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }
double Statement::real(int column) const { return sqlite3_column_double(statement_.get(), column); }

bool Statement::is_number(int column) const {
  const int type = sqlite3_column_type(statement_.get(), column);
  return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

std::string_view Statement::view(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  if (bytes == nullptr) return "";
  return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Database::Closer::operator()(sqlite3* database) const { sqlite3_close_v2(database); }

Database::Database(const std::string& path, bool writable) {
  // SQLite gives names such as ":memory:" and "file:x" a meaning of their own.
  const std::string name = path.starts_with('/') ? path : "./" + path;
  sqlite3* database = nullptr;
  const int code =
      sqlite3_open_v2(name.c_str(), &database,
                      SQLITE_OPEN_URI | (writable ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY), nullptr);
  database_.reset(database);
  if (code != SQLITE_OK) {
    const int cause = sqlite3_system_errno(database);
    throw Error("cannot open the book " + path + ": " +
                (cause != 0 ? std::strerror(cause) : sqlite3_errstr(code)));
  }
  sqlite3_busy_handler(database, wait_for_lock, database);
  sqlite3_create_function(database, "fnv", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS, nullptr,
                          fnv, nullptr, nullptr);
  sqlite3_db_config(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, nullptr);
}

std::string Database::path() const { return sqlite3_db_filename(database_.get(), "main"); }

void Database::execute(const std::string& statements) {
  if (sqlite3_exec(database_.get(), statements.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK)
    fail(database_.get());
}

Transaction::Transaction(Database& database, Kind kind) : database_(&database) {
  // A writer locks at once: one that upgrades a read lock can deadlock with another, and would then not wait.
  database.execute(kind == Kind::write ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
  if (database_ != nullptr) sqlite3_exec(database_->handle(), "ROLLBACK", nullptr, nullptr, nullptr);
}

void Transaction::commit() {
  database_->execute("COMMIT");
  database_ = nullptr;
}

}  // namespace tilebook::sql
