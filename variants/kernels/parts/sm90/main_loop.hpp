// The loop over K of the kernels on bf16 wgmma: the warps that fill the ring, and those that multiply from
// it.
#pragma once

#include "warpgroups.hpp"

namespace tilebook::cuda {

// A tile, and the stages of K that a block multiplies for it.
struct Piece {
  int first_slab, first_token;
  int first_step, end_step;
};

// The tensor map fills what lies past the matrix with zeros.
template <class Plan>
TB_FN void load_weights(const Piece& piece, Ring<Plan>& ring, const TensorMap* map, u64 policy) {
  for (int step = piece.first_step; step < piece.end_step; ++step, ring.advance()) {
    ring.wait_until_empty();
    ptx::mbarrier_arrive_expect_tx(ring.full(), Plan::kWeightBytes);
    ptx::tensor_load_3d(shared_address(ring.weights()), map, 0, step * Plan::kUnits, piece.first_slab,
                        ring.full(), policy);
  }
}

// TMA is several times slower at filling rows with zeros than at loading them. So a last tile with too few
// tokens comes through `tail_map`, whose box is just those rows of one unit. The other rows keep what they
// held: their sums are never stored. The blocks that share their tokens take turns to load them for all.
template <class Plan>
TB_FN void load_tokens(const Piece& piece, Ring<Plan>& ring, int tokens, const TensorMap* map,
                       const TensorMap* tail_map) {
  constexpr int kTileM = Plan::kTileM, kMulticast = Plan::kMulticast;
  const int rows = smaller(tokens - piece.first_token, kTileM);
  for (int step = piece.first_step; step < piece.end_step; ++step, ring.advance()) {
    const u32 barrier = Plan::kQuantizers > 0 ? ring.landed() : ring.full();
    const auto load = [&](const TensorMap* from, int unit) {
      const u32 target = shared_address(ring.tokens()) + unit * kTileM * 128;
      if constexpr (kMulticast == 1) {
        ptx::tensor_load_3d(target, from, 0, piece.first_token, step * Plan::kUnits + unit, barrier,
                            ptx::kEvictNormal);
      } else if (step % kMulticast == static_cast<int>(blockIdx.x % kMulticast)) {
        ptx::tensor_load_3d_multicast(target, from, 0, piece.first_token, step * Plan::kUnits + unit, barrier,
                                      (1 << kMulticast) - 1, ptx::kEvictNormal);
      }
    };
    ring.wait_until_empty();
    ptx::mbarrier_arrive_expect_tx(barrier, rows * (Plan::kTokenBytes / kTileM));
    if (rows == kTileM) {
      load(map, 0);
      continue;
    }
    TB_UNROLL
    for (int unit = 0; unit < Plan::kUnits; ++unit) load(tail_map, unit);
  }
}

// The next group of kGroup matrix steps is unpacked while those before it are in flight. A warp waits at each
// instruction until the one before has started, so it overlaps more with small groups; large ones cost fewer
// instructions.
template <int kGroup, class Plan>
TB_FN void multiply_piece(const Piece& piece, Ring<Plan>& ring, u32 warp, int lane,
                          float (&sums)[Plan::kSlabs][Plan::kTileM / 2]) {
  static_assert(kGroup == 1 || kGroup == 2, "a larger group would overwrite operands that are in flight");
  using Weights = typename Plan::Weights;
  constexpr int kSlabs = Plan::kSlabs, kTileM = Plan::kTileM;
  constexpr int kInFlight = kGroup == 1 ? 2 : 1;
  Operands operands[kSlabs];
  u32 in_use = 0;  // the barrier of the stage that the instructions in flight read
  pin_all(sums);
  for (int step = piece.first_step; step < piece.end_step; ++step, ring.advance()) {
    ring.wait_until(ring.full());
    const u64 tokens = swizzled_rows(ring.tokens() + first_unit_of<Plan>(warp) * kTileM * 128);
    Unit<Plan> units[2];
    units[0].read(ring, warp, lane, first_unit_of<Plan>(warp));
    TB_UNROLL
    for (int index = 0; index < Plan::kTeamUnits; ++index) {
      const Unit<Plan>& unit = units[index % 2];
      if (index + 1 < Plan::kTeamUnits)
        units[1 - index % 2].read(ring, warp, lane, first_unit_of<Plan>(warp) + index + 1);
      TB_UNROLL
      for (int first = 0; first < 4; first += kGroup) {
        TB_UNROLL
        for (int i = first * kSlabs; i < (first + kGroup) * kSlabs; ++i) {
          Weights::unpack_step(unit.codes[i % kSlabs], unit.scales[i % kSlabs], i / kSlabs,
                               operands[i % kSlabs][i / kSlabs]);
        }
        issue(operands, first, kGroup, tokens + index * kTileM * 8, sums);
        ptx::wgmma_wait<kInFlight>();
        if (index == 0 && first == (kInFlight - 1) * kGroup && in_use != 0) release<Plan>(in_use, lane);
      }
    }
    in_use = ring.empty();
  }
  ptx::wgmma_wait<0>();
  pin_all(sums);
  if (in_use != 0) release<Plan>(in_use, lane);
  TB_UNROLL
  for (int i = 0; i < kSlabs * kTileM / 2; ++i)
    sums[i / (kTileM / 2)][i % (kTileM / 2)] *= Weights::kStepUndo;
}

// For any scales.
template <class Plan>
TB_FN void multiply_wide_piece(const Piece& piece, Ring<Plan>& ring, u32 warp, int lane,
                               float (&sums)[Plan::kSlabs][Plan::kTileM / 2]) {
  TB_NO_UNROLL
  for (int step = piece.first_step; step < piece.end_step; ++step, ring.advance()) {
    ring.wait_until(ring.full());
    TB_NO_UNROLL
    for (int index = 0; index < Plan::kTeamUnits; ++index)
      multiply_wide_unit(ring, warp, lane, first_unit_of<Plan>(warp) + index, sums);
    release<Plan>(ring.empty(), lane);
  }
}

}  // namespace tilebook::cuda
