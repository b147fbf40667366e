#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

struct sqlite3;
struct sqlite3_stmt;

namespace tilebook::sql {

/// Bytes to bind as a blob rather than as text.
struct Blob {
  std::string_view bytes;
};

/// A prepared statement: `for (query.with(a, b); query.next();) use(query.text(0));`
class Statement {
 public:
  Statement(sqlite3* database, std::string_view text);

  /// Starts over with these parameters, which are copied. A value with `members()`, as a Key, gives several.
  template <class... Values>
  Statement& with(const Values&... values) {
    reset();
    [[maybe_unused]] int index = 0;
    (bind_next(index, values), ...);
    return *this;
  }

  /// Moves to the next row; false at the end.
  bool next();

  /// Runs to the end.
  template <class... Values>
  void run(const Values&... values) {
    for (with(values...); next();) {
    }
  }

  int columns() const;
  std::string_view name(int column) const;
  bool is_null(int column) const;
  bool is_number(int column) const;
  std::int64_t integer(int column) const;
  double real(int column) const;

  /// Text or a blob, valid until the next row; empty for NULL.
  std::string_view view(int column) const;
  std::string text(int column) const { return std::string(view(column)); }

 private:
  struct Finalizer {
    void operator()(sqlite3_stmt* statement) const;
  };

  template <class Value>
  void bind_next(int& index, const Value& value) {
    if constexpr (requires { value.members(); }) {
      std::apply([&](const auto&... members) { (bind(++index, members), ...); }, value.members());
    } else {
      bind(++index, value);
    }
  }

  void reset();
  void check(int code) const;
  void bind(int index, std::nullopt_t);
  void bind(int index, std::int64_t value);
  void bind(int index, int value) { bind(index, std::int64_t{value}); }
  void bind(int index, double value);
  void bind(int index, std::string_view text);
  void bind(int index, Blob blob);
  template <class Value>
  void bind(int index, const std::optional<Value>& value) {
    value ? bind(index, *value) : bind(index, std::nullopt);
  }

  std::unique_ptr<sqlite3_stmt, Finalizer> statement_;
};

/// Called again and again while another program holds a file's lock, with the seconds waited so far. The wait
/// ends with an Error when it gives false. By default that is after ten minutes.
using WaitHandler = bool (*)(const char* path, double seconds);
void set_wait_handler(WaitHandler handler);

/// A connection, for one thread at a time. Every failure is an Error that names the file.
class Database {
 public:
  /// Opens a file that exists. Its SQL has the function `fnv`, which is `word_value`.
  Database(const std::string& path, bool writable);

  void execute(const std::string& statements);
  Statement prepare(std::string_view text) { return {database_.get(), text}; }

  template <class... Values>
  Statement query(std::string_view text, const Values&... values) {
    Statement statement = prepare(text);
    statement.with(values...);
    return statement;
  }

  /// The first column of the first row, or 0.
  template <class... Values>
  std::int64_t integer(std::string_view text, const Values&... values) {
    Statement statement = query(text, values...);
    return statement.next() ? statement.integer(0) : 0;
  }

  std::string path() const;
  sqlite3* handle() const { return database_.get(); }

 private:
  struct Closer {
    void operator()(sqlite3* database) const;
  };
  std::unique_ptr<sqlite3, Closer> database_;
};

/// Rolls back unless it is committed. One that reads sees a single state of the file throughout.
class Transaction {
 public:
  enum class Kind { read, write };

  Transaction(Database& database, Kind kind);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit();

 private:
  Database* database_;
};

}  // namespace tilebook::sql
