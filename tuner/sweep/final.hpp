#pragma once

#include "tuner/sweep/shape_run.hpp"

namespace tilebook {

/// Times each layout's best few again, in turn with its standing winner and the baselines and floors,
/// verifies them at other sizes, and stores the short lists. It does nothing if the last final still holds.
void hold_final(ShapeRun& run);

}  // namespace tilebook
