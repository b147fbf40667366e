#include "variants/manifest/common_keys.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "variants/core/text.hpp"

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
  table.allow({"rtol", "atol"});
  const auto bound = [](const Field& field) {
    const double value = field ? field.number() : 0;
    if (!std::isfinite(value) || value < 0) field.fail("must be finite and not negative");
    return value;
  };
  return {bound(table["rtol"]), bound(table["atol"])};
}

Buffer read_buffer(const Field& table, const Expr::Scope& scope, std::span<const Buffer> others) {
  if (others.size() >= kMaxBuffers)
    table.fail(fmt::format("more than {} tensors and workspaces", kMaxBuffers));
  Buffer buffer{
      .name = table["name"].text(), .dtype = table["dtype"].dtype(), .shape = table["shape"].exprs(scope)};
  check_new_name(table["name"], buffer.name, scope, others);
  if (buffer.dtype == DType::e2m1)
    table["dtype"].fail("is for tensor maps; a tensor of FP4 values is e2m1x2");
  if (!table["shape"]) table["shape"].fail("is missing");
  return buffer;
}

}  // namespace tilebook
