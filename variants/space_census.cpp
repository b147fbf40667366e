// Counts and samples a space without listing it.
//
// What can follow a choice of the first axes depends only on the parts of the open requirements that those
// axes settle: in `A * B * C <= 1024`, on `A * B` alone. Choices that agree in those parts share one count,
// so most spaces are counted exactly in a few thousand steps, however large they are. If the manifest's order
// of axes shares too little, the order in which the requirements mention them is tried.
#include <algorithm>
#include <cmath>
#include <tilebook/error.hpp>
#include <unordered_map>

#include "variants/space.hpp"

namespace tilebook {
namespace {

constexpr double kAlwaysExact = 2e7;             // raw combinations
constexpr std::size_t kCountingSteps = 400'000;  // for each order of axes
constexpr std::size_t kMemoBytes = 48 << 20;
constexpr double kWorthAMemo = 32;  // combinations below a choice
constexpr int kBlindDraws = 32;
constexpr std::size_t kProbingSteps = 1'000'000;

}  // namespace

struct Space::Census {
  Census(const Space& space, bool last_resort)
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
    if (count_within(space, kCountingSteps) || last_resort || count_reordered(space)) return;
    if (count_within(space, levels[0].combinations <= kAlwaysExact ? SIZE_MAX : kCountingSteps)) return;

    // Knuth's estimate: the mean, over random descents, of the product of the choices that were open.
    std::mt19937_64 random;
    Point point(space.axes_.size());
    double sum = 0, probes = 0;
    for (steps_left = kProbingSteps; steps_left > 0; ++probes) sum += probe(space, random, point);
    size = std::max(size, std::round(sum / probes));
  }

  bool count_within(const Space& space, std::size_t steps) {
    steps_left = steps;
    size = count(space, 0);
    return exact = steps_left > 0;
  }

  bool count_reordered(const Space& space) try {
    const std::size_t first = space.family_->first_axis_slot();
    const auto mention = [&](std::size_t axis) {
      if (std::ranges::count(order, axis) == 0) order.push_back(axis);
    };
    std::vector<Rule> rules;
    for (const std::vector<Rule>& some : space.rules_) rules.insert(rules.end(), some.begin(), some.end());
    for (const Rule& rule : rules) {
      for (const Expr::Node& node : rule.condition.nodes()) {
        if (node.op == Expr::Op::slot) mention(node.value - first);
      }
    }
    for (std::size_t axis = 0; axis < space.axes_.size(); ++axis) mention(axis);

    Space other = space;
    other.extras_.clear();
    std::vector<std::string> names(first), new_names(first);
    for (std::size_t i = 0; i < order.size(); ++i) {
      other.axes_[i] = space.axes_[order[i]];
      names.push_back(space.axes_[i].name);
      new_names.push_back(other.axes_[i].name);
    }
    other.rules_.assign(levels.size(), {});
    for (const Rule& rule : rules) {
      const Expr moved = Expr::parse(rule.condition.format(names), Expr::scope_of(new_names));
      std::size_t depth = order.size();
      while (depth > 0 && !moved.uses(first + depth - 1)) --depth;
      other.rules_[depth].push_back({moved, rule.place});
    }
    other.census_ = std::make_shared<Census>(other, true);
    if (!other.census_->exact) return false;
    size = other.census_->size;
    reordered = std::move(other);
    return true;
  } catch (const Error&) {
    return false;  // one requirement may guard another's division only in the manifest's order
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
  std::vector<std::size_t> order;  // of the axes in `reordered`
  std::optional<Space> reordered;  // if that could be counted and this could not
};

Space::Census& Space::census() const {
  if (!census_) census_ = std::make_shared<Census>(*this, false);
  return *census_;
}

double Space::size() const { return census().size + static_cast<double>(extras_.size()); }

bool Space::size_is_exact() const { return census().exact || census().reordered; }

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
  if (!extras_.empty()) {
    const double place = static_cast<double>(random() >> 11) * 0x1p-53 * size();
    if (place < static_cast<double>(extras_.size()))
      return *std::next(extras_.begin(), static_cast<int>(place));
  }
  if (counted.size == 0) return std::nullopt;
  if (counted.reordered) {
    const Point other = *counted.reordered->sample(random);
    for (std::size_t i = 0; i < point.size(); ++i) point[counted.order[i]] = other[i];
    return point;
  }
  for (counted.steps_left = counted.exact ? SIZE_MAX : 10 * kProbingSteps; counted.steps_left > 0;) {
    if (counted.probe(*this, random, point) > 0) return point;
  }
  return std::nullopt;
}

}  // namespace tilebook
