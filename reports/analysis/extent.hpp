// How much of what the families offer at a shape has been measured.
#pragma once

#include <span>

#include "reports/analysis/results.hpp"

namespace tilebook::reports {

/// Sets the extents of the group's last shape. Stale results do not count, nor do those with a value that
/// their family no longer has.
void count_extents(Group& group, std::span<const FamilySpace> spaces);

}  // namespace tilebook::reports
