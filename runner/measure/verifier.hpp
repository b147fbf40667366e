#pragma once

#include <functional>

#include "runner/measure/test_vectors.hpp"

namespace tilebook {

/// Launches a variant on each case but the `final_only` ones, and then on the first again, in the same
/// buffers. Outputs and workspaces are poisoned first; afterwards the guards must be whole, the inputs
/// unchanged and the results close to the reference's. A thorough trial also has the other cases, and two
/// more launches, replayed from a graph, at the least alignment that the library accepts. With given tensors
/// it launches once, and gives the results. `before_launch` is called before each launch.
Outcome verify(TestVectors& vectors, const Program& program, const Trial& trial,
               const std::function<void()>& before_launch);

}  // namespace tilebook
