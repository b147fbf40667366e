// The constexpr dispatch table.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "reports/export/code.hpp"
#include "reports/export/export.hpp"
#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

constexpr std::string_view kDispatch = R"code(#include <string_view>

namespace @NAMESPACE@ {

using Size = long long;

// The data are hidden, or two shared libraries with tables of this op would both get the first one's.
[[gnu::visibility("hidden")]] inline constexpr const char* kDevice = @DEVICE@;
[[gnu::visibility("hidden")]] inline constexpr const char* kLayout = @LAYOUT@;

struct Variant {
  const char* family;
  const char* params;  // AXIS=1,OTHER=2

  // An axis as the manifest writes it; empty if there is none.
  constexpr std::string_view param_text(std::string_view axis) const {
    for (std::string_view rest = params; !rest.empty();) {
      const std::string_view setting = rest.substr(0, rest.find(','));
      if (setting.substr(0, setting.find('=')) == axis) return setting.substr(axis.size() + 1);
      rest.remove_prefix(setting.size() < rest.size() ? setting.size() + 1 : rest.size());
    }
    return {};
  }

  // An integer axis, or a boolean one as 0 or 1; `otherwise` for any other name.
  constexpr Size param(std::string_view axis, Size otherwise = -1) const {
    const std::string_view text = param_text(axis);
    if (text == "true" || text == "false") return text == "true";
    if (text.empty() || text.find_first_not_of("-0123456789") != std::string_view::npos) return otherwise;
    Size value = 0;
    for (const char c : text) value = c == '-' ? 0 : value * 10 + (text[0] == '-' ? '0' - c : c - '0');
    return value;
  }
};

[[gnu::visibility("hidden")]] inline constexpr Variant kVariants[] = {
@VARIANTS@};

// False if no variant is valid for the shape.
struct Choice {
  int index = -1;      // in kVariants
  bool exact = false;  // the variant was timed on this very shape,
  double time_us = 0;  // and took this long

  constexpr explicit operator bool() const { return index >= 0; }
  constexpr const Variant* operator->() const { return &kVariants[index]; }
};

namespace detail {

// Integers as in the manifests, where division rounds down. No operand is skipped here, so a divisor may be 0.
constexpr Size floor_div(Size a, Size b) { return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0)); }
constexpr Size modulo(Size a, Size b) { return a - floor_div(a, b) * b; }
constexpr Size ceil_div(Size a, Size b) { return -floor_div(-a, b); }
constexpr Size round_up(Size a, Size b) { return ceil_div(a, b) * b; }
constexpr Size power(Size a, Size b) { return b <= 0 ? 1 : a * power(a, b - 1); }
constexpr Size min(Size a, Size b) { return b < a ? b : a; }
constexpr Size max(Size a, Size b) { return a < b ? b : a; }
constexpr Size abs(Size a) { return max(a, -a); }
constexpr Size both(Size a, Size b) { return a != 0 ? b : a; }
constexpr Size either(Size a, Size b) { return a != 0 ? a : b; }

constexpr int kRank = @RANK@;

// A rule serves the sizes of @DYNAMIC@ above the rule before it, up to its own.
struct Rule {
  Size key[kRank];  // @KEY@
  int variant;
  double time_us;  // 0 unless it was timed on this key
};

[[gnu::visibility("hidden")]] inline constexpr Rule kRules[] = {
@RULES@};
constexpr int kRuleCount = sizeof kRules / sizeof kRules[0];

// Whether a variant is valid for a shape.
constexpr bool takes(int tb_variant, @PARAMETERS@) {
  switch (tb_variant) {
@REQUIREMENTS@  }
  return false;
}

// How many of the first dimensions are equal.
constexpr int shared(const Size* a, const Size* b) {
  int count = 0;
  while (count < kRank && a[count] == b[count]) ++count;
  return count;
}

constexpr double ratio(Size a, Size b) { return double(max(a, b)) / double(min(a, b)); }

constexpr Choice choose(const Size (&key)[kRank], bool (*valid)(int, const Size*)) {
  double volume = 1;
  for (const Size size : key) volume *= size > 0 ? double(size) : 1e300 / volume;
  if (volume > 1e16) return {};  // not a shape, or so large that the expressions might overflow

  int low = 0;
  for (int high = kRuleCount; low < high;) {
    const int middle = (low + high) / 2;
    const int same = shared(kRules[middle].key, key);
    if (same < kRank && kRules[middle].key[same] < key[same]) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (low < kRuleCount && shared(kRules[low].key, key) >= kRank - 1) {
    const Rule& rule = kRules[low];
    if (shared(rule.key, key) == kRank && rule.time_us > 0) return {rule.variant, @OWN_DEVICE@, rule.time_us};
    if (valid(rule.variant, key)) return {rule.variant};
  }

  // Of the rules whose variant is valid, the nearest in the other dimensions, then in @DYNAMIC@.
  Choice choice;
  double least = 1e300, least_dynamic = 0;
  for (const Rule& rule : kRules) {
    double distance = 1;
    for (int i = 0; i < kRank - 1; ++i) distance *= ratio(rule.key[i], key[i]);
    const double dynamic = ratio(rule.key[kRank - 1], key[kRank - 1]);
    if (distance > least || (distance == least && dynamic >= least_dynamic) || !valid(rule.variant, key)) continue;
    choice = {rule.variant};
    least = distance;
    least_dynamic = dynamic;
  }
  return choice;
}

constexpr bool takes_key(int variant, const Size* key) { return takes(variant, @FROM_KEY@); }

}  // namespace detail

