#include "variants/manifest/family.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {

std::optional<Release> parse_release(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '.');
  if (parts.size() != 2) return std::nullopt;
  const Release release{parse_integer(parts[0]).value_or(-1), parse_integer(parts[1]).value_or(-1)};
  return release.major < 0 || release.minor < 0 ? std::nullopt : std::optional(release);
}

std::string escape_word(std::string_view text) {
  const bool reads_as_number = parse_integer(text) || text == "true" || text == "false";
  std::string word;
  for (const char c : text) {
    const bool plain = made_of({&c, 1}, "_.-") && !(word.empty() && reads_as_number);
    word += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return word;
}

bool Family::runs_on(const Target& target) const {
  const auto matches = [&](const std::string& wanted) { return arch_matches(wanted, target.arch); };
  return (any_gpu ? target.backend != "cpu" : backend == target.backend) &&
         (arch.empty() || std::ranges::any_of(arch, matches));
}

std::optional<Expr> device_limit(std::string_view word, std::size_t first_slot) {
  if (!word.starts_with("device.")) return std::nullopt;
  const auto* limit = std::ranges::find(kLimitNames, word.substr(word.find('.') + 1));
  if (limit == kLimitNames.end()) return std::nullopt;
  return Expr::slot(first_slot + (limit - kLimitNames.begin()));
}

std::optional<Expr> Family::lookup(std::string_view word) const {
  if (auto dim = Expr::scope_of(op->dims)(word)) return dim;
  if (const auto let = lets.find(word); let != lets.end()) return let->second;
  if (auto limit = device_limit(word, op->dims.size())) return limit;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].name == word) return Expr::slot(first_axis_slot() + i);
    if (!word.starts_with('\'') || axes[i].kind < Axis::Kind::word) continue;
    const std::string value(word.substr(1, word.size() - 2));
    for (const std::string& text : {value, escape_word(value)}) {
      if (std::ranges::count(axes[i].texts, text) != 0) return word_value(text);
    }
  }
  return std::nullopt;
}

std::string Variant::params() const {
  std::string text;
  for (std::size_t i = 0; i < point.size(); ++i) {
    text += fmt::format("{}{}={}", i == 0 ? "" : ",", family->axes[i].name, family->axes[i].texts[point[i]]);
  }
  return text;
}

std::string Variant::name() const { return point.empty() ? family->name : family->name + ":" + params(); }

std::vector<std::int64_t> Variant::slots(const Target& target, ShapeView shape) const {
  std::vector<std::int64_t> values(shape.begin(), shape.end());
  values.insert(values.end(), target.limits.begin(), target.limits.end());
  for (std::size_t i = 0; i < point.size(); ++i) values.push_back(family->axes[i].values[point[i]]);
  return values;
}

std::string Variant::why_invalid(const Target& target, ShapeView shape) const {
  if (!family->runs_on(target)) return fmt::format("it does not run on {}", target.arch);
  const std::vector<std::int64_t> values = slots(target, shape);
  for (std::size_t i = 0; i < family->recipe.require.size(); ++i) {
    const Expr& rule = family->recipe.require[i];
    if (rule.evaluate(values) != 0) continue;
    return fmt::format("it requires {} ({})", rule.text(), family->require_places[i]);
  }
  return {};
}

Recipe Variant::resolve(const Target& target, ShapeView shape) const {
  const std::vector<std::int64_t> values = slots(target, shape);
  Recipe recipe = family->recipe.bind(shape.size(), Expr::Slots(values).subspan(shape.size()));
  for (const std::size_t dim : family->specialize) {
    recipe.require.push_back(
        Expr::parse(fmt::format("{} == {}", recipe.dims[dim], shape[dim]), Expr::scope_of(recipe.dims)));
  }
  return recipe;
}

Point parse_params(const Family& family, std::string_view params) {
  if (const auto preset = family.presets.find(std::string(params)); preset != family.presets.end())
    return preset->second;
  constexpr std::uint32_t kUnset = UINT32_MAX;
  Point point(family.axes.size(), kUnset);
  for (const std::string_view setting : split(params, ',')) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string_view::npos) {
      throw Error(fmt::format("{} is neither AXIS=VALUE nor a preset of {}", quote(setting), family.name));
    }
    const std::string_view name = trim(setting.substr(0, equals));
    std::string_view text = trim(setting.substr(equals + 1));
    const auto axis = std::ranges::find(family.axes, name, &Axis::name);
    if (axis == family.axes.end()) throw Error(fmt::format("{} has no axis {}", family.name, quote(name)));
    if (point[axis - family.axes.begin()] != kUnset) throw Error(fmt::format("{} is given twice", name));
    if (axis->kind == Axis::Kind::boolean && (text == "1" || text == "True")) text = "true";
    if (axis->kind == Axis::Kind::boolean && (text == "0" || text == "False")) text = "false";
    const auto value = std::ranges::find(axis->texts, text);
    if (value == axis->texts.end()) {
      throw Error(fmt::format("{} of {} is one of {}, not {}", name, family.name, join(axis->texts, ", "),
                              quote(text)));
    }
    point[axis - family.axes.begin()] = value - axis->texts.begin();
  }
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (point[i] != kUnset) continue;
    if (family.axes[i].values.size() > 1)
      throw Error(fmt::format("{} needs a value for {}", family.name, family.axes[i].name));
    point[i] = 0;
  }
  return point;
}

}  // namespace tilebook
