// A warp-specialised GEMM on wgmma and TMA, for sm_90a.
//
// The operands are swapped: weights are unpacked in registers into the instruction's 64 rows, and the tokens,
// in shared memory, are its columns. A block's warps have these roles, in this order:
//
//   TEAMS x WARPGROUPS x 4   unpack and multiply, then store; each team takes its share of every stage's K
//   QUANTIZERS x 4           round the activations in place after they land, if no earlier step has
//   1                        loads weights
//   1                        loads activations, so that it alone waits for an earlier step
//
// One warpgroup hardly overlaps its unpacking with its own matrix steps. Teams put several to work on a tile
// that has too few rows to share out.
//
// The blocks of a cluster either split K, or share their tokens and take turns to load them for all. Without
// a split or teams, a block goes on to further tiles, and loads the next one while it stores the last.
#include <tilebook/ptx/wgmma.hpp>

#include "ring.hpp"

using namespace tilebook;
using namespace tilebook::cuda;

namespace {

// Rows of 128 bytes with the 128-byte swizzle, 1024 bytes from one group of 8 to the next.
TB_FN u64 descriptor_of(const u8* tile) {
  return u64{1} << 62 | u64{1024 / 16} << 32 | (shared_address(tile) & 0x3FFFF) / 16;
}

TB_FN void release(u32 empty, int lane) {
  if constexpr (MULTICAST == 1) {
    if (lane == 0) ptx::mbarrier_arrive(empty);
  } else if (lane < MULTICAST) {
    ptx::mbarrier_arrive_cluster(ptx::mapa(empty, lane));
  }
}

TB_FN void pin_all(float (&sums)[kSlabs][TILE_M / 2]) {
  TB_UNROLL
  for (int i = 0; i < kSlabs * TILE_M / 2; ++i) ptx::pin(sums[i / (TILE_M / 2)][i % (TILE_M / 2)]);
}

TB_FN int first_slab_of(u32 warp) { return (TEAMS == 1 ? warp : warp % kTeamWarps) * kSlabs; }

// A lane's share of one of its team's units in the current stage, and that unit's tokens.
struct Unit {
  uint4 codes[kSlabs];
  Weights::Scales scales[kSlabs];
  u64 tokens;

