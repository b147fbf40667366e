#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "variants/core/dtype.hpp"
#include "variants/core/expr.hpp"

namespace tilebook {

/// A value in a manifest that knows where it stands, so that every complaint names the file, the line and the
/// key.
class Field {
 public:
  enum class Type { missing, boolean, integer, real, text, array, table, other };

  /// Parses a TOML file into its top table.
  static Field load(const std::filesystem::path& file);

  /// Lays another table over this one. Tables merge key by key, and new keys come last; arrays under the keys
  /// in `joined` are joined; any other value is replaced. Every value keeps its own file and line.
  void overlay(const Field& other, std::initializer_list<std::string_view> joined = {});

  /// Takes a key out of this table's table `table`, if both are there.
  void erase(std::string_view table, std::string_view key);

  explicit operator bool() const { return type_ != Type::missing; }
  Type type() const { return type_; }
  std::string where() const;  // FILE:LINE
  const std::string& key() const { return key_; }

  /// A table's value; a missing one fails only when it is read.
  Field operator[](std::string_view key) const;

  /// Fails on any key of this table but these.
  void allow(std::initializer_list<std::string_view> keys) const;

  /// A table's values in the order of the file, and an array's. A missing field has none, and a lone value is
  /// one item.
  std::vector<Field> entries() const;
  std::vector<Field> items() const;

  const std::string& text() const;
  std::string text_or(std::string_view fallback) const { return *this ? text() : std::string(fallback); }
  std::string identifier() const;
  std::int64_t integer() const;
  double number() const;
  bool flag() const;  // false if missing
  DType dtype() const;

  /// The index of the text among `words`.
  std::size_t one_of(std::span<const std::string_view> words) const;

  /// A file or folder that exists, relative to the manifest.
  std::filesystem::path path() const { return path_of(text()); }
  std::filesystem::path path_of(const std::string& name) const;

  Expr expr(const Expr::Scope& scope) const;
  Expr expr_or(const Expr& fallback, const Expr::Scope& scope) const {
    return *this ? expr(scope) : fallback;
  }
  std::vector<Expr> exprs(const Expr::Scope& scope) const;

  [[noreturn]] void fail(std::string_view problem) const;

  /// Runs `action`, and gives any Error this field's place.
  void blame(const std::function<void()>& action) const;

 private:
  friend struct FieldBuilder;
  void expect(Type type, std::string_view what) const;

  std::shared_ptr<const std::filesystem::path> file_;
  int line_ = 1;
  std::string key_;
  std::string place_;  // the key with those of its parents
  Type type_ = Type::missing;
  std::int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  std::vector<Field> children_;
};

}  // namespace tilebook
