#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "variants/manifest/family.hpp"
#include "variants/space/search_space.hpp"

namespace tilebook {

/// The variants of one family that are valid for a shape on a target. A requirement is tested as soon as its
/// last axis has a value, so whole branches are never visited. Counting, listing and sampling are limited by
/// their work, and the first two throw an Error where the valid variants are too rare to be found within it.
class Space final : public SearchSpace {
 public:
  /// `where` is a further requirement, over the family's slots.
  Space(const Family& family, const Target& target, ShapeView shape, const Expr& where = 1);

  const Family& family() const { return *family_; }

  const std::vector<Axis>& axes() const override { return axes_; }
  bool contains(const Point& point) const override;
  double size() const override;
  std::optional<Point> sample(std::mt19937_64& random) const override;
  void for_each(const std::function<bool(const Point&)>& visit) const override;

  std::optional<Point> first() const;
  bool size_is_exact() const;

  /// The requirements that exclude points, each with its place and their number.
  std::string exclusions() const;

 private:
  struct Rule {
    Expr condition;  // over the axes alone
    std::string place;
  };
  struct Walk;
  struct Census;

  /// Work is counted in evaluated nodes of expressions, and no step counts as fewer than this.
  static constexpr std::int64_t kLeastStep = 64;

  Census& census() const;
  /// The work of testing the rules of one depth.
  std::int64_t cost(std::size_t depth) const;
  [[noreturn]] void refuse_as_sparse() const;

  /// What the census lends to a listing: the work of a step and of the whole, the branches that it can skip,
  /// and all the points, in order, if it found a better order of axes.
  std::int64_t step_cost(std::size_t depth) const;
  std::int64_t listing_work() const;
  std::optional<std::set<Point>> reordered_points() const;
  bool known_empty(std::size_t depth, Expr::Slots slots) const;
  const Rule* broken(std::size_t depth, Expr::Slots slots) const;
  const Rule* broken(const Point& point) const;
  bool descend(Walk& walk, std::size_t depth) const;
  double combinations(std::size_t depth) const;

  const Family* family_;
  std::vector<Axis> axes_;
  std::vector<std::vector<Rule>> rules_;    // by the number of axes that must have values
  std::set<Point> extras_;                  // valid presets that an `offer` would leave out
  mutable std::shared_ptr<Census> census_;  // made on first use, so a space and its copies are for one thread
};

}  // namespace tilebook
