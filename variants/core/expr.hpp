#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilebook {

/// A 64-bit integer expression in Python's syntax. Names are bound to slots when it is parsed.
class Expr {
 public:
  enum class Op : std::uint8_t {
    constant,
    slot,  // no operand
    negate,
    invert,
    logical_not,
    abs,  // one
    add,
    subtract,
    multiply,
    divide,
    modulo,
    power,
    shift_left,
    shift_right,  // two
    bit_and,
    bit_or,
    bit_xor,
    less,
    less_equal,
    greater,
    greater_equal,
    equal,
    not_equal,
    logical_and,
    logical_or,
    min,
    max,
    ceil_div,
    round_up,
    select,  // three: condition, then, else
  };

  /// Operands come before their user, and the root is last.
  struct Node {
    Op op = Op::constant;
    std::uint16_t operands[3] = {};
    std::int64_t value = 0;  // a constant, or a slot's index
  };

  /// Gives the meaning of a name, or nothing if it is unknown. A quoted word is asked for as `'word'`.
  using Scope = std::function<std::optional<Expr>(std::string_view)>;
  using Slots = std::span<const std::int64_t>;

  static constexpr std::size_t kMaxNodes = 4096;

  Expr(std::int64_t value = 0);  // a number is an expression
  static Expr slot(std::size_t index);

  /// Builds an operation, folding it if its operands are constants.
  static Expr apply(Op op, const Expr& a, const Expr& b = {}, const Expr& c = {});
  static Expr parse(std::string_view text, const Scope& scope);

  /// The scope in which `names[i]` is slot i. It refers to `names`.
  static Scope scope_of(const std::vector<std::string>& names);

  /// Throws an Error that names the expression on overflow or division by zero.
  std::int64_t evaluate(Slots slots) const {
    // Most of a launch's expressions are a number or a dimension.
    const Node& root = nodes_.back();
    if (root.op == Op::constant) return root.value;
    if (root.op == Op::slot && static_cast<std::size_t>(root.value) < slots.size()) return slots[root.value];
    return evaluate_tree(slots);
  }
  std::optional<std::int64_t> try_evaluate(Slots slots) const noexcept;

  /// Replaces slots `first`, `first + 1` ... by `values`, and folds what becomes constant.
  Expr bind(std::size_t first, Slots values) const;

  std::optional<std::int64_t> constant() const noexcept {
    return nodes_.back().op == Op::constant ? std::optional(nodes_.back().value) : std::nullopt;
  }
  bool uses(std::size_t slot) const noexcept;
  std::span<const Node> nodes() const noexcept { return nodes_; }

  /// Its largest parts that use slots, and only those below `slot`: all that those slots mean to it.
  std::vector<Expr> parts_below(std::size_t slot) const;

  /// The text that it was parsed from, for messages.
  const std::string& text() const noexcept { return text_; }

  /// Text that `parse` reads back as this expression, with `names[i]` for slot i.
  std::string format(std::span<const std::string> names) const;

 private:
  std::int64_t evaluate_tree(Slots slots) const;
  Expr bind_node(std::size_t index, std::size_t first, Slots values) const;

  std::vector<Node> nodes_;
  std::string text_;
};

/// The number that stands for a name, such as a value of an axis, in expressions.
std::int64_t word_value(std::string_view word) noexcept;

}  // namespace tilebook