  TB_FN void read(const Ring& ring, u32 warp, int lane, int index) {
    const int first = warp / kTeamWarps % TEAMS * kTeamUnits;
    tokens = descriptor_of(ring.tokens() + first * TILE_M * 128) + index * TILE_M * 8;
    TB_UNROLL
    for (int slab = 0; slab < kSlabs; ++slab) {
      const u8* const source =
          ring.weights() + (first_slab_of(warp) + slab) * kSlabBytes + (first + index) * Weights::kUnitBytes;
      codes[slab] = *reinterpret_cast<const uint4*>(source + codes_offset(lane));
      scales[slab] = *reinterpret_cast<const Weights::Scales*>(source + scales_offset<Weights>(lane));
    }
  }
};

// Issues `count` of a unit's matrix steps, from `first` on, as one group.
TB_FN void issue(Operands (&operands)[kSlabs], int first, int count, u64 tokens,
                 float (&sums)[kSlabs][TILE_M / 2]) {
  TB_UNROLL
  for (int i = first * kSlabs; i < (first + count) * kSlabs; ++i) {
    TB_UNROLL
    for (u32& pair : operands[i % kSlabs][i / kSlabs]) ptx::pin(pair);
  }
  ptx::wgmma_fence();
  TB_UNROLL
  for (int i = first * kSlabs; i < (first + count) * kSlabs; ++i) {
    ptx::wgmma_bf16(sums[i % kSlabs], operands[i % kSlabs][i / kSlabs], tokens + i / kSlabs * 2);
  }
  ptx::wgmma_commit();
}

// The next group is unpacked while those before it are in flight. A warp waits at each instruction until the
// one before has started, so it overlaps more with small groups; large ones cost fewer instructions.
TB_FN void multiply_tile(const Work& work, Ring& ring, u32 warp, int lane,
                         float (&sums)[kSlabs][TILE_M / 2]) {
  constexpr int kInFlight = GROUP == 1 ? 2 : 1;
  Operands operands[kSlabs];
  u32 in_use = 0;  // the barrier of the stage that the instructions in flight read
  pin_all(sums);
  for (int step = work.first_step; step < work.last_step; ++step, ring.advance()) {
    ring.wait_until(ring.full());
    Unit units[2];
    units[0].read(ring, warp, lane, 0);
    TB_UNROLL
    for (int index = 0; index < kTeamUnits; ++index) {
      const Unit& unit = units[index % 2];
      if (index + 1 < kTeamUnits) units[1 - index % 2].read(ring, warp, lane, index + 1);
      TB_UNROLL
      for (int first = 0; first < 4; first += GROUP) {
        TB_UNROLL
        for (int i = first * kSlabs; i < (first + GROUP) * kSlabs; ++i) {
          Weights::unpack_step(unit.codes[i % kSlabs], unit.scales[i % kSlabs], i / kSlabs,
                               operands[i % kSlabs][i / kSlabs]);
        }
        issue(operands, first, GROUP, unit.tokens, sums);
        ptx::wgmma_wait<kInFlight>();
        if (index == 0 && first == (kInFlight - 1) * GROUP && in_use != 0) release(in_use, lane);
      }
    }
    in_use = ring.empty();
  }
  ptx::wgmma_wait<0>();
  pin_all(sums);
  if (in_use != 0) release(in_use, lane);
  TB_UNROLL
  for (int i = 0; i < kSlabs * TILE_M / 2; ++i)
    sums[i / (TILE_M / 2)][i % (TILE_M / 2)] *= Weights::kStepUndo;
}

// For any scales, and with nothing overlapped.
TB_FN void multiply_wide_tile(const Work& work, Ring& ring, u32 warp, int lane,
                              float (&sums)[kSlabs][TILE_M / 2]) {
  TB_NO_UNROLL
  for (int step = work.first_step; step < work.last_step; ++step, ring.advance()) {
    ring.wait_until(ring.full());
    TB_NO_UNROLL
    for (int index = 0; index < kTeamUnits; ++index) {
      Unit unit;
      unit.read(ring, warp, lane, index);
      Operands operands[kSlabs];
      TB_UNROLL
      for (int slab = 0; slab < kSlabs; ++slab)
        Weights::unpack(unit.codes[slab], unit.scales[slab], operands[slab]);
      pin_all(sums);
      issue(operands, 0, 4, unit.tokens, sums);
      ptx::wgmma_wait<0>();
      pin_all(sums);
    }
    release(ring.empty(), lane);
  }
}

// Each team finishes a share of the tokens, and gets the others' sums for them through the ring's memory,
// which is idle by now.
TB_FN void hand_over(const Sums& tile, u32 warp, int lane, float (&sums)[TILE_M / 2]) {
  constexpr int kTiles = TILE_M / 8;
  constexpr int kShare = ceil_div(kTiles, TEAMS);
  const int team = warp / kTeamWarps;
  const auto place = [&](int from, int token_tile) {
    const int index = (from * kTeamWarps + warp % kTeamWarps) * kTiles + token_tile;
    return reinterpret_cast<Fragment*>(shared_memory()) + 32 * index + lane;
  };
  ptx::bar_sync(1, 32 * kMathWarps);
  TB_UNROLL
  for (int i = 0; i < kTiles; ++i) {
    if (i / kShare != team) *place(team, i) = fragment_at(sums + 4 * i);
  }
  ptx::bar_sync(1, 32 * kMathWarps);
  TB_UNROLL
  for (int owner = 0; owner < kTiles / kShare; ++owner) {
    if (owner != team) continue;
    TB_UNROLL
    for (int i = owner * kShare; i < (owner + 1) * kShare; ++i) {
      TB_UNROLL
      for (int other = 1; other < TEAMS; ++other) {
        const Fragment part = *place((owner + other) % TEAMS, i);
        sums[4 * i] += part.x;
        sums[4 * i + 1] += part.y;
        sums[4 * i + 2] += part.z;
        sums[4 * i + 3] += part.w;
      }
    }
    tile.add(first_slab_of(warp), owner * kShare, sums + 4 * owner * kShare, kShare);
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(THREADS, 1) void pipeline(
    TB_OPERANDS, const __grid_constant__ TensorMap weight_map, const __grid_constant__ TensorMap token_map,
    const u8* units, float* parts, int stages, u64 policy) {
  const Problem problem = TB_PROBLEM;
  const int lane = threadIdx.x % 32;
  const u32 warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);  // the compiler then knows that it is uniform
  Ring ring(stages);
  Sums tile(problem, parts, ring.inbox(), blockIdx.x % SPLIT_K);
  if (ptx::elect_one()) {
    if (warp == kWeightWarp) ptx::prefetch_tensor_map(&weight_map);
    if (warp == kWeightWarp + 1) ptx::prefetch_tensor_map(&token_map);
    ring.open(warp);
    if (warp == THREADS / 32 - 1) tile.open();
    MULTICAST > 1 || Sums::kPushes ? ptx::fence_mbarrier_init() : ptx::fence_proxy_async();
  }
  const Work work(problem);
  __syncthreads();
  if constexpr (MULTICAST > 1 || Sums::kPushes) ptx::cluster_arrive_relaxed();
  if constexpr (SPLIT_K > 1 && !Sums::kPushes) let_next_step_start();

  if (warp >= kMathWarps) {
    if constexpr (MORE_REGISTERS != 0) ptx::setmaxnreg_dec<40>();
    if (warp == kWeightWarp) {
      if (ptx::elect_one()) load_weights(work, ring, &weight_map, policy);
    } else if (warp == kWeightWarp + 1) {
      if constexpr (MULTICAST > 1) ptx::cluster_wait();
      if (ptx::elect_one()) load_tokens(work, ring, &token_map);
    } else if constexpr (QUANTIZERS > 0) {
      quantize_tokens(work, ring, threadIdx.x - 32 * kMathWarps);
    }
    return;
  }

  if constexpr (MORE_REGISTERS != 0) ptx::setmaxnreg_inc<232>();
  const bool wide =
      Weights::is_wide(units + i64{problem.pairs() / 8} * (problem.k / 64) * Weights::kUnitBytes);
  if constexpr (MULTICAST > 1 || Sums::kPushes) ptx::cluster_wait();
  work.for_each_tile([&](int first_slab, int first_token) {
    float sums[kSlabs][TILE_M / 2] = {};
    tile.at(first_slab, first_token);
    wide ? multiply_wide_tile(work, ring, warp, lane, sums) : multiply_tile(work, ring, warp, lane, sums);
    if constexpr (TEAMS > 1) {
      hand_over(tile, warp, lane, sums[0]);
    } else {
      TB_UNROLL
      for (int slab = 0; slab < kSlabs; ++slab) tile.add(warp * kSlabs + slab, 0, sums[slab], TILE_M / 8);
    }
    tile.finish(warp, kMathWarps);
  });
  // The other blocks may still be releasing stages on this one's barriers.
  if constexpr (MULTICAST > 1) {
    ptx::cluster_arrive_relaxed();
    ptx::cluster_wait();
  }
}
