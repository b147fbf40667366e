// What the kernels on mma.sync share. A block's warps form WARPS_K groups, each with its own share of K, and
// a group's WARPS_N warps divide the rows.
#pragma once

#include <tilebook/ptx/mma.hpp>

#include "sums.hpp"

namespace tilebook::cuda {

using Weights = Problem::Weights;

constexpr int kSlabs = TILE_N / 16 / WARPS_N;  // for each warp
constexpr int kTokenTiles = TILE_M / 8;
constexpr int kWarps = WARPS_N * WARPS_K;

// K is compiled in: these kernels last little longer than their address arithmetic otherwise would.
constexpr u32 kAllUnits = TB_K / 64;

// K is divided into SHARES that differ by at most one unit.
template <u32 SHARES>
TB_FN int first_unit_of(u32 share) {
  return kAllUnits % SHARES == 0 ? share * (kAllUnits / SHARES) : kAllUnits * share / SHARES;
}

template <u32 SHARES>
TB_FN int units_in(u32 share) {
  return kAllUnits % SHARES == 0 ? kAllUnits / SHARES
                                 : first_unit_of<SHARES>(share + 1) - first_unit_of<SHARES>(share);
}

using Sums = TileSums<TILE_N / 16, kTokenTiles, SPLIT_K, IN_CLUSTER != 0>;
constexpr int kGroupSumBytes = WARPS_K > 1 ? WARPS_K* Sums::kFragments* kFragmentBytes : 0;

// ROW_CHUNKS of each of a tile's tokens, on their way from global to shared memory in THREADS threads.
template <class Activations, int THREADS, int ROW_CHUNKS>
struct Staging {
  // The padding puts the 8 rows of an ldmatrix in different banks.
  static constexpr int kRowBytes = 16 * ROW_CHUNKS + 16;
  static constexpr int kChunks = ceil_div(TILE_M * ROW_CHUNKS, THREADS);  // for each thread
  // Where a pass of the threads covers whole rows, a thread keeps its column, and addresses differ by
  // constants.
  static constexpr bool kWholeRows = THREADS % ROW_CHUNKS == 0;

  Activations source;
  i64 first;   // the chunk at the tile's first token and first unit
  int stride;  // chunks in a row of the matrix
  int tokens;  // in this tile
  u32 thread;
  typename Activations::Chunk chunks[kChunks];

  TB_FN int token(int i) const {
    return kWholeRows ? thread / ROW_CHUNKS + i * (THREADS / ROW_CHUNKS)
                      : (i * THREADS + thread) / ROW_CHUNKS;
  }
  TB_FN int column(int i) const { return (kWholeRows ? thread : i * THREADS + thread) % ROW_CHUNKS; }
  TB_FN bool in_tile(int i) const { return (i + 1) * THREADS <= TILE_M * ROW_CHUNKS || token(i) < TILE_M; }

  TB_FN void load(int unit, int units) {
    TB_UNROLL
    for (int i = 0; i < kChunks; ++i) {
      chunks[i] = {};
      if (token(i) < tokens && 8 * unit + column(i) < 8 * units)
        chunks[i] = source.load(first + i64{token(i)} * stride + column(i) + 8 * unit);
    }
  }

  TB_FN void store(u8* rows) const {
    u32 pairs[kChunks][4];
    Activations::convert(chunks, pairs);
    TB_UNROLL
    for (int i = 0; i < kChunks; ++i) {
      if (in_tile(i))
        *reinterpret_cast<uint4*>(rows + token(i) * kRowBytes + column(i) * 16) = to_chunk(pairs[i]);
    }
  }
};

struct Unit {
  uint4 codes;
  Weights::Scales scales;
};

// `operands` is this lane's ldmatrix address for the unit's first 8 tokens, and the next 8 are `stride`
// further. Unless WIDE, the sums want multiplying by kStepUndo.
template <bool WIDE>
TB_FN void multiply_unit(const Unit (&unit)[kSlabs], u32 operands, u32 stride,
                         float (&sums)[kSlabs][4 * kTokenTiles]) {
  u32 tokens[kTokenTiles][2][4];
  TB_UNROLL
  for (int i = 0; i < 2 * kTokenTiles; ++i)
    ptx::ldmatrix_x4(tokens[i / 2][i % 2], operands + i / 2 * stride + i % 2 * 64);
  TB_UNROLL
  for (int slab = 0; slab < kSlabs; ++slab) {
    Operands weights;
    if constexpr (WIDE) Weights::unpack(unit[slab].codes, unit[slab].scales, weights);
    TB_UNROLL
    for (int step = 0; step < 4; ++step) {
      if constexpr (!WIDE) Weights::unpack_step(unit[slab].codes, unit[slab].scales, step, weights[step]);
      TB_UNROLL
      for (int tile = 0; tile < kTokenTiles; ++tile) {
        const u32* const pair = &tokens[tile][step / 2][step % 2 * 2];
        ptx::mma_m16n8k16_bf16(&sums[slab][4 * tile], weights[step], pair[0], pair[1]);
      }
    }
  }
}

// Adds the groups' sums through kGroupSumBytes of shared memory, and passes them on.
TB_FN void hand_over(const Sums& tile, u8* shared, float (&sums)[kSlabs][4 * kTokenTiles], u32 warp,
                     int lane) {
  if constexpr (WARPS_K == 1) {
    TB_UNROLL
    for (int slab = 0; slab < kSlabs; ++slab) tile.send(warp * kSlabs + slab, 0, sums[slab], kTokenTiles);
    TB_UNROLL
    for (int slab = 0; slab < kSlabs; ++slab) tile.finish(warp * kSlabs + slab, 0, sums[slab], kTokenTiles);
  } else {
    constexpr int kTurns = ceil_div(Sums::kFragments, kWarps);
    Fragment* const all = reinterpret_cast<Fragment*>(shared) + lane;
    TB_UNROLL
    for (int i = 0; i < kSlabs * kTokenTiles; ++i) {
      all[32 * (warp * kSlabs * kTokenTiles + i)] = fragment_at(&sums[i / kTokenTiles][i % kTokenTiles * 4]);
    }
    ptx::bar_sync(15, 32 * kWarps);
    alignas(Fragment) float totals[kTurns][4];
    TB_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      const u32 index = turn * kWarps + warp;
      if (index >= Sums::kFragments) break;
      *reinterpret_cast<Fragment*>(totals[turn]) = sum_of(all + 32 * index, WARPS_K, 32 * Sums::kFragments);
      tile.send(index / kTokenTiles, index % kTokenTiles, totals[turn], 1);
    }
    TB_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      const u32 index = turn * kWarps + warp;
      if (index >= Sums::kFragments) break;
      tile.finish(index / kTokenTiles, index % kTokenTiles, totals[turn], 1);
    }
  }
}

}  // namespace tilebook::cuda
