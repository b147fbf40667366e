#pragma once

#include <vector>

#include "db/store/store.hpp"
#include "runner/measure/worker.hpp"

namespace tilebook {

/// Verifies and times the stored short lists, baselines and floors again, from the book's binaries alone.
/// Those that fail are withdrawn. Gives false if a winner was.
bool recheck(Worker& worker, Store& store, const std::vector<Workload>& workloads, const Method& method);

}  // namespace tilebook
