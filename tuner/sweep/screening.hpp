#pragma once

#include <functional>

#include "tuner/sweep/shape_run.hpp"
#include "tuner/sweep/sweep.hpp"

namespace tilebook {

/// Verifies and times the variants that the strategy proposes, and the baselines and floors, unless the book
/// has current results for them. It stops at `deadline` once some variant is right. `on_last` is called when
/// the last variant is on its way. Gives the number of variants that it measured or found.
std::size_t screen(ShapeRun& run, const Selection& selection, const std::vector<Space>& spaces,
                   const SweepOptions& options, Clock::time_point deadline,
                   const std::function<void()>& on_last);

}  // namespace tilebook
