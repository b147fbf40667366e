// What the kernels on mma.sync share. A block's warps form kWarpsK groups, each with its own share of K, and
// a group's kWarpsN warps divide the rows.
#pragma once

#include <tilebook/ptx/mma.hpp>

#include "sums.hpp"

namespace tilebook::cuda {

// What follows from a configuration, which gives kWarpsN, kWarpsK and kK, and all that TileSums needs.
template <class Config>
struct WarpPlan : Config {
  using Weights = typename Config::Problem::Weights;
  using Sums = TileSums<Config>;

  static constexpr int kSlabs = Config::kTileN / 16 / Config::kWarpsN;  // for each warp
  static constexpr int kTokenTiles = Config::kTileM / 8;
  static constexpr int kWarps = Config::kWarpsN * Config::kWarpsK;
  static constexpr int kGroupSumBytes =
      (Config::kWarpsK > 1 ? Config::kWarpsK : 0) * Sums::kFragments * kFragmentBytes;
  // K is compiled in: these kernels last little longer than their address arithmetic otherwise would.
  static constexpr u32 kAllUnits = Config::kK / 64;

  using WarpSums = float[kSlabs][4 * kTokenTiles];

  struct Unit {
    uint4 codes;
    typename Weights::Scales scales;
  };

  // K is divided into kShares that differ by at most one unit.
  template <u32 kShares>
  static TB_FN int first_unit_of(u32 share) {
    return kAllUnits % kShares == 0 ? share * (kAllUnits / kShares) : kAllUnits * share / kShares;
  }

  template <u32 kShares>
  static TB_FN int units_in(u32 share) {
    return kAllUnits % kShares == 0 ? kAllUnits / kShares
                                    : first_unit_of<kShares>(share + 1) - first_unit_of<kShares>(share);
  }
};

// kRowChunks of each of a tile's tokens, on their way from global to shared memory in kThreads threads.
template <class Plan, class Activations, int kThreads, int kRowChunks>
struct Staging {
  // The padding puts the 8 rows of an ldmatrix in different banks.
  static constexpr int kRowBytes = 16 * kRowChunks + 16;
  static constexpr int kChunks = ceil_div(Plan::kTileM * kRowChunks, kThreads);  // for each thread
  // Where a pass of the threads covers whole rows, a thread keeps its column, and addresses differ by
  // constants.
  static constexpr bool kWholeRows = kThreads % kRowChunks == 0;

  Activations source;
  i64 first;   // the chunk at the tile's first token and first unit
  int stride;  // chunks in a row of the matrix
  int tokens;  // in this tile
  u32 thread;
  typename Activations::Chunk chunks[kChunks];

  TB_FN int token(int i) const {
    return kWholeRows ? thread / kRowChunks + i * (kThreads / kRowChunks)
                      : (i * kThreads + thread) / kRowChunks;
  }
  TB_FN int column(int i) const { return (kWholeRows ? thread : i * kThreads + thread) % kRowChunks; }
  TB_FN bool in_tile(int i) const {
    return (i + 1) * kThreads <= Plan::kTileM * kRowChunks || token(i) < Plan::kTileM;
  }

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

// `operands` is this lane's ldmatrix address for the unit's first 8 tokens, and the next 8 are `stride`
// further. The last 32 columns are `half` further. Unless kWide, the sums want multiplying by kStepUndo.
template <class Plan, bool kWide>
TB_FN void multiply_unit(const typename Plan::Unit (&unit)[Plan::kSlabs], u32 operands, u32 stride,
                         typename Plan::WarpSums& sums, u32 half = 64) {
  using Weights = typename Plan::Weights;
  constexpr int kSlabs = Plan::kSlabs, kTokenTiles = Plan::kTokenTiles;
  u32 tokens[kTokenTiles][2][4];
  TB_UNROLL
  for (int i = 0; i < 2 * kTokenTiles; ++i)
    ptx::ldmatrix_x4(tokens[i / 2][i % 2], operands + i / 2 * stride + i % 2 * half);
  if constexpr (kWide && kByBlocks<Weights>) {
    TB_UNROLL
    for (int i = 0; i < 2 * kSlabs; ++i) {
      const typename Weights::Block block(unit[i / 2].codes, unit[i / 2].scales, i % 2);
      TB_UNROLL
      for (int tile = 0; tile < kTokenTiles; ++tile)
        block.multiply(tokens[tile][i % 2], &sums[i / 2][4 * tile]);
    }
  } else {
    TB_UNROLL
    for (int slab = 0; slab < kSlabs; ++slab) {
      Operands weights;
      if constexpr (kWide) Weights::unpack(unit[slab].codes, unit[slab].scales, weights);
      TB_UNROLL
      for (int step = 0; step < 4; ++step) {
        if constexpr (!kWide) Weights::unpack_step(unit[slab].codes, unit[slab].scales, step, weights[step]);
        TB_UNROLL
        for (int tile = 0; tile < kTokenTiles; ++tile) {
          const u32* const pair = &tokens[tile][step / 2][step % 2 * 2];
          mma_elements(&sums[slab][4 * tile], weights[step], pair[0], pair[1]);
        }
      }
    }
  }
}

// Adds the groups' sums through kGroupSumBytes of shared memory, and passes them on.
template <class Plan>
TB_FN void reduce_groups(const typename Plan::Sums& tile, u8* shared, typename Plan::WarpSums& sums, u32 warp,
                         int lane) {
  constexpr int kSlabs = Plan::kSlabs, kTokenTiles = Plan::kTokenTiles, kFragments = Plan::Sums::kFragments;
  if constexpr (Plan::kWarpsK == 1) {
    TB_UNROLL
    for (int slab = 0; slab < kSlabs; ++slab) tile.send(warp * kSlabs + slab, 0, sums[slab], kTokenTiles);
    TB_UNROLL
    for (int slab = 0; slab < kSlabs; ++slab) tile.finish(warp * kSlabs + slab, 0, sums[slab], kTokenTiles);
  } else {
    constexpr int kTurns = ceil_div(kFragments, Plan::kWarps);
    Fragment* const all = reinterpret_cast<Fragment*>(shared) + lane;
    TB_UNROLL
    for (int i = 0; i < kSlabs * kTokenTiles; ++i) {
      all[32 * (warp * kSlabs * kTokenTiles + i)] = fragment_at(&sums[i / kTokenTiles][i % kTokenTiles * 4]);
    }
    ptx::bar_sync(15, 32 * Plan::kWarps);
    alignas(Fragment) float totals[kTurns][4];
    TB_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      const u32 index = turn * Plan::kWarps + warp;
      if (index >= kFragments) break;
      *reinterpret_cast<Fragment*>(totals[turn]) = sum_of(all + 32 * index, Plan::kWarpsK, 32 * kFragments);
      tile.send(index / kTokenTiles, index % kTokenTiles, totals[turn], 1);
    }
    TB_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      const u32 index = turn * Plan::kWarps + warp;
      if (index >= kFragments) break;
      tile.finish(index / kTokenTiles, index % kTokenTiles, totals[turn], 1);
    }
  }
}

}  // namespace tilebook::cuda
