#include "db/lookup/table_variant.hpp"

#include <algorithm>
#include <cmath>
#include <tilebook/error.hpp>
#include <tuple>

#include "variants/core/text.hpp"

namespace tilebook::detail {
namespace {

using Op = Expr::Op;

// How much of a kernel's time follows its waves, its tiles, and the rows that are really there. A GPU's block
// computes its padding too, and its multiprocessors wait for the last wave; a CPU's loops stop at the edge.
struct Shares {
  double waves, tiles, rows;
};
constexpr Shares kGpuShares{0.7, 0.2, 0.1};
constexpr Shares kCpuShares{0.15, 0.15, 0.7};

// A size at which one tile more or less no longer matters.
constexpr std::int64_t kFar = 1 << 20;

// What a multiprocessor holds. A book does not record it, so these are an H100's.
constexpr double kSharedBytes = 228 * 1024;
constexpr double kThreads = 2048;
constexpr double kRegisters = 65536;  // which threads get in eights

// A persistent kernel's grid is min(tiles, multiprocessors). This gives the tiles.
Expr uncapped(std::span<const Expr::Node> nodes, std::size_t index, std::size_t dynamic) {
  const Expr::Node& node = nodes[index];
  if (node.op == Op::constant) return node.value;
  if (node.op == Op::slot) return Expr::slot(node.value);
  const auto operand = [&](int i) { return uncapped(nodes, node.operands[i], dynamic); };
  const Expr a = operand(0);
  const Expr b = node.op > Op::abs ? operand(1) : Expr();
  if (node.op == Op::min && a.uses(dynamic) != b.uses(dynamic)) return a.uses(dynamic) ? a : b;
  return Expr::apply(node.op, a, b, node.op == Op::select ? operand(2) : Expr());
}

// The kernel that reads the weights, rather than one that prepares its input or sums its output.
const Step* main_step(const Recipe& recipe) {
  const auto reads_weight = [&](const Arg& arg) {
    if (arg.kind >= Arg::Kind::integer) return false;
    const auto index = static_cast<std::size_t>(arg.value.constant().value_or(0));
    return recipe.buffers[arg.kind == Arg::Kind::buffer ? index : recipe.maps[index].buffer].weight;
  };
  const auto step = std::ranges::max_element(recipe.steps, {}, [&](const Step& each) {
    return std::tuple(each.kind == Step::Kind::kernel, std::ranges::any_of(each.args, reads_weight),
                      each.smem.constant().value_or(1), each.args.size());
  });
  return step != recipe.steps.end() && step->kind == Step::Kind::kernel ? &*step : nullptr;
}

std::int64_t cluster_of(const Step& step) {
  std::int64_t cluster = 1;
  for (const Expr& extent : step.cluster)
    cluster *= std::clamp<std::int64_t>(extent.constant().value_or(1), 1, 16);
  return cluster;
}

// The multiprocessors that one wave of a step can fill. A cluster's blocks share a group of them, and
// clusters of more than two leave some of each group over: they may reach only 120 of an H100's 132, and
// those of three fewer still.
std::int64_t reach(const Step& step, std::int64_t units) {
  if (const std::int64_t threads = step.threads.constant().value_or(0); threads > 0)
    units = std::min(units, threads);
  const std::int64_t cluster = cluster_of(step);
  if (cluster > 2) units -= units / (cluster == 3 ? 9 : 11);
  return std::max(units / cluster, std::int64_t{1}) * cluster;
}

bool gives(DType type, const Expr& expr, ShapeView shape) noexcept {
  const auto value = expr.try_evaluate(shape);
  return value && (!is_integer(type) || fits(type, *value));
}

bool can_run(const Step& step, ShapeView shape) noexcept {
  const auto when = step.when.try_evaluate(shape);
  if (when.value_or(0) == 0) return when.has_value();
  const auto scalar_fits = [&](const Arg& arg) {
    return !arg.is_fixed_by_shape() || gives(arg.type, arg.value, shape);
  };
  return std::ranges::all_of(step.grid,
                             [&](const Expr& extent) { return gives(DType::i32, extent, shape); }) &&
         std::ranges::all_of(step.args, scalar_fits) && std::ranges::all_of(step.create, scalar_fits);
}

bool can_hold(const Buffer& buffer, ShapeView shape) noexcept {
  double elements = 1;
  for (const Expr& extent : buffer.shape) {
    const std::int64_t size = extent.try_evaluate(shape).value_or(-1);
    if (size < 0) return false;
    elements *= static_cast<double>(size);
  }
  return elements < 0x1p55;
}

}  // namespace

std::int64_t units_of(std::string_view device) {
  const std::string_view count = device.substr(device.rfind('(') + 1);
  return std::max<std::int64_t>(parse_integer(count.substr(0, count.find(' '))).value_or(1), 1);
}

TableVariant::TableVariant(const ShortlistRow& row, const Section& section, std::size_t index,
                           ShapeView pinned)
    : row_(&row), index_(index), dynamic_(section.dynamic), cpu_(section.backend == "cpu") {
  if (pinned.empty()) guess_rules_.emplace_back(0);
  for (std::size_t dim = 0; dim < pinned.size(); ++dim) {
    if (pinned[dim] != 0) guess_rules_.push_back(Expr::apply(Op::equal, Expr::slot(dim), pinned[dim]));
  }
  if (row.program == nullptr) return;
  recipe_ = Recipe::parse(row.program->recipe);
  if (recipe_.dims != section.dims) throw Error("a launch recipe has other dimensions than its op");
  for (const Buffer& buffer : row.coverage.large ? std::span<const Buffer>() : recipe_.buffers) {
    Expr elements = 1;
    for (const Expr& extent : buffer.shape) elements = Expr::apply(Op::multiply, elements, extent);
    guess_rules_.push_back(Expr::apply(Op::less, elements, std::int64_t{1} << 31));
  }
  const Step* step = main_step(recipe_);
  if (step == nullptr) return;
  Expr tiles = 1;
  for (const Expr& extent : step->grid) {
    tiles = Expr::apply(Op::multiply, tiles, uncapped(extent.nodes(), extent.nodes().size() - 1, dynamic_));
  }
  tiles_ = tiles;
  units_ = static_cast<double>(reach(*step, units_of(section.device)));
  if (!cpu_ && !recipe_.dims.empty()) measure_tiles(*step);
}

// A tile's extent along a dimension is the size that each further tile adds, far from where one tile matters.
void TableVariant::measure_tiles(const Step& step) {
  Shape least(recipe_.dims.size(), kFar);
  const auto tiles_with = [&](std::size_t dim, std::int64_t size) {
    Shape shape = least;
    shape[dim] = size;
    return static_cast<double>(tiles_->try_evaluate(shape).value_or(0));
  };
  Demand demand{.tile_height = 1, .tile_width = 1, .threads = 1};
  for (std::size_t dim = 0; dim < least.size(); ++dim) {
    tiled_[dim] = tiles_with(dim, kFar) > tiles_with(dim, kFar / 2);
    if (!tiled_[dim]) continue;
    (dim == dynamic_ ? demand.tile_height : demand.tile_width) *=
        kFar * tiles_with(dim, 1) / tiles_with(dim, kFar);
    least[dim] = 1;
  }
  demand.tile_volume = demand.tile_height * demand.tile_width / tiles_with(0, least[0]);
  for (const Expr& extent : step.block) demand.threads *= static_cast<double>(extent.constant().value_or(1));
  demand.cluster = static_cast<double>(cluster_of(step));
  const auto shared_bytes = static_cast<double>(step.smem.constant().value_or(0));
  const double registers = 8 * std::max(std::ceil(static_cast<double>(row_->registers) / 8), 1.0);
  const double threads = std::min(kThreads, kRegisters / registers);
  demand.resident =
      std::max(std::floor(std::min(kSharedBytes / (shared_bytes + 1024), threads / demand.threads)), 1.0);
  if (std::isnormal(demand.tile_volume)) of_a_tile_ = demand;
}

std::optional<Demand> TableVariant::demand_of_tiles(ShapeView shape) const noexcept {
  if (!of_a_tile_ || !tiles_) return std::nullopt;
  Demand demand = *of_a_tile_;
  demand.waves = static_cast<double>(tiles_->try_evaluate(shape).value_or(0)) / units_;
  if (demand.waves <= 0) return std::nullopt;
  for (std::size_t dim = 0; dim < shape.size(); ++dim)
    demand.tile_volume *= tiled_[dim] ? 1 : static_cast<double>(shape[dim]);
  return demand;
}

Demand TableVariant::with_bytes(Demand demand, ShapeView shape) const noexcept {
  const double passes =
      tiled_[dynamic_]
          ? std::ceil(static_cast<double>(shape[dynamic_]) / std::max(std::round(demand.tile_height), 1.0))
          : 1;
  for (const Buffer& buffer : recipe_.buffers) {
    double bytes = dtype_bits(buffer.dtype) / 8.0;
    for (const Expr& extent : buffer.shape)
      bytes *= static_cast<double>(extent.try_evaluate(shape).value_or(0));
    (buffer.use == Buffer::Use::workspace ? demand.workspace_bytes : demand.bytes) += bytes;
    if (buffer.weight) demand.weight_reads += passes * bytes;
  }
  return demand;
}

bool TableVariant::takes(ShapeView shape) const noexcept {
  return recipe_.allows(shape) &&
         std::ranges::all_of(guess_rules_,
                             [&](const Expr& rule) { return rule.try_evaluate(shape).value_or(0) != 0; }) &&
         std::ranges::all_of(recipe_.buffers,
                             [&](const Buffer& buffer) { return can_hold(buffer, shape); }) &&
         std::ranges::all_of(recipe_.steps, [&](const Step& step) { return can_run(step, shape); });
}

double TableVariant::work(ShapeView shape) const noexcept {
  double volume = 1;
  for (const std::int64_t size : shape) volume *= static_cast<double>(size);
  if (!tiles_) return volume;
  const auto tiles = static_cast<double>(tiles_->try_evaluate(shape).value_or(0));

  // What the grid would be with no padding: its slope, taken where one tile no longer matters.
  double unpadded = tiles;
  if (tiles_->uses(dynamic_)) {
    std::array<std::int64_t, kMaxDims> far{};
    std::ranges::copy(shape, far.begin());
    far[dynamic_] = kFar;
    unpadded = static_cast<double>(tiles_->try_evaluate(far).value_or(0)) / kFar *
               static_cast<double>(shape[dynamic_]);
  }
  if (tiles <= 0 || unpadded <= 0) return volume;
  const Shares& share = cpu_ ? kCpuShares : kGpuShares;
  const double slots = std::ceil(tiles / units_) * units_;
  return volume * (share.rows + (share.waves * slots + share.tiles * tiles) / unpadded);
}

}  // namespace tilebook::detail
