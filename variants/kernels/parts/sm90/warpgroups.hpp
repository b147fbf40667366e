// What the warpgroups that multiply share among the kernels on wgmma. Teams of warpgroups each take their
// share of every stage's K, and a team's warps divide the rows.
#pragma once

#include <tilebook/ptx/wgmma.hpp>

#include "ring.hpp"

namespace tilebook::cuda {

template <class Plan>
TB_FN int first_slab_of(u32 warp) {
  return (Plan::kTeams == 1 ? warp : warp % Plan::kTeamWarps) * Plan::kSlabs;
}

template <class Plan>
TB_FN int first_unit_of(u32 warp) {
  return warp / Plan::kTeamWarps % Plan::kTeams * Plan::kTeamUnits;
}

// The descriptor of rows of 128 bytes with the 128-byte swizzle, 1024 bytes from one group of 8 to the next.
TB_FN u64 swizzled_rows(const u8* tile) {
  return u64{1} << 62 | u64{1024 / 16} << 32 | (shared_address(tile) & 0x3FFFF) / 16;
}

template <class Plan>
TB_FN void release(u32 empty, int lane) {
  if constexpr (Plan::kMulticast == 1) {
    if (lane == 0) ptx::mbarrier_arrive(empty);
  } else if (lane < Plan::kMulticast) {
    ptx::mbarrier_arrive_cluster(ptx::mapa(empty, lane));
  }
}

template <class T, int kRows, int kColumns>
TB_FN void pin_all(T (&values)[kRows][kColumns]) {
  TB_UNROLL
  for (int i = 0; i < kRows * kColumns; ++i) ptx::pin(values[i / kColumns][i % kColumns]);
}

// A lane's share of one of the current stage's units.
template <class Plan>
struct Unit {
  using Weights = typename Plan::Weights;

  uint4 codes[Plan::kSlabs];
  typename Weights::Scales scales[Plan::kSlabs];

