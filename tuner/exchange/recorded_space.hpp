#pragma once

#include <map>

#include "tuner/exchange/recording.hpp"
#include "variants/space/search_space.hpp"

namespace tilebook {

/// The configurations of one family in a recording, as a space to search. Any other combination is invalid.
class RecordedSpace final : public SearchSpace {
 public:
  /// Of two results for one configuration the later counts. They must outlive the space.
  explicit RecordedSpace(const std::vector<const Recorded*>& results);

  const Recorded& at(const Point& point) const { return *results_.at(point); }

  /// The point with these values, if each is one of its axis's. The space need not contain it.
  std::optional<Point> locate(const std::vector<Recorded::Setting>& settings) const;

  const std::vector<Axis>& axes() const override { return axes_; }
  bool contains(const Point& point) const override { return results_.contains(point); }
  double size() const override { return static_cast<double>(results_.size()); }
  std::optional<Point> sample(std::mt19937_64& random) const override;
  void for_each(const std::function<bool(const Point&)>& visit) const override;

 private:
  std::vector<Axis> axes_;
  std::map<std::string, std::size_t> places_;  // of the axes, by name
  std::vector<std::map<std::string, std::uint32_t, std::less<>>>
      indices_;  // of each axis's values, by their text
  std::map<Point, const Recorded*> results_;
  std::vector<Point> points_;
};

/// One space for each family. Throws unless all results are for one op, shape, device and cache mode.
std::vector<RecordedSpace> recorded_spaces(const Recording& recording);

}  // namespace tilebook
