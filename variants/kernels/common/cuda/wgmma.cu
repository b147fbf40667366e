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
#include "warpgroups.hpp"

using namespace tilebook;
using namespace tilebook::cuda;

namespace {

// The operands of a unit's four steps are one set of registers, and those in flight must not be overwritten.
static_assert(GROUP == 1 || GROUP == 2);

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
    const u64 tokens = swizzled_rows(ring.tokens() + first_unit_of(warp) * TILE_M * 128);
    Unit units[2];
    units[0].read(ring, warp, lane, first_unit_of(warp));
    TB_UNROLL
    for (int index = 0; index < kTeamUnits; ++index) {
      const Unit& unit = units[index % 2];
      if (index + 1 < kTeamUnits)
        units[1 - index % 2].read(ring, warp, lane, first_unit_of(warp) + index + 1);
      TB_UNROLL
      for (int first = 0; first < 4; first += GROUP) {
        TB_UNROLL
        for (int i = first * kSlabs; i < (first + GROUP) * kSlabs; ++i) {
          Weights::unpack_step(unit.codes[i % kSlabs], unit.scales[i % kSlabs], i / kSlabs,
                               operands[i % kSlabs][i / kSlabs]);
        }
        issue(operands, first, GROUP, tokens + index * TILE_M * 8, sums);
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

// For any scales.
TB_FN void multiply_wide_tile(const Work& work, Ring& ring, u32 warp, int lane,
                              float (&sums)[kSlabs][TILE_M / 2]) {
  TB_NO_UNROLL
  for (int step = work.first_step; step < work.last_step; ++step, ring.advance()) {
    ring.wait_until(ring.full());
    TB_NO_UNROLL
    for (int index = 0; index < kTeamUnits; ++index)
      multiply_wide_unit(ring, warp, lane, first_unit_of(warp) + index, sums);
    release(ring.empty(), lane);
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(THREADS, 1) void pipeline(
    TB_OPERANDS, const __grid_constant__ TensorMap weight_map, const __grid_constant__ TensorMap token_map,
    const __grid_constant__ TensorMap tail_map, const u8* units, float* parts, int stages, u64 policy) {
  const Problem problem = TB_PROBLEM;
  const int lane = threadIdx.x % 32;
  const u32 warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);  // the compiler then knows that it is uniform
  Ring ring(stages);
  Sums tile(problem, parts, ring.inbox(), blockIdx.x % SPLIT_K);
  if (ptx::elect_one()) {
    if (warp == kWeightWarp) ptx::prefetch_tensor_map(&weight_map);
    if (warp == kWeightWarp + 1 && problem.m >= TILE_M) ptx::prefetch_tensor_map(&token_map);
    if (warp == kWeightWarp + 1 && problem.m % TILE_M != 0) ptx::prefetch_tensor_map(&tail_map);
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
      if (ptx::elect_one()) load_tokens(work, ring, problem.m, &token_map, &tail_map);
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
      hand_over(warp, lane, sums[0], [&](int first, float* share, int count) {
        tile.send(first_slab_of(warp), first, share, count);
        tile.finish(first_slab_of(warp), first, share, count);
      });
    } else {
      TB_UNROLL
      for (int slab = 0; slab < kSlabs; ++slab) tile.send(warp * kSlabs + slab, 0, sums[slab], TILE_M / 8);
      TB_UNROLL
      for (int slab = 0; slab < kSlabs; ++slab) tile.finish(warp * kSlabs + slab, 0, sums[slab], TILE_M / 8);
    }
  });
  // The other blocks may still be releasing stages on this one's barriers.
  if constexpr (MULTICAST > 1) {
    ptx::cluster_arrive_relaxed();
    ptx::cluster_wait();
  }
}
