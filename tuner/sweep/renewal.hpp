#pragma once

#include <vector>

#include "db/store/store.hpp"
#include "runner/measure/session.hpp"
#include "tuner/sweep/other_sizes.hpp"

namespace tilebook {

/// Brings an edit to every shape: builds from today's source each short list of the op on this device, with
/// any traits, that is older than that source or its checks, and verifies it, with no search and no timing.
/// `swept` are up to date. Gives false if a check failed and left a shape with no winner, or could not be
/// made.
bool renew(Session& session, Store& store, Progress& progress, OtherSizes& other_sizes,
           const std::vector<Key>& swept);

}  // namespace tilebook
