// Reads expressions by recursive descent, with Python's precedence.
#include <algorithm>
#include <cctype>
#include <tilebook/error.hpp>

#include "variants/core/expr.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

using Op = Expr::Op;

struct Operator {
  std::string_view token;
  Op op;
  int level;  // higher binds tighter
};

constexpr int kComparison = 0;
constexpr Operator kOperators[] = {
    {"<", Op::less, 0},           {"<=", Op::less_equal, 0},  {">", Op::greater, 0},
    {">=", Op::greater_equal, 0}, {"==", Op::equal, 0},       {"!=", Op::not_equal, 0},
    {"|", Op::bit_or, 1},         {"^", Op::bit_xor, 2},      {"&", Op::bit_and, 3},
    {"<<", Op::shift_left, 4},    {">>", Op::shift_right, 4}, {"+", Op::add, 5},
    {"-", Op::subtract, 5},       {"*", Op::multiply, 6},     {"//", Op::divide, 6},
    {"%", Op::modulo, 6}};

// `format` puts every operation in parentheses, and each then takes the parser up to three levels down.
constexpr int kDeepest = 300;
constexpr int kMostNesting = 3 * kDeepest + 10;

bool is_word_character(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; }

// An unused operand is some earlier node of the same operation, so it needs no special case.
int depth_of(const Expr& expr) {
  std::vector<int> depths;
  for (const Expr::Node& node : expr.nodes()) {
    const auto [a, b, c] = node.operands;
    depths.push_back(node.op <= Op::slot ? 0 : 1 + std::max({depths[a], depths[b], depths[c]}));
  }
  return depths.back();
}

class Parser {
 public:
  Parser(std::string_view text, const Expr::Scope& scope) : rest_(text), scope_(scope) { advance(); }

  Expr whole() {
    Expr expr = conditional();
    if (!token_.empty()) unexpected();
    if (depth_of(expr) > kDeepest) throw Error("nested too deeply");
    return expr;
  }

 private:
  // Bounds the recursion, which every nesting passes through.
  struct Nesting {
    explicit Nesting(int& counter) : depth(counter) {
      if (++depth > kMostNesting) throw Error("nested too deeply");
    }
    ~Nesting() { --depth; }
    int& depth;
  };