  TB_FN void read(const Ring<Plan>& ring, u32 warp, int lane, int index) {
    TB_UNROLL
    for (int slab = 0; slab < Plan::kSlabs; ++slab) {
      const u8* const source = ring.weights() + (first_slab_of<Plan>(warp) + slab) * Plan::kSlabBytes +
                               index * Weights::kUnitBytes;
      codes[slab] = *reinterpret_cast<const uint4*>(source + codes_offset(lane));
      scales[slab] =
          *reinterpret_cast<const typename Weights::Scales*>(source + scales_offset<Weights>(lane));
    }
  }
};

template <int kSums>
TB_FN void wgmma_elements(float (&sums)[kSums], const u32 (&weights)[4], u64 tokens) {
  if constexpr (kF16) {
    ptx::wgmma_f16(sums, weights, tokens);
  } else {
    ptx::wgmma_bf16(sums, weights, tokens);
  }
}

// Issues `count` of a unit's matrix steps, from `first` on, as one group.
template <int kSlabs, int kSums>
TB_FN void issue(Operands (&operands)[kSlabs], int first, int count, u64 tokens,
                 float (&sums)[kSlabs][kSums]) {
  TB_UNROLL
  for (int i = first * kSlabs; i < (first + count) * kSlabs; ++i) {
    TB_UNROLL
    for (u32& pair : operands[i % kSlabs][i / kSlabs]) ptx::pin(pair);
  }
  ptx::wgmma_fence();
  TB_UNROLL
  for (int i = first * kSlabs; i < (first + count) * kSlabs; ++i) {
    wgmma_elements(sums[i % kSlabs], operands[i % kSlabs][i / kSlabs], tokens + i / kSlabs * 2);
  }
  ptx::wgmma_commit();
}

// By mma.sync, whose sums lie as wgmma's do: there are no registers for a second tile of wgmma's.
template <class Plan>
TB_FN void multiply_blocks(const Unit<Plan>& unit, const u8* tokens, int lane,
                           float (&sums)[Plan::kSlabs][Plan::kTileM / 2]) {
  TB_NO_UNROLL
  for (int half = 0; half < 2; ++half) {
    u32 row = shared_address(tokens) + lane % 8 * 128 + ((4 * half + lane / 8) ^ lane % 8) * 16;
    TB_UNROLL
    for (int slab = 0; slab < Plan::kSlabs; ++slab) {
      const typename Plan::Weights::Block block(unit.codes[slab], unit.scales[slab], half);
      TB_UNROLL
      for (int tile = 0; tile < Plan::kTileM / 8; ++tile) {
        // This adds 0, but waits for an earlier tile. The assembler would otherwise start them all, and
        // spill.
        if (tile >= 4 && tile % 2 == 0) row += bit_cast<u32>(sums[slab][4 * tile - 9]) & threadIdx.y;
        u32 pairs[4];
        ptx::ldmatrix_x4(pairs, row + 1024 * tile);
        block.multiply(pairs, &sums[slab][4 * tile]);
      }
    }
  }
}

// One of the current stage's units, for any scales, and with nothing overlapped.
template <class Plan>
TB_FN void multiply_wide_unit(const Ring<Plan>& ring, u32 warp, int lane, int index,
                              float (&sums)[Plan::kSlabs][Plan::kTileM / 2]) {
  Unit<Plan> unit;
  unit.read(ring, warp, lane, index);
  if constexpr (kByBlocks<typename Plan::Weights>) {
    multiply_blocks(unit, ring.tokens() + index * Plan::kTileM * 128, lane, sums);
  } else {
    Operands operands[Plan::kSlabs];
    TB_UNROLL
    for (int slab = 0; slab < Plan::kSlabs; ++slab)
      Plan::Weights::unpack(unit.codes[slab], unit.scales[slab], operands[slab]);
    pin_all(sums);
    issue(operands, 0, 4, swizzled_rows(ring.tokens() + index * Plan::kTileM * 128), sums);
    ptx::wgmma_wait<0>();
    pin_all(sums);
  }
}

// Each team finishes a share of the tokens, and gets the others' sums for them through the ring's memory,
// which is idle by now. Calls finish(first tile of 8 tokens, its sums, tiles).
template <class Plan, class T, class Finish>
TB_FN void reduce_teams(u32 warp, int lane, T (&sums)[Plan::kTileM / 2], const Finish& finish) {
  struct alignas(16) Part {
    T values[4];
  };
  constexpr int kTiles = Plan::kTileM / 8;
  constexpr int kShare = ceil_div(kTiles, Plan::kTeams);
  const int team = warp / Plan::kTeamWarps % Plan::kTeams;
  const auto place = [&](int from, int token_tile) {
    const int index = (from * Plan::kTeamWarps + warp % Plan::kTeamWarps) * kTiles + token_tile;
    return reinterpret_cast<Part*>(shared_memory()) + 32 * index + lane;
  };
  if constexpr (Plan::kTeams > 1) {
    ptx::bar_sync(1, 32 * Plan::kMathWarps);
    TB_UNROLL
    for (int i = 0; i < kTiles; ++i) {
      if (i / kShare != team)
        *place(team, i) = {sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]};
    }
    ptx::bar_sync(1, 32 * Plan::kMathWarps);
  }
  TB_UNROLL
  for (int owner = 0; owner < ceil_div(kTiles, kShare); ++owner) {
    if (owner != team) continue;
    // Even shares get a constant, or else the compiler folds the teams' code into one slower copy.
    const int count = kTiles % kShare == 0 ? kShare : smaller(kShare, kTiles - owner * kShare);
    TB_UNROLL
    for (int i = owner * kShare; i < owner * kShare + count; ++i) {
      TB_UNROLL
      for (int other = 1; other < Plan::kTeams; ++other) {
        const Part part = *place((owner + other) % Plan::kTeams, i);
        TB_UNROLL
        for (int j = 0; j < 4; ++j) sums[4 * i + j] += part.values[j];
      }
    }
    finish(owner * kShare, sums + 4 * owner * kShare, count);
  }
}

}  // namespace tilebook::cuda
