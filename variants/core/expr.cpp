// Building, folding, evaluating and printing expressions.
#include "variants/core/expr.hpp"

#include <algorithm>
#include <limits>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

using Op = Expr::Op;
using Value = std::int64_t;
constexpr Value kLowest = std::numeric_limits<Value>::min();

enum class Fault { none, overflow, zero_division, negative_count, unbound };

int arity(Op op) { return op <= Op::slot ? 0 : op <= Op::abs ? 1 : op == Op::select ? 3 : 2; }

Fault overflow_if(bool overflowed) { return overflowed ? Fault::overflow : Fault::none; }

// Python rounds quotients down, and gives a remainder the sign of the divisor.
Fault divide(Op op, Value a, Value b, Value& out) {
  if (b == 0) return Fault::zero_division;
  if (a == kLowest && b == -1) {
    out = 0;
    return overflow_if(op != Op::modulo);
  }
  // 32-bit division is several times faster on many CPUs, and launches evaluate several of these.
  const Value quotient =
      ((a | b) >> 32) == 0 ? static_cast<std::uint32_t>(a) / static_cast<std::uint32_t>(b) : a / b;
  const Value rest = a - quotient * b;
  const bool negative = rest != 0 && (rest < 0) != (b < 0);
  if (op == Op::divide || op == Op::modulo) {
    out = op == Op::divide ? quotient - (negative ? 1 : 0) : rest + (negative ? b : 0);
    return Fault::none;
  }
  out = quotient + (rest != 0 && !negative ? 1 : 0);
  return overflow_if(op == Op::round_up && __builtin_mul_overflow(out, b, &out));
}

Fault raise(Value base, Value exponent, Value& out) {
  if (exponent < 0) return Fault::negative_count;
  out = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(out, base, &out)) return Fault::overflow;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return Fault::overflow;
  }
  return Fault::none;
}

Fault compute(Op op, Value a, Value b, Value& out) {
  switch (op) {
    case Op::negate:
      return overflow_if(__builtin_sub_overflow(Value{0}, a, &out));
    case Op::abs:
      return overflow_if(__builtin_mul_overflow(a, Value{a < 0 ? -1 : 1}, &out));
    case Op::add:
      return overflow_if(__builtin_add_overflow(a, b, &out));
    case Op::subtract:
      return overflow_if(__builtin_sub_overflow(a, b, &out));
    case Op::multiply:
      return overflow_if(__builtin_mul_overflow(a, b, &out));
    case Op::divide:
    case Op::modulo:
    case Op::ceil_div:
    case Op::round_up:
      return divide(op, a, b, out);
    case Op::power:
      return raise(a, b, out);
    case Op::shift_left:
      if (b < 0) return Fault::negative_count;
      out = b < 64 ? static_cast<Value>(static_cast<std::uint64_t>(a) << b) : 0;
      return overflow_if(out >> std::min<Value>(b, 63) != a);
    case Op::shift_right:
      if (b < 0) return Fault::negative_count;
      out = a >> std::min<Value>(b, 63);
      break;
    case Op::invert:
      out = ~a;
      break;
    case Op::logical_not:
      out = a == 0;
      break;
    case Op::bit_and:
      out = a & b;
      break;
    case Op::bit_or:
      out = a | b;
      break;
    case Op::bit_xor:
      out = a ^ b;
      break;
    case Op::less:
      out = a < b;
      break;
    case Op::less_equal:
      out = a <= b;
      break;
    case Op::greater:
      out = a > b;
      break;
    case Op::greater_equal:
      out = a >= b;
      break;
    case Op::equal:
      out = a == b;
      break;
    case Op::not_equal:
      out = a != b;
      break;
    case Op::min:
      out = std::min(a, b);
      break;
    case Op::max:
      out = std::max(a, b);
      break;
    default:
      return Fault::unbound;
  }
  return Fault::none;
}

bool is_lazy(Op op) { return op == Op::logical_and || op == Op::logical_or || op == Op::select; }

// Which operand is the value of `and`, `or` or `if`, given the first.
int chosen_operand(Op op, Value first) {
  if (op == Op::select) return first != 0 ? 1 : 2;
  return (first != 0) == (op == Op::logical_and) ? 1 : 0;
}

Fault run(const Expr::Node* nodes, std::size_t index, Expr::Slots slots, Value& out) {
  const Expr::Node& node = nodes[index];
  if (node.op == Op::constant) {
    out = node.value;
    return Fault::none;
  }
  if (node.op == Op::slot) {
    if (static_cast<std::size_t>(node.value) >= slots.size()) return Fault::unbound;
    out = slots[node.value];
    return Fault::none;
  }
  if (const Fault fault = run(nodes, node.operands[0], slots, out); fault != Fault::none) return fault;
  if (is_lazy(node.op)) {
    const int chosen = chosen_operand(node.op, out);
    return chosen == 0 ? Fault::none : run(nodes, node.operands[chosen], slots, out);
  }
  Value second = 0;
  if (arity(node.op) == 2) {
    if (const Fault fault = run(nodes, node.operands[1], slots, second); fault != Fault::none) return fault;
  }
  return compute(node.op, out, second, out);
}