  void advance() {
    rest_ = trim(rest_);
    std::size_t length = std::min<std::size_t>(rest_.size(), 1);
    if (!rest_.empty() && is_word_character(rest_[0])) {
      while (length < rest_.size() && is_word_character(rest_[length])) ++length;
    } else if (rest_.starts_with('\'') || rest_.starts_with('"')) {
      length = rest_.find(rest_[0], 1) + 1;
      if (length == 0) throw Error("a quote is not closed");
    } else {
      for (const std::string_view pair : {"**", "//", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"}) {
        if (rest_.starts_with(pair)) length = 2;
      }
      while (length < rest_.size() && (rest_[length] & 0xC0) == 0x80) ++length;
    }
    token_ = rest_.substr(0, length);
    rest_.remove_prefix(length);
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token))
      throw Error("expected " + quote(token) + (token_.empty() ? " at the end" : " before " + quote(token_)));
  }

  [[noreturn]] void unexpected() const {
    if (token_.empty()) throw Error("it ends too soon");
    constexpr std::pair<std::string_view, std::string_view> kHints[] = {
        {"/", "//"}, {"&&", "and"}, {"||", "or"}, {"!", "not"}, {"=", "=="}, {"?", "a if condition else b"}};
    for (const auto& [wrong, right] : kHints) {
      if (token_ == wrong) throw Error("unexpected " + quote(token_) + "; write " + quote(right));
    }
    throw Error("unexpected " + quote(token_));
  }

  const Operator* next_operator() const {
    const auto* found = std::ranges::find(kOperators, token_, &Operator::token);
    return found == std::end(kOperators) ? nullptr : found;
  }

  Expr conditional() {
    const Nesting nesting(depth_);
    Expr value = disjunction();
    if (!accept("if")) return value;
    const Expr condition = disjunction();
    expect("else");
    return Expr::apply(Op::select, condition, value, conditional());
  }

  Expr disjunction() {
    Expr left = conjunction();
    while (accept("or")) left = Expr::apply(Op::logical_or, left, conjunction());
    return left;
  }

  Expr conjunction() {
    Expr left = negation();
    while (accept("and")) left = Expr::apply(Op::logical_and, left, negation());
    return left;
  }

  Expr negation() {
    if (!accept("not")) return comparison();
    const Nesting nesting(depth_);
    return Expr::apply(Op::logical_not, negation());
  }

  Expr comparison() {
    Expr left = binary(kComparison + 1);
    if (accept("in")) return membership(left);
    if (accept("not")) {
      expect("in");
      return Expr::apply(Op::logical_not, membership(left));
    }
    std::optional<Expr> chain;
    for (const Operator* next = next_operator(); next != nullptr; next = next_operator()) {
      advance();
      const Expr right = binary(kComparison + 1);
      const Expr link = Expr::apply(next->op, left, right);
      chain = chain ? Expr::apply(Op::logical_and, *chain, link) : link;
      left = right;
    }
    return chain.value_or(left);
  }

  Expr membership(const Expr& value) {
    const bool square = accept("[");
    if (!square) expect("(");
    Expr any = 0;
    for (const Expr& item : list(square ? "]" : ")")) {
      any = Expr::apply(Op::logical_or, any, Expr::apply(Op::equal, value, item));
    }
    return any;
  }

  std::vector<Expr> list(std::string_view closer) {
    std::vector<Expr> items;
    while (token_ != closer) {
      items.push_back(conditional());
      if (!accept(",")) break;
    }
    expect(closer);
    return items;
  }

  Expr binary(int level) {
    Expr left = unary();
    for (const Operator* next = next_operator(); next != nullptr && next->level >= level;
         next = next_operator()) {
      advance();
      left = Expr::apply(next->op, left, binary(next->level + 1));
    }
    return left;
  }

  Expr unary() {
    const Nesting nesting(depth_);
    if (accept("-")) return Expr::apply(Op::negate, unary());
    if (accept("~")) return Expr::apply(Op::invert, unary());
    if (accept("+")) return unary();
    const Expr base = atom();
    return accept("**") ? Expr::apply(Op::power, base, unary()) : base;
  }

  Expr atom() {
    if (accept("(")) {
      Expr inner = conditional();
      if (token_ != ")" && !token_.empty()) unexpected();
      expect(")");
      return inner;
    }
    const std::string_view token = token_;
    const bool quoted = token.starts_with('\'') || token.starts_with('"');
    if (token.empty() || (!quoted && !is_word_character(token[0]))) unexpected();
    advance();
    if (std::isdigit(static_cast<unsigned char>(token[0])) != 0) return number(token);
    if (token == "True" || token == "true") return 1;
    if (token == "False" || token == "false") return 0;
    if (!quoted && accept("(")) return call(token);
    const std::string_view name = quoted ? token.substr(1, token.size() - 2) : token;
    if (auto meaning = scope_(quoted ? "'" + std::string(name) + "'" : std::string(name))) return *meaning;
    throw Error(quoted ? "no axis has the value " + quote(name) : "unknown name " + quote(name));
  }

  static Expr number(std::string_view token) {
    std::string digits(token);
    std::erase(digits, '_');
    const int base = digits.starts_with("0x") ? 16 : digits.starts_with("0b") ? 2 : 10;
    const auto value = parse_integer(std::string_view(digits).substr(base == 10 ? 0 : 2), base);
    if (!value) throw Error(quote(token) + " is not a 64-bit integer");
    return *value;
  }

  Expr call(std::string_view name) {
    const std::vector<Expr> args = list(")");
    if (name.ends_with(".stride") && args.size() == 1 && args[0].constant()) {
      const std::string stride =
          std::string(name) + "(" + std::to_string(args[0].constant().value_or(0)) + ")";
      if (auto meaning = scope_(stride)) return *meaning;
      throw Error(quote(stride) +
                  " is unknown here: a step's `args` and a tensor map's `strides` know the strides of a "
                  "tensor with strided = true");
    }
    if (name == "abs" && args.size() == 1) return Expr::apply(Op::abs, args[0]);
    if (name == "ceil_div" && args.size() == 2) return Expr::apply(Op::ceil_div, args[0], args[1]);
    if (name == "round_up" && args.size() == 2) return Expr::apply(Op::round_up, args[0], args[1]);
    if ((name != "min" && name != "max") || args.size() < 2) {
      throw Error(
          "no function " + quote(name) + " takes " + std::to_string(args.size()) +
          " arguments; there are abs(a), ceil_div(a, b), round_up(a, b), min(a, b...) and max(a, b...)");
    }
    Expr result = args[0];
    for (std::size_t i = 1; i < args.size(); ++i)
      result = Expr::apply(name == "min" ? Op::min : Op::max, result, args[i]);
    return result;
  }

  std::string_view rest_;
  std::string_view token_;
  const Expr::Scope& scope_;
  int depth_ = 0;
};

}  // namespace

Expr Expr::parse(std::string_view text, const Scope& scope) {
  try {
    Expr expr = Parser(text, scope).whole();
    expr.text_ = trim(text);
    return expr;
  } catch (const Error& error) {
    throw Error("expression " + quote(text) + ": " + error.what());
  }
}

}  // namespace tilebook
