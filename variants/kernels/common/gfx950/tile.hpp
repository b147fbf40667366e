// A workgroup's tile of C, and how the workgroups that split its K combine their sums.
// Axes: TILE_M, TILE_N, SPLIT_K, COMBINE, XCD_ORDER.
#pragma once

#include "epilogue.hpp"

namespace tilebook::gfx950 {

constexpr u32 kTilesAlongN = ceil_div<u32>(kN, TILE_N);
constexpr u32 kTileSize = TILE_M * TILE_N;

// Where a split's sum for an element of C is, among the fp32 parts. Atomic adds all go to one part, and a
// quad after each of its tiles counts the workgroups that have arrived.
TB_FN u64 part_index(u32 split, u32 row, u32 column, u32 M) {
  if constexpr (COMBINE == "by_split") return (u64{split} * M + row) * kN + column;
  const u64 tile = row / TILE_M * kTilesAlongN + column / TILE_N;
  const u32 inside = row % TILE_M * TILE_N + column % TILE_N;
  return (COMBINE == "atomic" ? tile * (kTileSize + 4) : (tile * SPLIT_K + split) * kTileSize) + inside;
}

class Tile {
 public:
  u32 row, column, split;

  TB_FN Tile(u16* c, float* parts, u32 M) : c_(c), parts_(parts), M_(M) {
    constexpr u32 kSlices = kTilesAlongN * SPLIT_K;  // of B
    u32 slice = blockIdx.x % kSlices, down = blockIdx.x / kSlices;
    if constexpr (XCD_ORDER) {
      // Workgroups are dealt to the eight XCDs in turn. Each gets a run of slices, for all rows, so no two L2
      // caches fetch the same weights.
      const u32 along_m = ceil_div<u32>(M, TILE_M), count = along_m * kSlices, xcd = blockIdx.x % 8;
      const u32 place = xcd * (count / 8) + smaller(xcd, count % 8) + blockIdx.x / 8;
      slice = place / along_m;
      down = place % along_m;
      __builtin_assume(slice < kSlices);
    }
    row = down * TILE_M;
    column = slice % kTilesAlongN * TILE_N;
    split = slice / kTilesAlongN;
  }

  // Hands the workgroup's sums on, as Meeting::gather does.
  template <u32 kWriters, class Meeting, class Sums>
  TB_FN void finish(Meeting& meeting, const Sums& sums) const {
    meeting.template gather<kWriters>(sums, [&](Spot spot, auto floats) TB_INLINED {
      if (!has(spot)) return;
      if constexpr (SPLIT_K == 1) {
        store(spot, floats);
      } else if constexpr (COMBINE == "atomic") {
        TB_UNROLL
        for (u32 i = 0; i < sizeof floats / sizeof(float); ++i) atomicAdd(part(spot) + i, floats[i]);
      } else {
        *reinterpret_cast<decltype(floats)*>(part(spot)) = floats;
      }
    });
    if constexpr (SPLIT_K > 1 && COMBINE == "atomic") round_if_last();
  }

 private:
  TB_FN bool has(Spot spot) const {
    return spot.row < smaller<u32>(M_ - row, TILE_M) && (kN % TILE_N == 0 || column + spot.column < kN);
  }

  TB_FN float* part(Spot spot) const {
    return parts_ + part_index(split, row + spot.row, column + spot.column, M_);
  }

  template <class Floats>
  TB_FN void store(Spot spot, Floats floats) const {
    store_output(c_, u64{row + spot.row} * kN + column + spot.column, floats);
  }

  // The last workgroup to add to a tile turns it into bf16. None waits for another.
  TB_FN void round_if_last() const {
    __shared__ u32 before;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) before = atomicAdd(reinterpret_cast<u32*>(part({0, 0}) + kTileSize), 1U);
    __syncthreads();
    if (before != SPLIT_K - 1) return;
    __threadfence();
    for (u32 index = 4 * threadIdx.x; index < kTileSize; index += 4 * WAVES * kLanes) {
      const Spot spot = {index / TILE_N, index % TILE_N};
      if (has(spot)) store(spot, *reinterpret_cast<const Quad*>(part(spot)));
    }
  }

  u16* c_;
  float* parts_;
  u32 M_;
};

}  // namespace tilebook::gfx950

// The reduce step. A thread adds the parts of `kWidth` adjacent elements.
template <int kWidth>
__global__ void __launch_bounds__(256) add_parts(const float* parts, tilebook::u16* c, int M) {
  using namespace tilebook;
  using namespace tilebook::gfx950;
  const u64 index = (u64{blockIdx.x} * 256 + threadIdx.x) * kWidth;
  if (index >= u64{kN} * M) return;
  const u32 row = index / kN, column = index % kN;
  Vector<float, kWidth> sums = 0;
  TB_UNROLL
  for (u32 split = 0; split < SPLIT_K; ++split)
    sums += *reinterpret_cast<const decltype(sums)*>(parts + part_index(split, row, column, M));
  store_output(c, index, sums);
}