std::string print(std::span<const Expr::Node> nodes, std::size_t index, std::span<const std::string> names) {
  constexpr std::string_view kSpellings[] = {"",   "",    "-",   "~",        "not ",     "abs", "+",  "-",
                                             "*",  "//",  "%",   "**",       "<<",       ">>",  "&",  "|",
                                             "^",  "<",   "<=",  ">",        ">=",       "==",  "!=", "and",
                                             "or", "min", "max", "ceil_div", "round_up", "if"};
  const Expr::Node& node = nodes[index];
  const auto operand = [&](int i) { return print(nodes, node.operands[i], names); };
  const std::string spelling(kSpellings[static_cast<std::size_t>(node.op)]);
  if (node.op == Op::constant) {
    if (node.value == kLowest) return "(~" + std::to_string(~kLowest) + ")";
    return node.value < 0 ? "(" + std::to_string(node.value) + ")" : std::to_string(node.value);
  }
  if (node.op == Op::slot) {
    if (static_cast<std::size_t>(node.value) >= names.size())
      throw Error("an expression has an unbound name");
    return names[node.value];
  }
  if (node.op == Op::abs) return "abs(" + operand(0) + ")";
  if (arity(node.op) == 1) return "(" + spelling + operand(0) + ")";
  if (node.op == Op::select) return "(" + operand(1) + " if " + operand(0) + " else " + operand(2) + ")";
  if (node.op >= Op::min) return spelling + "(" + operand(0) + ", " + operand(1) + ")";
  return "(" + operand(0) + " " + spelling + " " + operand(1) + ")";
}

}  // namespace

Expr::Expr(std::int64_t value) : nodes_{Node{.value = value}} {}

Expr Expr::slot(std::size_t index) {
  Expr expr(static_cast<Value>(index));
  expr.nodes_.back().op = Op::slot;
  return expr;
}

Expr Expr::apply(Op op, const Expr& a, const Expr& b, const Expr& c) {
  const Expr* const operands[] = {&a, &b, &c};
  if (const auto first = a.constant()) {
    if (is_lazy(op)) return *operands[chosen_operand(op, *first)];
    // A fault is left in place: a branch that is never taken may hold one.
    Value value = 0;
    if (b.constant() && compute(op, *first, *b.constant(), value) == Fault::none) return value;
  }
  Expr expr;
  expr.nodes_.clear();
  Node root{.op = op};
  for (int i = 0; i < arity(op); ++i) {
    const std::size_t offset = expr.nodes_.size();
    if (offset + operands[i]->nodes_.size() >= kMaxNodes) {
      throw Error("more than " + std::to_string(kMaxNodes) + " terms, with its [let] names written out");
    }
    for (Node node : operands[i]->nodes_) {
      for (auto& operand : node.operands) operand += offset;
      expr.nodes_.push_back(node);
    }
    root.operands[i] = expr.nodes_.size() - 1;
  }
  expr.nodes_.push_back(root);
  return expr;
}

Expr::Scope Expr::scope_of(const std::vector<std::string>& names) {
  return [&names](std::string_view name) -> std::optional<Expr> {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) return std::nullopt;
    return slot(found - names.begin());
  };
}

std::int64_t Expr::evaluate_tree(Slots slots) const {
  constexpr const char* kCauses[] = {"", "overflows 64 bits", "divides by zero",
                                     "has a negative shift or exponent",
                                     "uses a name that has no value here"};
  Value value = 0;
  const Fault fault = run(nodes_.data(), nodes_.size() - 1, slots, value);
  if (fault != Fault::none)
    throw Error("expression " + quote(text_) + " " + kCauses[static_cast<int>(fault)]);
  return value;
}

std::optional<std::int64_t> Expr::try_evaluate(Slots slots) const noexcept {
  Value value = 0;
  if (run(nodes_.data(), nodes_.size() - 1, slots, value) != Fault::none) return std::nullopt;
  return value;
}

Expr Expr::bind(std::size_t first, Slots values) const {
  Expr bound = bind_node(nodes_.size() - 1, first, values);
  bound.text_ = text_;
  return bound;
}

Expr Expr::bind_node(std::size_t index, std::size_t first, Slots values) const {
  const Node& node = nodes_[index];
  if (node.op == Op::constant) return node.value;
  if (node.op == Op::slot) {
    const auto at = static_cast<std::size_t>(node.value);
    return at >= first && at - first < values.size() ? Expr(values[at - first]) : slot(at);
  }
  const auto operand = [&](int i) {
    return i < arity(node.op) ? bind_node(node.operands[i], first, values) : Expr();
  };
  return apply(node.op, operand(0), operand(1), operand(2));
}

bool Expr::uses(std::size_t slot) const noexcept {
  return std::ranges::any_of(nodes_, [slot](const Node& node) {
    return node.op == Op::slot && static_cast<std::size_t>(node.value) == slot;
  });
}

std::vector<Expr> Expr::parts_below(std::size_t slot) const {
  std::vector<Expr> parts;
  std::vector<std::size_t> reach(nodes_.size());  // one past the highest slot under each node
  const auto take = [&](std::size_t index) {
    if (reach[index] > 0 && reach[index] <= slot) parts.push_back(bind_node(index, 0, {}));
  };
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    const std::span operands(nodes_[i].operands, arity(nodes_[i].op));
    if (nodes_[i].op == Op::slot) reach[i] = nodes_[i].value + 1;
    for (const auto operand : operands) reach[i] = std::max(reach[i], reach[operand]);
    if (reach[i] > slot) std::ranges::for_each(operands, take);
  }
  take(nodes_.size() - 1);
  return parts;
}

std::string Expr::format(std::span<const std::string> names) const {
  return print(nodes_, nodes_.size() - 1, names);
}

std::int64_t word_value(std::string_view word) noexcept {
  std::uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
  for (const unsigned char c : word) hash = (hash ^ c) * 0x100000001B3;
  return static_cast<std::int64_t>(hash >> 1);
}

}  // namespace tilebook
