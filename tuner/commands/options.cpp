// The options that several commands take.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "runner/compile/toolkit.hpp"
#include "runner/measure/worker.hpp"
#include "tuner/commands/command.hpp"
#include "variants/core/text.hpp"
#include "variants/core/traits.hpp"

namespace tilebook {

std::vector<std::string> Arguments::all(const std::string& name) const {
  return has(name) ? values_.at(name) : std::vector<std::string>();
}

std::string Arguments::text(const std::string& name, const std::string& fallback) const {
  if (all(name).size() > 1) throw Error(fmt::format("--{} takes one value here", name));
  return all(name).empty() ? fallback : all(name).front();
}

std::string Arguments::required(const std::string& name) const {
  if (!has(name)) throw Error(fmt::format("--{} is missing", name));
  return text(name);
}

std::int64_t Arguments::integer(const std::string& name, std::int64_t fallback, std::int64_t lowest) const {
  if (!has(name)) return fallback;
  const auto value = parse_integer(text(name));
  if (!value || *value < lowest)
    throw Error(fmt::format("--{} takes a whole number from {}, not {}", name, lowest, quote(text(name))));
  return *value;
}

double Arguments::positive(const std::string& name, double fallback) const {
  if (!has(name)) return fallback;
  const std::string given = text(name);
  double value = 0;
  const char* const end = given.data() + given.size();
  if (std::from_chars(given.data(), end, value).ptr != end || !std::isfinite(value) || value <= 0) {
    throw Error(fmt::format("--{} takes a number above 0, not {}", name, quote(given)));
  }
  return value;
}

std::vector<Option> common_options(const std::vector<std::string>& names, const std::vector<Option>& more) {
  const std::vector<Option> common = {
      {"db", "FILE", "the book (default: tilebook.db)"},
      {"op", "OP", "what to compute"},
      {"shape", "SHAPE", "the op's dimensions joined by x, such as 16x2112x7168"},
      {"trait", "NAME=VALUE...",
       "values of the op's traits, such as T=f16 causal=true (default: the first of each)"},
      {"inputs", "NAME", "the input set that is timed (default: the op's first)"},
      {"device", "DEVICE", "one that `tuner devices` lists (default: the first GPU, else the CPU)"},
      {"kernels", "DIR...", "more ops and families, found in any folder below DIR"},
      {"family", "FAMILY...", "only these families"},
      {"where", "EXPR", "only variants for which this holds, such as 'SPLIT_K <= 2'"},
      {"layout", "LAYOUT", "only this layout of the weights"},
      {"cache", "MODE", "cold (the default), warm or flush"},
      {"variant", "VARIANT...", "family:AXIS=1,OTHER=2, or family:PRESET"},
      {"sample", "N", "take N variants in all, chosen to cover every axis value"},
      {"seed", "N", "for every random choice (default: 0)"},
      {"timeout", "SECONDS", "the longest that one launch may take (default: 10, and 600 on the model)"},
      {"m", "SIZES...",
       "with a model: the token counts, such as 1,2,4..256 (for its folder, by default 1,8,16,32..4096)"},
      {"tp", "N", "with a model: the tensor-parallel degree (default: 1)"},
      {"json", "", "print JSON"}};
  std::vector<Option> options;
  options.reserve(names.size() + more.size());
  for (const std::string& name : names)
    options.push_back(common.at(std::ranges::find(common, name, &Option::name) - common.begin()));
  options.insert(options.end(), more.begin(), more.end());
  return options;
}

std::string book_path(const Arguments& arguments) { return arguments.text("db", "tilebook.db"); }

std::string cache_mode(const Arguments& arguments) {
  std::string mode = arguments.text("cache", "cold");
  if (mode != "cold" && mode != "warm" && mode != "flush")
    throw Error("--cache is cold, warm or flush, not " + quote(mode));
  return mode;
}

std::string read_traits(const Arguments& arguments) {
  return format_traits(parse_traits(join(arguments.all("trait"), ",")));
}

std::unique_ptr<Registry> load_registry(const Arguments& arguments) {
  std::vector<std::filesystem::path> folders = {builtin_kernels()};
  for (const std::string& folder : arguments.all("kernels")) folders.emplace_back(folder);
  auto registry = std::make_unique<Registry>(folders, Registry::OnBroken::set_aside);
  // Where the command's own op is broken or missing, that is its one message.
  const std::string op = arguments.text("op");
  const auto blocks = [&](const BrokenManifest& manifest) { return manifest.ops.contains(op); };
  if (op.empty() || (registry->ops().contains(op) && std::ranges::none_of(registry->broken(), blocks))) {
    for (const BrokenManifest& manifest : registry->broken())
      fmt::print(stderr, "warning: a manifest is left out: {}\n", manifest.error);
  }
  if (!arguments.has("trait")) return registry;
  return std::make_unique<Registry>(*registry, registry->op(arguments.required("op")),
                                    read_traits(arguments));
}

Filter read_filter(const Arguments& arguments) {
  Filter filter{
      .layout = arguments.text("layout"), .where = arguments.text("where"), .buildable = toolkit_filter()};
  for (const std::string& names : arguments.all("family")) {
    for (const std::string_view name : split(names, ',')) filter.families.emplace_back(name);
  }
  return filter;
}

Method read_method(const Arguments& arguments) { return read_method(arguments, arguments.text("device")); }

Method read_method(const Arguments& arguments, const std::string& device) {
  constexpr std::int64_t kMostCalls = 1000;
  const std::int64_t calls = arguments.integer("calls", 1, 1);
  if (arguments.has("calls") && cache_mode(arguments) != "flush")
    throw Error("--calls goes with --cache flush");
  if (calls > kMostCalls) throw Error(fmt::format("--calls is at most {}", kMostCalls));
  constexpr double kModelSeconds = 600;
  const double timeout = device.starts_with("model") ? kModelSeconds : Method().timeout;
  return {cache_mode(arguments), static_cast<int>(calls), arguments.positive("timeout", timeout),
          static_cast<std::uint64_t>(arguments.integer("seed", 0, 0)), arguments.text("inputs")};
}

std::string read_strategy(const Arguments& arguments) {
  // A sweep that may be cut short should not spend all its time in one corner of the space.
  const bool limited = arguments.has("budget") || arguments.has("time-limit");
  std::string name = arguments.text("strategy", limited ? "model" : "exhaustive");
  if (name != "model" && name != "random" && name != "exhaustive")
    throw Error("--strategy is model, random or exhaustive, not " + quote(name));
  return name;
}

Shape read_shape(const Arguments& arguments, const Op& op) {
  Shape shape = parse_shape(op.dims.empty() ? arguments.text("shape", "-") : arguments.required("shape"));
  op.check(shape);
  return shape;
}

Target read_target(const Arguments& arguments) {
  return arguments.has("arch") ? target_for_arch(arguments.text("arch"))
                               : Worker(arguments.text("device")).info().target;
}

Variant read_variant(const std::string& name, const Registry& registry, const Op& op, const Target& target,
                     ShapeView shape) {
  Variant variant = registry.variant(name);
  if (variant.family->op != &op)
    throw Error(fmt::format("{} is a family of {}, not of {}", variant.family->name, variant.family->op->name,
                            op.name));
  if (const std::string reason = variant.why_invalid(target, shape); !reason.empty()) {
    throw Error(fmt::format("{} cannot take {}: {}", variant.name(), format_shape(shape), reason));
  }
  return variant;
}

std::vector<Variant> choose_variants(const Arguments& arguments, const Registry& registry, const Op& op,
                                     const Target& target, ShapeView shape) {
  std::vector<Variant> variants;
  for (const std::string& name : arguments.all("variant"))
    variants.push_back(read_variant(name, registry, op, target, shape));
  if (!variants.empty()) return variants;
  const Selection selection(registry, op, target, read_filter(arguments));
  variants = list_variants(selection.chosen(shape), arguments.integer("sample", 0, 1),
                           arguments.integer("seed", 0, 0));
  if (variants.empty()) fmt::print(stderr, "tuner: {}\n", selection.why_none(shape));
  return variants;
}

}  // namespace tilebook
