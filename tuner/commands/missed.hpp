#pragma once

#include "tuner/commands/command.hpp"

namespace tilebook {

/// `sweep --missed FILE`: sweeps the shapes of each op, layout and cache mode in the file, the
/// most frequent first, and gives the worst exit status.
int sweep_missed(const Arguments& arguments);

}  // namespace tilebook
