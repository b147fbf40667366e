// What CUDA source that was not written for Tilebook uses.
#include <cuda.h>
#include <cuda_runtime.h>

#include <tilebook/ptx/sync.hpp>

#include "narrow_floats.hpp"

using namespace tilebook;

extern "C" __global__ void addresses(const __grid_constant__ CUtensorMap map, unsigned* out) {
  __shared__ unsigned words[8];
  out[0] = __cvta_generic_to_shared(words + 5) - shared_address(words);
  out[1] = reinterpret_cast<const unsigned*>(&map)[31];
}

template <int kBlocks>
__global__ void __cluster_dims__(kBlocks, 1, 1) ranks(unsigned* out) {
  out[blockIdx.x] = ptx::cluster_rank();
}

extern "C" __global__ void __cluster_dims__(1, 2) ranks_along_y(unsigned* out) {
  out[blockIdx.y] = ptx::cluster_rank();
}

extern "C" __global__ void no_clusters(unsigned* out) { out[blockIdx.x] = ptx::cluster_rank(); }
