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

#include "variants/space/space.hpp"

namespace tilebook {
namespace {

constexpr double kFewCombinations = 2e7;
constexpr std::size_t kMemoBytes = 48 << 20;
constexpr double kWorthAMemo = 32;  // combinations below a choice
constexpr int kBlindDraws = 32;
constexpr int kFewestHits = 10;  // of random descents, for an estimate that means anything
constexpr double kMostSorted = 1e6;

// These are amounts of work.
constexpr std::int64_t kQuickCount = 40'000'000;    // for each order of axes, and for an estimate
constexpr std::int64_t kLongWalk = 150'000'000;     // where nothing says that it will end
constexpr std::int64_t kWholeWalk = 1'600'000'000;  // where it will
constexpr std::int64_t kAlwaysAMemo = 100'000;      // a count that took this much is kept, for sampling
constexpr std::int64_t kEachDraw = 100'000;         // what a successful draw earns for later ones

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
      levels[depth].cost = std::max(space.cost(depth), kLeastStep);
      for (const Expr& part : levels[depth].parts) levels[depth].key_cost += std::ssize(part.nodes());
    }
    if (count_within(space, kQuickCount) || last_resort || count_reordered(space)) return;
    const bool few = levels[0].combinations <= kFewCombinations;
    if (count_within(space, few ? kWholeWalk : kQuickCount) || estimate(space)) return;
    if (few || !count_within(space, kLongWalk)) space.refuse_as_sparse();
  }

  bool count_within(const Space& space, std::int64_t work) {
    work_left = work;
    size = count(space, 0);
    return exact = work_left > 0;
  }

  /// Knuth's estimate: the mean, over random descents, of the product of the choices that were open.
  bool estimate(const Space& space) {
    std::mt19937_64 random;
    Point point(space.axes_.size());
    double sum = 0, probes = 0;
    int hits = 0;
    for (work_left = 2 * kQuickCount; work_left > 0; ++probes) {
      const double product = probe(space, random, point);
      sum += product;
      hits += product > 0 ? 1 : 0;
    }
    size = std::max(size, std::round(sum / probes));
    work_left = 2 * kLongWalk;  // for sampling
    return hits >= kFewestHits;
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

  /// A point of `reordered`, in the manifest's order of axes.
  Point restore(const Point& other) const {
    Point point(other.size());
    for (std::size_t i = 0; i < point.size(); ++i) point[order[i]] = other[i];
    return point;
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
    if (work_left <= 0) return 0;
    Level& level = levels[depth];
    const std::int64_t work_before = work_left;
    work_left -= level.cost;
    if (space.broken(depth, slots) != nullptr) return 0;
    if (!level.open) return level.combinations;
    const bool shared = level.combinations >= kWorthAMemo;
    if (shared) work_left -= level.key_cost;
    std::string state = shared ? key(depth, slots) : "";
    if (const auto known = level.counts.find(state); shared && known != level.counts.end())
      return known->second;
    double total = 0;
    for (const std::int64_t value : space.axes_[depth].values) {
      slots[space.family_->first_axis_slot() + depth] = value;
      total += count(space, depth + 1);
    }
    if (shared && work_left > 0 && (memo_bytes < kMemoBytes || work_before - work_left >= kAlwaysAMemo)) {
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
      if (work_left <= 0) return 0;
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
      work_left -= std::ssize(values) * levels[depth + 1].cost;
      product *= total;
    }
    return product;
  }

  struct Level {
    double combinations = 1;
    std::int64_t cost = 0, key_cost = 0;  // the work of testing its rules, and of evaluating its parts
    bool open = false;                    // some requirement is still to be tested below it
    std::vector<Expr> parts;
    std::unordered_map<std::string, double> counts;
  };
  std::vector<Level> levels;  // by the number of axes that have values
  std::vector<std::int64_t> slots;
  std::int64_t work_left = 0;
  std::size_t memo_bytes = 0;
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

std::int64_t Space::step_cost(std::size_t depth) const {
  const Census::Level& level = census().levels[depth];
  return level.cost + (level.counts.empty() ? 0 : level.key_cost);
}

std::int64_t Space::listing_work() const { return census().exact ? 2 * kWholeWalk : 2 * kLongWalk; }

std::optional<std::set<Point>> Space::reordered_points() const {
  const Census& counted = census();
  if (!counted.reordered || counted.size > kMostSorted) return std::nullopt;
  std::set<Point> points;
  counted.reordered->for_each(
      [&](const Point& other) { return points.insert(counted.restore(other)).second; });
  return points;
}

bool Space::known_empty(std::size_t depth, Expr::Slots slots) const {
  if (!census_ || census_->levels[depth].counts.empty()) return false;
  const auto& counts = census_->levels[depth].counts;
  const auto known = counts.find(census_->key(depth, slots));
  return known != counts.end() && known->second == 0;
}

std::optional<Point> Space::sample(std::mt19937_64& random) const {
  Point point(axes_.size());
  std::int64_t test = kLeastStep;
  for (std::size_t depth = 0; depth < rules_.size(); ++depth) test += cost(depth);
  for (int draw = 0; draw < kBlindDraws && draw * test < 10 * kEachDraw; ++draw) {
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
    const std::optional<Point> other = counted.reordered->sample(random);
    return other ? std::optional(counted.restore(*other)) : std::nullopt;
  }
  // With exact counts one descent succeeds. Without them all draws share one allowance, so that asking again
  // and again cannot run away.
  if (counted.exact) counted.work_left = kWholeWalk;
  while (counted.work_left > 0) {
    if (counted.probe(*this, random, point) == 0) continue;
    counted.work_left += kEachDraw;
    return point;
  }
  return std::nullopt;
}

}  // namespace tilebook
