#pragma once

#include "tuner/sweep/shape_run.hpp"

namespace tilebook {

/// Times each layout's best few again, in turn with its winner so far and the baselines and floors, verifies
/// them at other sizes, and stores the short lists. It does nothing if the last final still holds. One that
/// would run far past `deadline` is brief: it takes each layout's fastest only, and the next sweep holds
/// another.
void hold_final(ShapeRun& run, Clock::time_point deadline);

}  // namespace tilebook
