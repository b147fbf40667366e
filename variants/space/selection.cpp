#include "variants/space/selection.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr double kLargestSweep = 1e6;

// `--where` may name an axis that only some families have: the others do not match.
std::optional<Expr> read_where(const std::string& text, const Family& family,
                               const std::vector<const Family*>& all) {
  bool applies = true;
  Expr where = Expr::parse(text, [&](std::string_view name) -> std::optional<Expr> {
    if (auto meaning = family.lookup(name)) return meaning;
    if (name == "family") return word_value(family.name);
    for (const Family* other : all) {
      if (name == "'" + other->name + "'") return word_value(other->name);
      if (auto meaning = other->lookup(name)) {
        applies = applies && name.starts_with('\'');
        return meaning;
      }
    }
    return std::nullopt;
  });
  return applies ? std::optional(where) : std::nullopt;
}

double total_size(const std::vector<Space>& spaces) {
  double total = 0;
  for (const Space& space : spaces) total += space.size();
  return total;
}

// Draws from one space, without repeats.
class Sampler {
 public:
  Sampler(const Space& space, std::size_t count, std::mt19937_64& random) : family_(&space.family()) {
    const std::size_t wanted = std::max<std::size_t>(4 * count, 2000);
    std::set<Point> points;
    if (space.size() <= 4.0 * static_cast<double>(wanted)) {
      space.for_each([&](const Point& point) { return points.insert(point).second; });
    } else {
      // An estimated size may be far too high, and then the draws only repeat themselves.
      for (std::size_t draws = 0; points.size() < wanted && draws < 4 * wanted; ++draws) {
        const auto point = space.sample(random);
        if (!point) break;
        points.insert(*point);
      }
      if (points.size() < count) {
        throw Error(fmt::format("the valid variants of {} are too rare to find more than {}; ask for fewer",
                                family_->name, points.size()));
      }
    }
    pool_.assign(points.begin(), points.end());
    std::ranges::shuffle(pool_, random);
  }

  bool empty() const { return pool_.empty(); }

  Variant next() {
    if (!covered_) {
      const auto best =
          std::ranges::max_element(pool_, {}, [&](const Point& point) { return novelty(point); });
      covered_ = novelty(*best) == 0;
      std::swap(*best, pool_.back());
    }
    Variant variant{family_, pool_.back()};
    pool_.pop_back();
    for (std::size_t i = 0; i < variant.point.size(); ++i) seen_.emplace(i, variant.point[i]);
    return variant;
  }

 private:
  int novelty(const Point& point) const {
    int fresh = 0;
    for (std::size_t i = 0; i < point.size(); ++i) fresh += seen_.contains({i, point[i]}) ? 0 : 1;
    return fresh;
  }

  const Family* family_;
  std::vector<Point> pool_;
  std::set<std::pair<std::size_t, std::uint32_t>> seen_;
  bool covered_ = false;
};

}  // namespace

Selection::Selection(const Registry& registry, const Op& op, Target target, const Filter& filter)
    : op_(&op), target_(std::move(target)) {
  for (const std::string& name : filter.families) {
    const Family& family = registry.family(name);
    if (family.op != &op)
      throw Error(fmt::format("{} is a family of {}, not of {}", name, family.op->name, op.name));
    if (!family.runs_on(target_)) {
      throw Error(fmt::format("{} is for {}, and does not run on {}", name,
                              family.arch.empty() ? family.backend : join(family.arch, ", "), target_.arch));
    }
  }
  if (!filter.layout.empty() && !op.layouts.contains(filter.layout)) {
    throw Error(fmt::format("{} has no layout {}; there are {}", op.name, quote(filter.layout),
                            join(std::views::keys(op.layouts), ", ")));
  }
  const std::vector<const Family*> all = registry.families(op);
  for (const Family* family : all) {
    if (!family->runs_on(target_)) continue;
    const bool named = filter.families.empty() ? family->role == Role::candidate &&
                                                     family->by_default.evaluate(target_.limits) != 0
                                               : std::ranges::count(filter.families, family->name) != 0;
    std::optional<Expr> where;
    if (named && (filter.layout.empty() || filter.layout == family->layout->name))
      where = filter.where.empty() ? Expr(1) : read_where(filter.where, *family, all);
    // A candidate that was not asked for needs no word on its toolkit.
    const bool used = where || family->role != Role::candidate;
    if (used && filter.buildable && !filter.buildable(*family, target_)) continue;
    runnable_.push_back(family);
    if (where) chosen_.emplace_back(family, *where);
  }
}

std::vector<Space> Selection::chosen(ShapeView shape) const {
  std::vector<Space> spaces;
  spaces.reserve(chosen_.size());
  for (const auto& [family, where] : chosen_) spaces.emplace_back(*family, target_, shape, where);
  return spaces;
}

std::vector<Space> Selection::in_role(Role role, ShapeView shape) const {
  std::vector<Space> spaces;
  for (const Family* family : runnable_) {
    if (family->role == role) spaces.emplace_back(*family, target_, shape);
  }
  return spaces;
}

std::string Selection::why_none(ShapeView shape) const {
  std::vector<std::string> reasons;
  for (const Space& space : chosen(shape)) reasons.push_back(space.family().name + ": " + space.exclusions());
  if (reasons.empty())
    reasons.push_back(
        fmt::format("no candidate family for {} ({}) is selected", target_.backend, target_.arch));
  return fmt::format("no variant of {} fits {}: {}", op_->name, format_shape(shape), join(reasons, "; "));
}

std::vector<Variant> list_variants(const std::vector<Space>& spaces, std::size_t count, std::uint64_t seed) {
  std::vector<Variant> variants;
  if (count == 0) {
    refuse_if_huge(spaces, "take some with --sample N");
    for (const Space& space : spaces) {
      space.for_each([&](const Point& point) {
        variants.push_back({&space.family(), point});
        return true;
      });
    }
    return variants;
  }
  std::mt19937_64 random(seed);
  std::vector<Sampler> samplers;
  samplers.reserve(spaces.size());
  for (const Space& space : spaces)
    samplers.emplace_back(space, std::min<std::size_t>(count, kLargestSweep), random);
  for (std::size_t turn = 0; variants.size() < count; ++turn) {
    std::erase_if(samplers, [](const Sampler& sampler) { return sampler.empty(); });
    if (samplers.empty()) break;
    variants.push_back(samplers[turn % samplers.size()].next());
  }
  return variants;
}

void refuse_if_huge(const std::vector<Space>& spaces, std::string_view advice) {
  if (const double total = total_size(spaces); total > kLargestSweep) {
    const char* about = std::ranges::all_of(spaces, &Space::size_is_exact) ? "" : "about ";
    throw Error(fmt::format("the space has {}{:.0f} variants, more than the limit of {:.0f}; {}", about,
                            total, kLargestSweep, advice));
  }
}

}  // namespace tilebook
