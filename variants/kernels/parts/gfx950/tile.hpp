// A workgroup's tile of C, and how the workgroups that split its K combine their sums.
#pragma once

#include "epilogue.hpp"

namespace tilebook::gfx950 {

// Where a split's sum for an element of C is, among the fp32 parts. Atomic adds all go to one part, and a
// quad after each of its tiles counts the workgroups that have arrived.
template <class Config>
TB_FN u64 part_index(u32 split, u32 row, u32 column, u32 M) {
  if constexpr (Config::kCombine == "by_split") return (u64{split} * M + row) * Config::kN + column;
  const u64 tile = row / Config::kTileM * Config::kTilesAlongN + column / Config::kTileN;
  const u32 inside = row % Config::kTileM * Config::kTileN + column % Config::kTileN;
  return (Config::kCombine == "atomic" ? tile * (Config::kTileSize + 4)
                                       : (tile * Config::kSplitK + split) * Config::kTileSize) +
         inside;
}

// The chip deals workgroups to its eight XCDs in turn. This numbers all `count` of them so that each XCD has
// a run, which then is some slices of B for all of A. So no two L2 caches fetch the same weights.
TB_FN u32 place_by_xcd(u32 count) {
  const u32 xcd = blockIdx.x % 8;
  return xcd * (count / 8) + smaller(xcd, count % 8) + blockIdx.x / 8;
}

template <class Config>
class Tile {
 public:
  u32 row, column, split;

  TB_FN Tile(u16* c, float* parts, u32 M) : c_(c), parts_(parts), M_(M) {
    constexpr u32 kSlices = Config::kTilesAlongN * Config::kSplitK;  // of B
    u32 slice = blockIdx.x % kSlices, down = blockIdx.x / kSlices;
    if constexpr (Config::kXcdOrder) {
      const u32 tiles_down = ceil_div<u32>(M, Config::kTileM), place = place_by_xcd(tiles_down * kSlices);
      slice = place / tiles_down;
      down = place % tiles_down;
      __builtin_assume(slice < kSlices);
    }
    row = down * Config::kTileM;
    column = slice % Config::kTilesAlongN * Config::kTileN;
    split = slice / Config::kTilesAlongN;
  }

  // Hands the workgroup's sums on, as WaveReduction::reduce does.
  template <u32 kWriters, class Reduction, class Sums>
  TB_FN void finish(Reduction& reduction, const Sums& sums) const {
    reduction.template reduce<kWriters>(sums, [&](Coord coord, auto floats) TB_INLINED {
      if (!has(coord)) return;
      if constexpr (Config::kSplitK == 1) {
        store(coord, floats);
      } else if constexpr (Config::kCombine == "atomic") {
        TB_UNROLL
        for (u32 i = 0; i < sizeof floats / sizeof(float); ++i) atomicAdd(part(coord) + i, floats[i]);
      } else {
        *reinterpret_cast<decltype(floats)*>(part(coord)) = floats;
      }
    });
    if constexpr (Config::kSplitK > 1 && Config::kCombine == "atomic") round_if_last();
  }

 private:
  TB_FN bool has(Coord coord) const {
    return coord.row < smaller<u32>(M_ - row, Config::kTileM) &&
           (Config::kN % Config::kTileN == 0 || column + coord.column < Config::kN);
  }

  TB_FN float* part(Coord coord) const {
    return parts_ + part_index<Config>(split, row + coord.row, column + coord.column, M_);
  }

  template <class Floats>
  TB_FN void store(Coord coord, Floats floats) const {
    store_output<Config>(c_, u64{row + coord.row} * Config::kN + column + coord.column, floats);
  }

  // The last workgroup to add to a tile turns it into bf16. None waits for another.
  TB_FN void round_if_last() const {
    __shared__ u32 before;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) before = atomicAdd(reinterpret_cast<u32*>(part({0, 0}) + Config::kTileSize), 1U);
    __syncthreads();
    if (before != Config::kSplitK - 1) return;
    __threadfence();
    for (u32 index = 4 * threadIdx.x; index < Config::kTileSize; index += 4 * Config::kWaves * kLanes) {
      const Coord coord = {index / Config::kTileN, index % Config::kTileN};
      if (has(coord)) store(coord, *reinterpret_cast<const Quad*>(part(coord)));
    }
  }

  u16* c_;
  float* parts_;
  u32 M_;
};

}  // namespace tilebook::gfx950
