// Picks a variant for a shape that was never tuned. docs/library.md explains the model.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "db/lookup/table_variant.hpp"

namespace tilebook::detail {

struct TunedShape {
  ShapeView shape;
  std::span<const ShortlistRow> rows;  // from the winner down; never empty
};

struct Estimate {
  const ShortlistRow* row;  // the nearest measurement that it rests on
  double time_us;
};

/// Tuned shapes that differ only in the dynamic dimension.
class Series {
 public:
  /// `points` rise in that dimension.
  Series(std::span<const TunedShape> points, std::size_t dynamic);

  std::span<const TunedShape> points() const noexcept { return points_; }

  /// Whether a shape has this series' other dimensions.
  bool holds(ShapeView shape) const noexcept;

  /// How far a shape's dimensions are from those that this series covers, in doublings, summed.
  double distance(ShapeView shape) const noexcept;

  /// Of the variants that take the shape, the one with the least estimate.
  std::optional<Estimate> best(ShapeView shape) const noexcept;

  /// The estimate of every variant that takes the shape.
  std::vector<Estimate> all(ShapeView shape) const;

 private:
  struct Sample {
    std::size_t point;
    const ShortlistRow* row;
  };
  using Curve = std::vector<Sample>;  // of one variant, by point

  double size_at(std::size_t point) const noexcept {
    return static_cast<double>(points_[point].shape[dynamic_]);
  }
  const Sample& nearest(const Curve& curve, double size) const noexcept;
  double scaled(double time_us, double work_ratio) const noexcept;
  double time_at(const Curve& curve, std::size_t point) const noexcept;
  Estimate estimate(const Curve& curve, ShapeView shape) const noexcept;

  std::span<const TunedShape> points_;
  std::size_t dynamic_;
  std::vector<Curve> curves_;
  double fixed_us_;  // the part of every time that does not grow with the work
};

/// The best of the nearest series in which some variant takes the shape.
std::optional<Estimate> best_of_nearest(std::span<const Series> all, ShapeView shape) noexcept;

}  // namespace tilebook::detail
