// A libcuda.so.1 with two Hopper GPUs that runs no kernel. It refuses what NVIDIA's documents forbid, and
// notes the work that streams are given. Device memory is the host's.
#pragma once

#include <cuda.h>

#include <array>
#include <string>
#include <vector>

namespace tilebook::mock {

constexpr const char* kBookName = "Mock GPU (132 SMs)";

/// A kernel launch, or a memset or copy with no grid.
struct Work {
  CUstream stream = nullptr;
  std::array<unsigned, 3> grid{}, block{}, cluster{1, 1, 1};
  unsigned smem = 0;
  bool overlap = false;
  std::vector<std::string> args;  // the bytes of each, as many as the binary says

  bool operator==(const Work&) const = default;
};

/// What this thread has asked for since the last call. Nothing is noted before the first.
std::vector<Work> take_work();

/// The GPU of this thread's context, or -1.
int current_gpu();

}  // namespace tilebook::mock
