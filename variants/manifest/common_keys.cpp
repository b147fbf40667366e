#include "variants/manifest/common_keys.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>

#include "variants/core/text.hpp"
#include "variants/manifest/family.hpp"

namespace tilebook {

void check_format(const Field& top) {
  if (const Field format = top["format"]; format && format.integer() != 1) {
    format.fail(fmt::format("this Tilebook reads format 1, not {}", format.integer()));
  }
}

void check_new_name(const Field& field, const std::string& name, const Expr::Scope& scope,
                    std::span<const Buffer> buffers) {
  constexpr std::string_view kReserved[] = {"and",  "or",   "not",   "in",   "if",
                                            "else", "True", "False", "true", "false"};
  if (!is_identifier(name))
    field.fail(quote(name) + " must be made of letters, digits and _, and start with no digit");
  if (scope(name) || std::ranges::find(buffers, name, &Buffer::name) != buffers.end() ||
      std::ranges::find(kReserved, name) != std::end(kReserved)) {
    field.fail(fmt::format("the name {} is already taken", quote(name)));
  }
}

void read_lets(const Field& table, const Expr::Scope& scope, std::span<const Buffer> buffers, Lets& lets) {
  for (const Field& let : table.entries()) {
    check_new_name(let, let.key(), scope, buffers);
    lets.emplace(let.key(), let.expr(scope));
  }
}

Tolerance read_tolerance(const Field& table) {
  const auto bound = [](const Field& field) {
    const double value = field ? field.number() : 0;
    if (!std::isfinite(value) || value < 0) field.fail("must be finite and not negative");
    return value;
  };
  return {bound(table["rtol"]), bound(table["atol"])};
}

std::string value_text(const Field& value, bool any_string) {
  if (value.type() == Field::Type::boolean) return value.flag() ? "true" : "false";
  if (value.type() == Field::Type::integer) return std::to_string(value.integer());
  if (value.type() != Field::Type::text) value.fail("an axis holds integers, booleans or names");
  const std::string& name = value.text();
  if (any_string) return escape_word(name);
  if (name.empty() || !made_of(name, "_: <>") || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ||
      trim(name) != name) {
    value.fail(quote(name) + " is neither an identifier nor a type's name; write numbers without quotes");
  }
  return name;
}

Axis read_values(const Field& list, bool any_string) {
  const std::vector<Field> values = list.items();
  if (values.empty()) list.fail("needs at least one value");
  Axis axis{.name = list.key()};
  std::set<std::string> seen;
  for (const Field& value : values) {
    const std::string& text = axis.texts.emplace_back(value_text(value, any_string));
    if (value.type() != values[0].type()) value.fail("the values of an axis are all of one kind");
    if (!seen.insert(text).second) value.fail(text + " is listed twice");
    axis.values.push_back(value.type() == Field::Type::text      ? word_value(text)
                          : value.type() == Field::Type::boolean ? static_cast<std::int64_t>(value.flag())
                                                                 : value.integer());
  }
  if (values[0].type() == Field::Type::boolean) axis.kind = Axis::Kind::boolean;
  if (values[0].type() == Field::Type::text) axis.kind = Axis::Kind::word;
  return axis;
}

DType read_dtype(const Field& field, const Expr::Scope& scope) {
  const std::optional<Expr> trait = parse_dtype(field.text()) ? std::nullopt : scope(field.text());
  for (std::size_t i = 0; trait && i < detail::kDTypes.size(); ++i) {
    if (trait->constant() == word_value(detail::kDTypes[i].name)) return static_cast<DType>(i);
  }
  return field.dtype();
}

Buffer read_buffer(const Field& table, const Expr::Scope& scope, std::span<const Buffer> others) {
  if (others.size() >= kMaxBuffers)
    table.fail(fmt::format("more than {} tensors and workspaces", kMaxBuffers));
  Buffer buffer{.name = table["name"].text(),
                .dtype = read_dtype(table["dtype"], scope),
                .shape = table["shape"].exprs(scope)};
  check_new_name(table["name"], buffer.name, scope, others);
  if (buffer.dtype == DType::e2m1)
    table["dtype"].fail("is for tensor maps; a tensor of FP4 values is e2m1x2");
  if (!table["shape"]) table["shape"].fail("is missing");
  return buffer;
}

}  // namespace tilebook
