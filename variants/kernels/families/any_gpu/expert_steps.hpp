// The small kernels before and after the two products of a layer of experts, for CUDA and HIP.
#pragma once

#include "../../parts/element.hpp"
#include "../../parts/experts/routing.hpp"

#ifdef __HIP__
TB_FN void let_next_step_start() {}
TB_FN void wait_for_step_before() {}
#else
#include "../../parts/sm80/overlap.hpp"
using tilebook::cuda::let_next_step_start;
using tilebook::cuda::wait_for_step_before;
#endif

// Writes the slot that each row has, and a table of `most_tiles` tiles.
template <int kTileM>
__global__ __launch_bounds__(256) void sort(const tilebook::i64* index, tilebook::experts::Tile* tiles,
                                            int* slot_at, int m, int experts, int top_k, int most_tiles) {
  using namespace tilebook;
  let_next_step_start();
  const experts::Routing<1> routing(shared_memory(), experts, kTileM);
  sort_slots(routing, index, m, experts, top_k, [&](u32 slot, int row) {
    if (row >= 0) slot_at[row] = static_cast<int>(slot);
  });
  for (int i = blockIdx.x * 256 + threadIdx.x; i < most_tiles; i += gridDim.x * 256) {
    const u32 expert = routing.expert_of(i);
    tiles[i] =
        i < routing.tiles() ? routing.tile(expert, i - routing.first_tile_of(expert)) : experts::Tile{};
  }
}

// Adds each token's weighted parts, in the order of its slots. A thread takes four columns. The parts lie in
// that order too, or else at `row_of` each slot.
template <bool kSorted>
__global__ __launch_bounds__(128) void combine(const float* parts, const int* row_of,
                                               const tilebook::i64* index, const float* weights,
                                               tilebook::u16* y, int experts, int top_k, int h) {
  using namespace tilebook;
  constexpr int kLoads = 4;
  const int column = static_cast<int>(blockIdx.y * 128 + threadIdx.x) * 4;
  const int end = static_cast<int>(blockIdx.x + 1) * top_k;
  if (column >= h) return;
  float total[4] = {};
  for (int first = end - top_k; first < end; first += kLoads) {
    bool counts[kLoads];
    float weight[kLoads];
    TB_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      const int slot = smaller(first + i, end - 1);
      counts[i] = experts::is_expert(index[slot], experts) & (first + i < end);
      weight[i] = weights[slot];
    }
    wait_for_step_before();
    int rows[kLoads];
    TB_UNROLL
    for (int i = 0; i < kLoads; ++i) rows[i] = kSorted && counts[i] ? row_of[first + i] : first + i;
    float4 part[kLoads] = {};
    TB_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      if (counts[i]) part[i] = *reinterpret_cast<const float4*>(parts + i64{rows[i]} * h + column);
    }
    TB_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      const float factor = counts[i] ? weight[i] : 0;
      total[0] += factor * part[i].x;
      total[1] += factor * part[i].y;
      total[2] += factor * part[i].z;
      total[3] += factor * part[i].w;
    }
  }
  const auto pair = [&](int i) {
    return float_to_element(total[i]) | u32{float_to_element(total[i + 1])} << 16;
  };
  *reinterpret_cast<uint2*>(y + i64{blockIdx.x} * h + column) = make_uint2(pair(0), pair(2));
}
