#pragma once

#include "db/store/store.hpp"
#include "variants/space/registry.hpp"
#include "variants/space/space.hpp"

namespace tilebook {

/// Notes in the book what every candidate family offers for a workload that it has results of. The reports
/// tell by this how much was measured, and where a user's kernels are. `counted` are whole spaces that need
/// no second count.
void record_spaces(Store& store, const Workload& workload, const Registry& registry, const Target& target,
                   std::span<const Space> counted = {});

}  // namespace tilebook
