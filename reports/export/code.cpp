#include "reports/export/code.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

using Operator = Expr::Op;

constexpr std::string_view kTaken =
    // C++
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t "
    "class compl concept "
    "const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default "
    "delete do double "
    "dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable "
    "namespace new noexcept "
    "not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires return "
    "short signed sizeof "
    "static static_assert static_cast struct switch template this thread_local throw true try typedef typeid "
    "typename union "
    "unsigned using virtual void volatile wchar_t while xor xor_eq std errno linux unix stdin stdout stderr "
    "NULL EOF "
    // Python
    "False None True as assert async await def del elif except finally from global import in is lambda "
    "nonlocal pass raise with yield "
    // the exported code
    "Size Choice Variant best check choice choose clear detail family launch pack params run steps stream "
    "take takes tensor_map "
    "workspace workspace_bytes abs min max ceil_div round_up floor_div modulo power either both ";

// Infix operators that mean the same in C++, and the functions of the export's prologue for the rest.
constexpr std::string_view kSpellings[] = {
    "",       "",      "-",  "~",    "!",      "abs", "+",   "-",        "*",        "floor_div",
    "modulo", "power", "<<", ">>",   "&",      "|",   "^",   "<",        "<=",       ">",
    ">=",     "==",    "!=", "both", "either", "min", "max", "ceil_div", "round_up", ""};
static_assert(std::size(kSpellings) == static_cast<std::size_t>(Operator::select) + 1);

bool is_condition(Operator op) {
  return op == Operator::logical_not || (op >= Operator::less && op <= Operator::not_equal);
}

}  // namespace

std::string safe_name(std::string_view name) {
  if (!is_identifier(name)) throw Error("the book is damaged: " + quote(name) + " is not a name");
  const bool taken = kTaken.find(fmt::format(" {} ", name)) != std::string_view::npos;
  return std::string(name) + (taken || name.ends_with('_') || name.starts_with("tb_") ? "_" : "");
}

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    const bool plain = c >= ' ' && c != '"' && c != '\\' && c != '?' && c != 127;
    literal += plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return literal + '"';
}

std::string comment_text(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(
      line, [](unsigned char c) { return c < ' ' || c >= 127 || c == '\\' || c == '"' || c == '?'; }, '_');
  return line;
}

CppWriter::CppWriter(const std::vector<std::string>& dims) {
  std::ranges::transform(dims, std::back_inserter(dims_), safe_name);
}

std::string CppWriter::parameters() const { return "Size " + join(dims_, ", Size "); }
std::string CppWriter::arguments() const { return join(dims_, ", "); }

std::string CppWriter::node(std::span<const Expr::Node> nodes, std::size_t index, bool bare) const {
  const Expr::Node& at = nodes[index];
  const auto part = [&](int i, bool alone = false) { return node(nodes, at.operands[i], alone); };
  const auto enclosed = [&](const std::string& text) { return bare ? text : "(" + text + ")"; };
  if (at.op == Operator::slot) return dims_.at(at.value);
  if (at.op == Operator::constant) {
    if (at.value == INT64_MIN) return enclosed("-9223372036854775807 - 1");
    return at.value < 0 ? enclosed(std::to_string(at.value)) : std::to_string(at.value);
  }
  if (at.op == Operator::select) return enclosed(fmt::format("{} != 0 ? {} : {}", part(0), part(1), part(2)));

  const std::string_view spelling = kSpellings[static_cast<std::size_t>(at.op)];
  if (at.op == Operator::abs) return fmt::format("abs({})", part(0, true));
  if (at.op == Operator::logical_not) return enclosed(part(0) + " == 0");
  if (at.op < Operator::abs) return enclosed(fmt::format("{}Size({})", spelling, part(0, true)));
  if (is_identifier(spelling)) return fmt::format("{}({}, {})", spelling, part(0, true), part(1, true));

  // A literal, a comparison and a choice between literals are narrower than 64 bits in C++.
  const auto narrow = [&](int i) {
    const Operator op = nodes[at.operands[i]].op;
    return op == Operator::constant || op == Operator::select || is_condition(op);
  };
  const bool widen =
      narrow(0) && (narrow(1) || at.op == Operator::shift_left || at.op == Operator::shift_right);
  return enclosed(
      fmt::format("{} {} {}", widen ? "Size(" + part(0, true) + ")" : part(0), spelling, part(1)));
}

std::string CppWriter::list(std::span<const Expr> values) const {
  std::vector<std::string> items;
  std::ranges::transform(values, std::back_inserter(items), [&](const Expr& value) { return expr(value); });
  return "{" + join(items, ", ") + "}";
}

std::string CppWriter::bytes(const Buffer& buffer) const {
  Expr count = 1;
  for (const Expr& extent : buffer.shape)
    count = count.constant() == 1 ? extent : Expr::apply(Operator::multiply, count, extent);
  const int bits = dtype_bits(buffer.dtype);
  if (bits != 8)
    count = bits > 8 ? Expr::apply(Operator::multiply, count, bits / 8)
                     : Expr::apply(Operator::divide, count, 8 / bits);
  return expr(count);
}

std::string CppWriter::scalar(const Arg& arg) const {
  if (is_integer(arg.type)) {
    return fmt::format("std::{}int{}_t({})", dtype_name(arg.type).starts_with('u') ? "u" : "",
                       dtype_bits(arg.type), expr(arg.value));
  }
  std::string value = expr(arg.value);
  if (arg.kind == Arg::Kind::real) {
    const auto real = std::bit_cast<double>(arg.value.evaluate({}));
    value = std::isfinite(real) ? fmt::format("{:.17e}", real)
            : std::isnan(real)  ? "NAN"
            : real > 0          ? "INFINITY"
                                : "-INFINITY";
  }
  return fmt::format("{}({})", arg.type == DType::f32 ? "float" : "double", value);
}

std::string fill_in(std::string_view text,
                    const std::vector<std::pair<std::string_view, std::string>>& values) {
  std::string filled;
  for (std::size_t at = 0; (at = text.find('@')) != std::string_view::npos;) {
    const std::string_view name = text.substr(at + 1, text.find('@', at + 1) - at - 1);
    const auto value = std::ranges::find_if(values, [&](const auto& pair) { return pair.first == name; });
    const bool known = value != values.end();
    (filled += text.substr(0, at)) += known ? value->second : "@";
    text.remove_prefix(at + (known ? name.size() + 2 : 1));
  }
  return filled += text;
}

}  // namespace tilebook::reports
