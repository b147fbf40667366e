#include "variants/manifest/field.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"
#include "variants/source/files.hpp"

namespace tilebook {

struct FieldBuilder {
  static Field child_of(const Field& parent, std::string_view key) {
    Field child;
    child.file_ = parent.file_;
    child.line_ = parent.line_;
    child.key_ = key;
    child.place_ = parent.place_ + (parent.place_.empty() || key.empty() ? "" : ".") + std::string(key);
    return child;
  }

  static void fill(Field& field, const toml::node& node, int depth) {
    using Type = Field::Type;
    field.line_ = std::max(static_cast<int>(node.source().begin.line), 1);
    if (depth > 16) field.fail("is nested too deeply");
    field.type_ = Type::other;
    if (const auto* table = node.as_table()) {
      field.type_ = Type::table;
      // toml++ sorts keys, but the order of axes, lets and input sets has meaning.
      std::vector<std::pair<const toml::key*, const toml::node*>> pairs;
      for (const auto& [key, value] : *table) pairs.emplace_back(&key, &value);
      std::ranges::sort(pairs, [](const auto& a, const auto& b) {
        return a.first->source().begin < b.first->source().begin;
      });
      for (const auto& [key, value] : pairs)
        fill(field.children_.emplace_back(child_of(field, key->str())), *value, depth + 1);
    } else if (const auto* array = node.as_array()) {
      field.type_ = Type::array;
      for (const toml::node& item : *array)
        fill(field.children_.emplace_back(child_of(field, "")), item, depth + 1);
    } else if (const auto* text = node.as_string()) {
      field.type_ = Type::text;
      field.text_ = text->get();
      if (field.text_.find('\0') != std::string::npos) field.fail("holds a zero character");
    } else if (const auto* real = node.as_floating_point()) {
      field.type_ = Type::real;
      field.real_ = real->get();
    } else if (const auto* integer = node.as_integer()) {
      field.type_ = Type::integer;
      field.integer_ = integer->get();
    } else if (const auto* boolean = node.as_boolean()) {
      field.type_ = Type::boolean;
      field.integer_ = boolean->get() ? 1 : 0;
    }
  }
};

Field Field::load(const std::filesystem::path& file) {
  const std::string text = read_text(file, 1 << 20);
  const std::vector<std::string_view> lines = split(text, '\n');
  Field top;
  top.file_ = std::make_shared<std::filesystem::path>(file);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    // toml++ recurses once for each part of a dotted key, without a limit.
    if (std::ranges::count(lines[i], '.') > 1000)
      throw Error(fmt::format("{}:{}: more than 1000 dots in a line", file.string(), i + 1));
  }
  try {
    FieldBuilder::fill(top, toml::parse(text), 0);
  } catch (const toml::parse_error& error) {
    const std::size_t line = error.source().begin.line;
    std::string problem(error.description());
    std::ranges::replace_if(problem, [](unsigned char c) { return c < ' '; }, ' ');
    throw Error(fmt::format("{}:{}: {}: {}", file.string(), line,
                            quote(line - 1 < lines.size() ? trim(lines[line - 1]) : ""), problem));
  }
  return top;
}

void Field::overlay(const Field& other, std::initializer_list<std::string_view> joined) {
  file_ = other.file_;
  line_ = other.line_;
  for (const Field& value : other.entries()) {
    const auto old = std::ranges::find(children_, value.key_, &Field::key_);
    if (old == children_.end()) {
      children_.push_back(value);
    } else if (old->type_ == Type::table && value.type_ == Type::table) {
      old->overlay(value);
    } else if (std::ranges::find(joined, value.key_) != joined.end()) {
      old->children_ = old->items();
      old->type_ = Type::array;
      std::ranges::copy(value.items(), std::back_inserter(old->children_));
    } else {
      *old = value;
    }
  }
}

void Field::erase(std::string_view table, std::string_view key) {
  const auto found = std::ranges::find(children_, table, &Field::key_);
  if (found != children_.end())
    std::erase_if(found->children_, [&](const Field& child) { return child.key_ == key; });
}

std::string Field::where() const { return fmt::format("{}:{}", file_->string(), line_); }

void Field::fail(std::string_view problem) const {
  throw Error(fmt::format("{}: {}: {}", where(), quote(place_), problem));
}

void Field::blame(const std::function<void()>& action) const {
  try {
    action();
  } catch (const Error& error) {
    fail(error.what());
  }
}

void Field::expect(Type type, std::string_view what) const {
  if (type_ != type) fail(*this ? fmt::format("must be {}", what) : "is missing");
}

Field Field::operator[](std::string_view key) const {
  expect(Type::table, "a table");
  const auto found = std::ranges::find(children_, key, &Field::key_);
  return found != children_.end() ? *found : FieldBuilder::child_of(*this, key);
}

void Field::allow(std::initializer_list<std::string_view> keys) const {
  expect(Type::table, "a table");
  for (const Field& child : children_) {
    if (std::ranges::find(keys, child.key_) == keys.end())
      child.fail("unknown key; here there are " + join(keys, ", "));
  }
}

std::vector<Field> Field::entries() const {
  if (*this) expect(Type::table, "a table");
  return children_;
}

std::vector<Field> Field::items() const {
  return !*this || type_ == Type::array ? children_ : std::vector{*this};
}

const std::string& Field::text() const {
  expect(Type::text, "a string");
  return text_;
}

std::string Field::identifier() const {
  if (!is_identifier(text()))
    fail(quote(text_) + " must be made of letters, digits and _, and start with no digit");
  return text_;
}

std::int64_t Field::integer() const {
  expect(Type::integer, "an integer");
  return integer_;
}

double Field::number() const {
  if (type_ == Type::integer) return static_cast<double>(integer_);
  expect(Type::real, "a number");
  return real_;
}

bool Field::flag() const {
  if (*this) expect(Type::boolean, "true or false");
  return integer_ != 0;
}

DType Field::dtype() const {
  if (const auto type = parse_dtype(text())) return *type;
  std::vector<std::string_view> names;
  for (const auto& type : detail::kDTypes) {
    if (type.bits >= 8) names.push_back(type.name);
  }
  fail(fmt::format("{} is none of {}", quote(text_), join(names, ", ")));
}

std::size_t Field::one_of(std::span<const std::string_view> words) const {
  const auto found = std::ranges::find(words, text());
  if (found == words.end()) fail(fmt::format("{} is none of {}", quote(text_), join(words, ", ")));
  return found - words.begin();
}

std::filesystem::path Field::path_of(const std::string& name) const {
  std::string relative = name;
  std::ranges::replace(relative, '\\', '/');
  std::error_code error;
  auto found = std::filesystem::canonical(file_->parent_path() / relative, error);
  if (error) fail(fmt::format("cannot find {}: {}", quote(name), error.message()));
  return found;
}

Expr Field::expr(const Expr::Scope& scope) const {
  const bool literal = type_ == Type::integer || type_ == Type::boolean;
  if (!literal) expect(Type::text, "an integer, or an expression in quotes");
  Expr parsed;
  blame([&] { parsed = Expr::parse(literal ? std::to_string(integer_) : text_, scope); });
  return parsed;
}

std::vector<Expr> Field::exprs(const Expr::Scope& scope) const {
  std::vector<Expr> parsed;
  for (const Field& item : items()) parsed.push_back(item.expr(scope));
  return parsed;
}

}  // namespace tilebook
