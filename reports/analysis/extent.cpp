#include "reports/analysis/extent.hpp"

#include <algorithm>
#include <map>

namespace tilebook::reports {
namespace {

// For each axis and each of its measured values, whether the space has it.
std::vector<std::vector<bool>> offered_values(const MeasuredFamily& family, const FamilySpace& space) {
  std::vector<std::vector<bool>> offered;
  for (const MeasuredFamily::Axis& axis : family.axes) {
    std::vector<bool>& own = offered.emplace_back();
    for (const std::string& value : axis.values)
      own.push_back(space.settings.find("," + axis.name + "=" + value + ",") != std::string::npos);
  }
  return offered;
}

std::int64_t count_measured(const Group& group, const FamilySpace& space) {
  std::map<int, std::vector<std::vector<bool>>> offered;
  for (int i = 0; i < std::ssize(group.families); ++i) {
    const MeasuredFamily& family = group.families[i];
    if (family.name == space.family && family.layout == space.layout && family.role == Role::candidate)
      offered[i] = offered_values(family, space);
  }
  return std::ranges::count_if(group.shapes.back().results, [&](const Result& result) {
    const MeasuredVariant& variant = group.variants[result.variant];
    const auto values = offered.find(variant.family);
    if (result.stale || values == offered.end()) return false;
    for (std::size_t axis = 0; axis < variant.values.size(); ++axis) {
      if (!values->second[axis][variant.values[axis]]) return false;
    }
    return true;
  });
}

}  // namespace

void count_extents(Group& group, std::span<const FamilySpace> spaces) {
  ShapeResults& shape = group.shapes.back();
  if (spaces.empty()) {
    shape.extent.measured = std::ranges::count_if(shape.results, [&](const Result& result) {
      return !result.stale && group.family(result).role == Role::candidate;
    });
    return;
  }
  shape.extent.offered = 0;
  for (const FamilySpace& space : spaces) {
    const Extent own{std::min(count_measured(group, space), space.variants), space.variants};
    shape.family_extents[space.family] = own;
    shape.extent.measured += own.measured;
    shape.extent.offered += own.offered;
  }
}

}  // namespace tilebook::reports