constexpr Choice best(@BEST_PARAMETERS@) { return detail::choose({@KEY@}, detail::takes_key); }

}  // namespace @NAMESPACE@
)code";

// A variant's requirements, that it was tried on such shapes, and that its grids and 32-bit arguments fit.
std::string condition_of(const detail::TableVariant& variant, const CppWriter& writer) {
  const Recipe& recipe = variant.recipe();
  if (recipe.dims.empty()) return "false";  // the book has no recipe, so it is known only where it was timed
  std::vector<std::string> terms;
  const auto add = [&](const std::string& term) {
    if (std::ranges::count(terms, term) == 0) terms.push_back(term);
  };
  std::vector<Expr> rules = recipe.require;
  std::ranges::copy(variant.guess_rules(), std::back_inserter(rules));
  for (const Expr& rule : rules) {
    const Expr::Op op = rule.nodes().back().op;
    add(op >= Expr::Op::less && op <= Expr::Op::not_equal ? writer.expr(rule)
                                                          : writer.operand(rule) + " != 0");
  }
  const auto limit = [&](const Step& step, const Expr& value, DType type) {
    if (value.constant() || !is_integer(type) || dtype_bits(type) > 32) return;
    const int bits = dtype_bits(type) - (dtype_name(type).starts_with('u') ? 0 : 1);
    const std::string fits = fmt::format("{} <= {}", writer.operand(value), (std::int64_t{1} << bits) - 1);
    add(step.when.constant() ? fits : fmt::format("({} == 0 || {})", writer.operand(step.when), fits));
  };
  for (const Step& step : recipe.steps) {
    limit(step, step.grid[0], DType::i32);
    for (const Arg& arg : step.args) {
      if (arg.is_fixed_by_shape()) limit(step, arg.value, arg.type);
    }
  }
  return terms.empty() ? "true" : join(terms, " &&\n             ");
}

std::string requirements(const ExportPlan& plan, const CppWriter& writer) {
  std::map<std::string, std::string> cases;
  for (std::size_t i = 0; i < plan.variants.size(); ++i) {
    cases[condition_of(*plan.variants[i], writer)] += fmt::format("    case {}:\n", i);
  }
  std::string text;
  for (const auto& [condition, labels] : cases)
    text += fmt::format("{}      return {};\n", labels, condition);
  return text;
}

}  // namespace

std::string export_namespace(const ExportPlan& plan) {
  safe_name(plan.section().op);
  return "tilebook_" + plan.section().op;
}

std::string export_dispatch(const ExportPlan& plan) {
  const detail::Section& section = plan.section();
  const CppWriter writer(section.dims);
  std::string variants;
  for (const detail::TableVariant* variant : plan.variants) {
    variants += fmt::format("    {{{}, {}}},\n", string_literal(variant->row().name.family),
                            string_literal(variant->row().name.params));
  }
  std::string rules;
  for (const ExportRule& rule : plan.rules) {
    const Shape key = dynamic_last(rule.last, section.dynamic);
    rules += fmt::format("    {{{}, {}, {}}},\n", writer.list(std::vector<Expr>(key.begin(), key.end())),
                         rule.variant, rule.time_us);
  }
  const std::vector<std::string> key = dynamic_last(writer.dims(), section.dynamic);
  std::vector<std::string> from_key;
  for (const std::string& dim : writer.dims())
    from_key.push_back(fmt::format("key[{}]", std::ranges::find(key, dim) - key.begin()));
  return fill_in(kDispatch,
                 {{"NAMESPACE", export_namespace(plan)},
                  {"DEVICE", string_literal(section.device)},
                  {"LAYOUT", string_literal(section.layout)},
                  {"OWN_DEVICE", plan.data().own_device() ? "true" : "false"},
                  {"VARIANTS", variants},
                  {"RULES", rules},
                  {"RANK", std::to_string(key.size())},
                  {"KEY", join(key, ", ")},
                  {"DYNAMIC", key.back()},
                  {"FROM_KEY", join(from_key, ", ")},
                  {"PARAMETERS", "[[maybe_unused]] Size " + join(writer.dims(), ", [[maybe_unused]] Size ")},
                  {"BEST_PARAMETERS", writer.parameters()},
                  {"REQUIREMENTS", requirements(plan, writer)}});
}

std::string export_header(const ExportPlan& plan) {
  return fmt::format(
      "// Which variant of {} to run on {}, as Tilebook measured it.\n// {}.\n//\n"
      "//     if (const auto choice = {}::best({})) use(choice->family, choice->param(\"AXIS\"));\n#pragma "
      "once\n\n{}",
      comment_text(plan.section().op), comment_text(plan.section().device), plan.summary,
      export_namespace(plan), CppWriter(plan.section().dims).arguments(), export_dispatch(plan));
}

}  // namespace tilebook::reports
