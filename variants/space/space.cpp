#include "variants/space/space.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {

namespace {
constexpr std::int64_t kExplainingWork = 250'000'000;  // past this, `exclusions` gives what it has
}  // namespace

struct Space::Walk {
  explicit Walk(const Space& space)
      : point(space.axes_.size()), slots(space.family_->first_axis_slot() + space.axes_.size()) {}

  Point point;
  std::vector<std::int64_t> slots;
  std::function<bool(const Point&)> visit = [](const Point&) { return true; };
  std::function<void(const Rule&, std::size_t depth)> pruned;
  std::int64_t work_left = 0;
};

Space::Space(const Family& family, const Target& target, ShapeView shape, const Expr& where)
    : family_(&family), rules_(family.axes.size() + 1) {
  for (const auto& axis : family.axes)
    axes_.push_back({axis.name, axis.values, axis.kind < tilebook::Axis::Kind::word});
  const std::vector<std::int64_t> known = Variant{&family, {}}.slots(target, shape);
  const auto add = [&](const Expr& rule, const std::string& place) {
    const Expr condition = rule.bind(0, known);
    std::size_t depth = axes_.size();
    while (depth > 0 && !condition.uses(known.size() + depth - 1)) --depth;
    if (condition.constant().value_or(0) == 0) rules_[depth].push_back({condition, place});
  };
  for (std::size_t i = 0; i < family.recipe.require.size(); ++i)
    add(family.recipe.require[i], family.require_places[i]);
  add(where, "--where");
  for (const auto& [name, point] : family.presets) {
    if (broken(point) == nullptr) extras_.insert(point);
  }
  for (const auto& [rule, place] : family.offer) add(rule, place);
  std::erase_if(extras_, [&](const Point& point) { return broken(point) == nullptr; });
}

const Space::Rule* Space::broken(std::size_t depth, Expr::Slots slots) const {
  for (const Rule& rule : rules_[depth]) {
    try {
      if (rule.condition.evaluate(slots) == 0) return &rule;
    } catch (const Error& error) {
      throw Error(fmt::format("{}: require: {}", rule.place, error.what()));
    }
  }
  return nullptr;
}

const Space::Rule* Space::broken(const Point& point) const {
  std::vector<std::int64_t> slots(family_->first_axis_slot());
  for (std::size_t i = 0; i < axes_.size(); ++i) slots.push_back(axes_[i].values[point[i]]);
  for (std::size_t depth = 0; depth < rules_.size(); ++depth) {
    if (const Rule* rule = broken(depth, slots)) return rule;
  }
  return nullptr;
}

bool Space::descend(Walk& walk, std::size_t depth) const {
  walk.work_left -= step_cost(depth);
  if (walk.work_left < 0) return false;
  if (const Rule* rule = broken(depth, walk.slots)) {
    if (walk.pruned) walk.pruned(*rule, depth);
    return true;
  }
  if (!walk.pruned && known_empty(depth, walk.slots)) return true;
  if (depth == axes_.size()) return walk.visit(walk.point);
  for (std::uint32_t i = 0; i < axes_[depth].values.size(); ++i) {
    walk.point[depth] = i;
    walk.slots[family_->first_axis_slot() + depth] = axes_[depth].values[i];
    if (!descend(walk, depth + 1)) return false;
  }
  return true;
}

std::int64_t Space::cost(std::size_t depth) const {
  std::int64_t nodes = 0;
  for (const Rule& rule : rules_[depth]) nodes += std::ssize(rule.condition.nodes());
  return nodes;
}

void Space::refuse_as_sparse() const {
  throw Error(
      fmt::format("the valid variants of {} are too rare to find among its {:.3g} combinations; give it "
                  "fewer values, or requirements that each name fewer axes",
                  family_->name, combinations(0)));
}

double Space::combinations(std::size_t depth) const {
  double count = 1;
  for (; depth < axes_.size(); ++depth) count *= static_cast<double>(axes_[depth].values.size());
  return count;
}

bool Space::contains(const Point& point) const { return broken(point) == nullptr || extras_.contains(point); }

void Space::for_each(const std::function<bool(const Point&)>& visit) const {
  if (!std::ranges::all_of(extras_, visit)) return;
  if (const auto points = reordered_points()) {
    std::ranges::find_if_not(*points, visit);
    return;
  }
  Walk walk(*this);
  walk.visit = visit;
  walk.work_left = listing_work();
  descend(walk, 0);
  if (walk.work_left < 0) refuse_as_sparse();
}

std::optional<Point> Space::first() const {
  std::optional<Point> found;
  for_each([&](const Point& point) {
    found = point;
    return false;
  });
  return found;
}

std::string Space::exclusions() const {
  std::map<const Rule*, double> excluded;
  Walk walk(*this);
  walk.work_left = kExplainingWork;
  walk.pruned = [&](const Rule& rule, std::size_t depth) { excluded[&rule] += combinations(depth); };
  descend(walk, 0);
  std::vector<std::string> reasons;
  for (const std::vector<Rule>& rules : rules_) {
    for (const Rule& rule : rules) {
      if (!excluded.contains(&rule)) continue;
      reasons.push_back(
          fmt::format("{} ({}) excludes {:.0f}", rule.condition.text(), rule.place, excluded[&rule]));
    }
  }
  return join(reasons, "; ");
}

}  // namespace tilebook
