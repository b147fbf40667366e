#include "runner/compile/triton_launches.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

using nlohmann::json;

constexpr std::int64_t kTensorMemoryColumns = 512;

Expr times(const Expr& a, const Expr& b) { return Expr::apply(Expr::Op::multiply, a, b); }

std::vector<Expr> constants(const json& list) {
  const auto numbers = list.get<std::vector<std::int64_t>>();
  return {numbers.begin(), numbers.end()};
}

std::int64_t tensor_index(const Recipe& recipe, const json& name) {
  const auto found = std::ranges::find(recipe.buffers, name.get<std::string>(), &Buffer::name);
  if (found == recipe.buffers.end()) throw Error("there is no tensor " + quote(name.get<std::string>()));
  return found - recipe.buffers.begin();
}

Arg add_map(const json& map, Recipe& recipe) {
  recipe.maps.push_back({static_cast<std::size_t>(tensor_index(recipe, map.at("tensor"))),
                         parse_dtype(map.at("dtype").get<std::string>()).value_or(DType::u8),
                         constants(map.at("shape")), constants(map.at("strides")), constants(map.at("box")),
                         map.at("swizzle").get<std::int64_t>(), map.at("l2_promotion").get<std::int64_t>(),
                         map.at("offset")});
  return {.kind = Arg::Kind::tensor_map, .value = std::ssize(recipe.maps) - 1};
}

// Kernels that make tensor descriptors keep them there.
Arg add_scratch(std::int64_t bytes_of_a_block, const Step& step, Recipe& recipe) {
  const Expr bytes = times(times(step.grid[0], step.grid[1]), times(step.grid[2], bytes_of_a_block));
  recipe.buffers.push_back({fmt::format("triton_scratch_{}", recipe.buffers.size()),
                            DType::u8,
                            {Expr::apply(Expr::Op::select, step.when, bytes, 0)},
                            Buffer::Use::workspace});
  return {.kind = Arg::Kind::buffer, .value = std::ssize(recipe.buffers) - 1};
}

Arg read_arg(const json& item, const Step& step, Recipe& recipe) {
  if (item.contains("arg")) return step.args.at(item["arg"].get<std::size_t>());
  if (item.contains("map")) return add_map(item["map"], recipe);
  if (item.contains("scratch")) return add_scratch(item["scratch"], step, recipe);
  if (item.contains("tensor"))
    return {.kind = Arg::Kind::buffer,
            .value = tensor_index(recipe, item["tensor"]),
            .offset = item.at("offset")};
  return {Arg::Kind::integer, DType::i64, item.at("bits").get<std::int64_t>()};
}

void add_launch(const json& launch, Step step, Recipe& recipe) {
  for (const json& name : launch.value("clear", json::array())) {
    recipe.steps.push_back({.kind = Step::Kind::clear,
                            .args = {{.kind = Arg::Kind::buffer, .value = tensor_index(recipe, name)}}});
  }
  for (const json& rule : launch.value("require", json::array()))
    recipe.require.push_back(Expr::parse(rule.get<std::string>(), Expr::scope_of(recipe.dims)));
  for (std::size_t i = 0; launch.contains("grid") && i < step.grid.size(); ++i)
    step.grid[i] = launch["grid"].at(i).get<std::int64_t>();
  step.symbol = launch.at("symbol");
  step.block[0] = launch.at("threads").get<std::int64_t>();
  step.cluster[0] = launch.at("ctas").get<std::int64_t>();
  step.grid[0] = times(step.grid[0], step.cluster[0]);
  step.smem = launch.at("shared").get<std::int64_t>();
  std::vector<Arg> args;
  for (const json& item : launch.at("args")) args.push_back(read_arg(item, step, recipe));
  step.args = std::move(args);
  recipe.steps.push_back(std::move(step));
}

std::string why_too_large(const json& launch, const Target& target) {
  for (const auto& [key, most, what] :
       {std::tuple("shared", target[Limit::smem], "bytes of shared memory"),
        std::tuple("threads", target[Limit::max_block], "threads in a block"),
        std::tuple("ctas", target[Limit::max_cluster], "blocks in a cluster"),
        std::tuple("tensor_memory", kTensorMemoryColumns, "columns of tensor memory")}) {
    if (const std::int64_t needed = launch.at(key); needed > most)
      return fmt::format("it needs {} {}, and {} has {}", needed, what, target.arch, most);
  }
  return "";
}

}  // namespace

void apply_launches(const std::string& launches, const Target& target, Built& built) try {
  const json all = json::parse(launches);
  Recipe& recipe = built.image.recipe;
  std::size_t next = 0;
  for (Step& step : std::exchange(recipe.steps, {})) {
    if (step.kind != Step::Kind::kernel) {
      recipe.steps.push_back(std::move(step));
      continue;
    }
    const json& launch = all.at(next++);
    if (built.fits) built.error = why_too_large(launch, target);
    built.fits = built.error.empty();
    add_launch(launch, std::move(step), recipe);
  }
  const auto require_at_most = [](std::size_t count, std::size_t most, const char* what) {
    if (count > most) throw Error(fmt::format("it has {} {}, and the limit is {}", count, what, most));
  };
  require_at_most(recipe.steps.size(), kMaxSteps, "steps");
  require_at_most(recipe.buffers.size(), kMaxBuffers, "tensors and workspaces");
  require_at_most(recipe.maps.size(), kMaxTensorMaps, "tensor descriptors");
  for (const Step& step : recipe.steps) require_at_most(step.args.size(), kMaxArgs, "arguments");
} catch (const std::exception& error) {
  built.error = std::string("error: ") + error.what();
  built.fits = true;
}

}  // namespace tilebook
