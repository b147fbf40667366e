// Counts and samples a space without listing it.
//
// What can follow a choice of the first axes depends only on the parts of the open requirements that those
// axes settle: in `A * B * C <= 1024`, on `A * B` alone. Choices that agree in those parts share one count,
// so most spaces are counted exactly in a few thousand steps, however large they are.
#include <cmath>
#include <unordered_map>

#include "variants/space.hpp"

namespace tilebook {
namespace {

constexpr double kAlwaysExact = 2e7;               // raw combinations
constexpr std::size_t kCountingSteps = 1'500'000;  // in a larger space; past these, the count is an estimate
constexpr std::size_t kMemoBytes = 48 << 20;
constexpr double kWorthAMemo = 32;  // combinations below a choice
constexpr int kBlindDraws = 32;
constexpr std::size_t kProbingSteps = 1'000'000;

}  // namespace

struct Space::Census {
  explicit Census(const Space& space)
      : levels(space.rules_.size()), slots(space.family_->first_axis_slot() + space.axes_.size()) {
    for (std::size_t depth = 0; depth < levels.size(); ++depth) {
      levels[depth].combinations = space.combinations(depth);
      for (std::size_t later = depth + 1; later < levels.size(); ++later) {
        for (const Rule& rule : space.rules_[later]) {
          levels[depth].open = true;
          for (Expr& part : rule.condition.parts_below(space.family_->first_axis_slot() + depth))
            levels[depth].parts.push_back(std::move(part));
        }
      }
    }
    steps_left = levels[0].combinations <= kAlwaysExact ? SIZE_MAX : kCountingSteps;
    size = count(space, 0);
    exact = steps_left > 0;
    if (exact) return;

    // Knuth's estimate: the mean, over random descents, of the product of the choices that were open.
    std::mt19937_64 random;
    Point point(space.axes_.size());
    double sum = 0, probes = 0;
    for (steps_left = kProbingSteps; steps_left > 0; ++probes) sum += probe(space, random, point);
    size = std::max(size, std::round(sum / probes));
  }

  std::string key(std::size_t depth, Expr::Slots values) const {
    std::string bytes;
    for (const Expr& part : levels[depth].parts) {
      const std::optional<std::int64_t> value = part.try_evaluate(values);
      bytes += value ? 'v' : 'f';
      if (value) bytes.append(reinterpret_cast<const char*>(&*value), sizeof *value);
    }
    return bytes;
  }

  /// The valid points that begin with the `depth` values in `slots`.
  double count(const Space& space, std::size_t depth) {
    if (steps_left == 0) return 0;
    --steps_left;
    if (space.broken(depth, slots) != nullptr) return 0;
    Level& level = levels[depth];
    if (!level.open) return level.combinations;
    const bool shared = level.combinations >= kWorthAMemo;
    std::string state = shared ? key(depth, slots) : "";
    if (const auto known = level.counts.find(state); shared && known != level.counts.end())
      return known->second;
    double total = 0;
    for (const std::int64_t value : space.axes_[depth].values) {
      slots[space.family_->first_axis_slot() + depth] = value;
      total += count(space, depth + 1);
    }
    if (shared && steps_left > 0 && memo_bytes < kMemoBytes) {
      memo_bytes += 2 * state.size() + 80;
      level.counts.emplace(std::move(state), total);
    }
    return total;
  }

  /// Picks one axis after another: evenly over the valid points if they are counted, else over the values
  /// that break no rule yet. Gives the product of the weights that it chose from, which is 0 at a dead end.
  double probe(const Space& space, std::mt19937_64& random, Point& point) {
    double product = 1;
    for (std::size_t depth = 0; depth < point.size() && product > 0; ++depth) {
      const std::vector<std::int64_t>& values = space.axes_[depth].values;
      const std::size_t slot = space.family_->first_axis_slot() + depth;
      double total = 0;
      for (std::uint32_t i = 0; i < values.size(); ++i) {
        slots[slot] = values[i];
        const double weight = exact ? count(space, depth + 1) : space.broken(depth + 1, slots) == nullptr;
        total += weight;
        if (weight > 0 && static_cast<double>(random() >> 11) * 0x1p-53 * total <= weight) point[depth] = i;
      }
      slots[slot] = values[point[depth]];
      steps_left -= std::min(steps_left, values.size());
      product *= total;
    }
    return product;
  }

  struct Level {
    double combinations = 1;
    bool open = false;  // some requirement is still to be tested below it
    std::vector<Expr> parts;
    std::unordered_map<std::string, double> counts;
  };
  std::vector<Level> levels;  // by the number of axes that have values
  std::vector<std::int64_t> slots;
  std::size_t steps_left = 0, memo_bytes = 0;
  double size = 0;
  bool exact = false;
};

Space::Census& Space::census() const {
  if (!census_) census_ = std::make_shared<Census>(*this);
  return *census_;
}

double Space::size() const { return census().size; }

bool Space::size_is_exact() const { return census().exact; }

bool Space::known_empty(std::size_t depth, Expr::Slots slots) const {
  if (!census_ || census_->levels[depth].counts.empty()) return false;
  const auto& counts = census_->levels[depth].counts;
  const auto known = counts.find(census_->key(depth, slots));
  return known != counts.end() && known->second == 0;
}

std::optional<Point> Space::sample(std::mt19937_64& random) const {
  Point point(axes_.size());
  for (int draw = 0; draw < kBlindDraws; ++draw) {
    for (std::size_t i = 0; i < point.size(); ++i) point[i] = random() % axes_[i].values.size();
    if (contains(point)) return point;
  }
  Census& counted = census();
  if (counted.size == 0) return std::nullopt;
  for (counted.steps_left = counted.exact ? SIZE_MAX : 10 * kProbingSteps; counted.steps_left > 0;) {
    if (counted.probe(*this, random, point) > 0) return point;
  }
  return std::nullopt;
}

}  // namespace tilebook
