#include "tuner/exchange/recorded_space.hpp"

#include <algorithm>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {

constexpr std::size_t kMaxFamilies = 256;

RecordedSpace::RecordedSpace(const std::vector<const Recorded*>& results) {
  for (const auto& [name, value] : results.at(0)->settings) axes_.push_back({name});
  indices_.resize(axes_.size());
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) places_.emplace(axes_[axis].name, axis);
  for (const Recorded* result : results) {
    for (const auto& [name, value] : result->settings) {
      if (!places_.contains(name) || result->settings.size() != axes_.size()) {
        throw Error("the results " + quote(results[0]->params()) + " and " + quote(result->params()) +
                    " have different parameters");
      }
      indices_[places_.at(name)].emplace(value, 0);
    }
  }
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    std::vector<std::pair<std::optional<double>, std::string>> values;
    for (const auto& [text, index] : indices_[axis]) values.emplace_back(parse_real(text, '.'), text);
    std::ranges::sort(values);
    const bool integers = std::ranges::all_of(
        values, [](const auto& value) { return parse_integer(value.second).has_value(); });
    axes_[axis].ordered = values[0].first.has_value();
    for (std::uint32_t i = 0; i < values.size(); ++i) {
      indices_[axis][values[i].second] = i;
      axes_[axis].values.push_back(integers ? *parse_integer(values[i].second) : i + 1);
    }
  }
  for (const Recorded* result : results) {
    const std::optional<Point> point = locate(result->settings);
    if (!point) throw Error("a result lacks the parameters of " + quote(results[0]->params()));
    results_[*point] = result;
  }
  for (const auto& [point, result] : results_) points_.push_back(point);
}

std::optional<SearchSpace::Point> RecordedSpace::locate(
    const std::vector<Recorded::Setting>& settings) const {
  Point point(axes_.size());
  std::size_t found = 0;
  for (const auto& [name, value] : settings) {
    const auto place = places_.find(name);
    if (place == places_.end()) continue;
    if (!indices_[place->second].contains(value)) return {};
    point[place->second] = indices_[place->second].at(value);
    ++found;
  }
  if (found != axes_.size()) return {};
  return point;
}

std::optional<SearchSpace::Point> RecordedSpace::sample(std::mt19937_64& random) const {
  return points_[random() % points_.size()];
}

void RecordedSpace::for_each(const std::function<bool(const Point&)>& visit) const {
  for (const Point& point : points_) {
    if (!visit(point)) return;
  }
}

std::vector<RecordedSpace> recorded_spaces(const Recording& recording) {
  std::map<std::string, std::vector<const Recorded*>> families;
  const auto key = [](const Recorded& result) {
    return join(std::vector{result.op, result.shape, result.device, result.cache}, " ");
  };
  for (const Recorded& result : recording.results) {
    if (key(result) != key(recording.results[0])) {
      throw Error("a replay needs one op, shape, device and cache mode, and the file has " +
                  quote(key(recording.results[0])) + " and " + quote(key(result)));
    }
    families[result.family].push_back(&result);
  }
  // A search looks through every space at each step.
  if (families.size() > kMaxFamilies)
    throw Error("a replay may have " + std::to_string(kMaxFamilies) + " families");
  std::vector<RecordedSpace> spaces;
  spaces.reserve(families.size());
  for (const auto& [name, results] : families) spaces.emplace_back(results);
  return spaces;
}

}  // namespace tilebook
