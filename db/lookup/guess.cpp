#include "db/lookup/guess.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

namespace tilebook::detail {
namespace {

// A variant that missed a shape's short list is taken to be at least this much slower than the list's middle.
constexpr double kUnlisted = 1.05;

// An estimate is raised by this much for each doubling between the shape and the variant's nearest timing.
constexpr double kDoubt = 0.02;

double doublings(double a, double b) noexcept { return std::abs(std::log2(a / b)); }

}  // namespace

Series::Series(std::span<const TunedShape> points, std::size_t dynamic)
    : points_(points), dynamic_(dynamic), fixed_us_(std::numeric_limits<double>::max()) {
  std::map<const TableVariant*, std::size_t> places;
  for (std::size_t point = 0; point < points.size(); ++point) {
    for (const ShortlistRow& row : points[point].rows) {
      const auto [place, added] = places.try_emplace(row.variant, curves_.size());
      if (added) curves_.emplace_back();
      curves_[place->second].push_back({point, &row});
      fixed_us_ = std::min(fixed_us_, row.time_us / 2);
    }
  }
}

bool Series::holds(ShapeView shape) const noexcept {
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (dim != dynamic_ && points_.front().shape[dim] != shape[dim]) return false;
  }
  return true;
}

double Series::distance(ShapeView shape) const noexcept {
  const auto size = static_cast<double>(shape[dynamic_]);
  double sum = doublings(size, std::clamp(size, size_at(0), size_at(points_.size() - 1)));
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    const std::int64_t own = points_.front().shape[dim];
    if (dim != dynamic_ && own != shape[dim])
      sum += doublings(static_cast<double>(own), static_cast<double>(shape[dim]));
  }
  return sum;
}

const Series::Sample& Series::nearest(const Curve& curve, double size) const noexcept {
  const auto above =
      std::ranges::lower_bound(curve, size, {}, [&](const Sample& sample) { return size_at(sample.point); });
  if (above == curve.begin()) return *above;
  const Sample& below = *(above - 1);
  return above == curve.end() || size * size < size_at(below.point) * size_at(above->point) ? below : *above;
}

double Series::scaled(double time_us, double work_ratio) const noexcept {
  return fixed_us_ + ((time_us - fixed_us_) * work_ratio);
}

double Series::time_at(const Curve& curve, std::size_t point) const noexcept {
  const Sample& sample = nearest(curve, size_at(point));
  const double measured = sample.row->time_us;
  if (sample.point == point) return measured;
  const TableVariant& variant = *sample.row->variant;
  const TunedShape& there = points_[point];
  double least = there.rows[(there.rows.size() - 1) / 2].time_us * kUnlisted;
  if (!variant.recipe().allows(there.shape)) least = 0;  // it was not in that race
  const double time_us = std::max(
      least, scaled(measured, variant.work(there.shape) / variant.work(points_[sample.point].shape)));
  return sample.point > point ? std::min(time_us, measured) : time_us;  // less work takes no longer
}

Estimate Series::estimate(const Curve& curve, ShapeView shape) const noexcept {
  const TableVariant& variant = *curve.front().row->variant;
  const auto size = static_cast<double>(shape[dynamic_]);
  std::array<std::int64_t, kMaxDims> sizes{};
  std::ranges::copy(points_.front().shape, sizes.begin());
  sizes[dynamic_] = shape[dynamic_];
  const double work = variant.work({sizes.data(), shape.size()});

  // Between two tuned sizes the time is linear in the work; beyond the last it is scaled.
  const auto next = static_cast<std::size_t>(
      std::ranges::lower_bound(points_, shape[dynamic_], {},
                               [&](const TunedShape& point) { return point.shape[dynamic_]; }) -
      points_.begin());
  const std::size_t high = std::min(next, points_.size() - 1);
  const std::size_t low = next == 0 ? 0 : next - 1;
  const double low_work = variant.work(points_[low].shape);
  const double high_work = variant.work(points_[high].shape);
  double time_us = low_work < high_work
                       ? std::lerp(time_at(curve, low), time_at(curve, high),
                                   std::clamp((work - low_work) / (high_work - low_work), 0.0, 1.0))
                       : scaled(time_at(curve, high), work / high_work);

  if (!holds(shape)) time_us = scaled(time_us, variant.work(shape) / work);
  const Sample& sample = nearest(curve, size);
  const double gap = doublings(size_at(sample.point), size) -
                     std::min(doublings(size_at(low), size), doublings(size_at(high), size));
  return {sample.row, time_us * (1 + kDoubt * gap)};
}

std::optional<Estimate> Series::best(ShapeView shape) const noexcept {
  std::optional<Estimate> best;
  for (const Curve& curve : curves_) {
    const TableVariant& variant = *curve.front().row->variant;
    if (!variant.recipe().allows(shape)) continue;
    const Estimate next = estimate(curve, shape);
    if ((!best || next.time_us < best->time_us) && variant.takes(shape)) best = next;
  }
  return best;
}

std::vector<Estimate> Series::all(ShapeView shape) const {
  std::vector<Estimate> estimates;
  for (const Curve& curve : curves_) {
    if (curve.front().row->variant->takes(shape)) estimates.push_back(estimate(curve, shape));
  }
  return estimates;
}

std::optional<Estimate> best_of_nearest(std::span<const Series> all, ShapeView shape) noexcept {
  std::optional<Estimate> best;
  double least = std::numeric_limits<double>::infinity();
  for (const Series& series : all) {
    const double distance = series.distance(shape);
    const std::optional<Estimate> estimate = distance < least ? series.best(shape) : std::nullopt;
    if (!estimate) continue;
    best = estimate;
    least = distance;
  }
  return best;
}

}  // namespace tilebook::detail
