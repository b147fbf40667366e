// Passes a warp's fp32 sums to the same warp of another block, through global memory.
#pragma once

#include "../sm80/sums.hpp"

namespace tilebook::cuda {

// Each of a block's kWarps has a place for kSums sums in each lane, and a flag that starts as zero.
template <int kWarps, int kSlabs, int kSums>
struct Handover {
  static constexpr int kFragments = kSlabs * kSums / 4;
  float* parts;
  u32* flags;
  u32 warp;
  int lane;

  TB_FN void give(const float (&sums)[kSlabs][kSums]) const {
    Fragment* const place = place_of(blockIdx.x);
    TB_UNROLL
    for (int i = 0; i < kFragments; ++i) place[32 * i] = fragment_at(&sums[4 * i / kSums][4 * i % kSums]);
    __syncwarp();
    if (lane == 0) ptx::st_release(flags + blockIdx.x * kWarps + warp, 1);
  }

  TB_FN void add(u32 block, float (&sums)[kSlabs][kSums]) const {
    while (ptx::ld_acquire(flags + block * kWarps + warp) == 0) {
    }
    __syncwarp();
    const Fragment* const place = place_of(block);
    TB_UNROLL
    for (int i = 0; i < kFragments; ++i)
      add_to(&sums[4 * i / kSums][4 * i % kSums], bit_cast<Fragment>(ptx::ld_cg_v4(place + 32 * i)));
  }

  TB_FN Fragment* place_of(u32 block) const {
    return reinterpret_cast<Fragment*>(parts) + (block * kWarps + warp) * (32 * kFragments) + lane;
  }
};

}  // namespace tilebook::cuda
