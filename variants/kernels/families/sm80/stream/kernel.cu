// A GEMM for few tokens on mma.sync, sm_80 and later. Weights go from global memory straight into registers.
//
// The operands are swapped: weights fill the instruction's 16 rows, and tokens its 8 columns. A block's warps
// form WARPS_K groups, each with its own part of K. A group works in rounds of STAGES units: it converts that
// round's activations into its shared memory while the weights are on their way, and asks for the next
// round's as it uses them.
#include <problem.hpp>

#include "../../../parts/sm80/warp_tile.hpp"
#include "../steps.hpp"

using namespace tilebook;
using namespace tilebook::cuda;

namespace {

struct Config {
  using Problem = OpProblem;
  static constexpr int kTileM = TILE_M, kTileN = TILE_N, kK = TB_K;
  static constexpr int kWarpsN = WARPS_N, kWarpsK = WARPS_K, kSplitK = SPLIT_K;
  static constexpr bool kInCluster = IN_CLUSTER;
};
using Plan = WarpPlan<Config>;
using Weights = Plan::Weights;
constexpr int kSlabs = Plan::kSlabs, kWarps = Plan::kWarps;
constexpr u32 kAllUnits = Plan::kAllUnits;

constexpr int kGroupThreads = 32 * WARPS_N;
template <class Activations>
using Round = Staging<Plan, Activations, kGroupThreads, 8 * STAGES>;
constexpr int kRowBytes = Round<Bf16Activations>::kRowBytes;
constexpr u32 kShares = SPLIT_K * WARPS_K;
constexpr bool kOneRound = kAllUnits <= kShares * STAGES;

constexpr int kGroupSumsAt = WARPS_K * TILE_M * kRowBytes;
constexpr int kInboxAt = kGroupSumsAt + Plan::kGroupSumBytes;
static_assert(kInboxAt + Plan::Sums::kSharedBytes == SHARED_BYTES, "family.toml sizes the shared memory");

TB_FN void sync_group(int group) {
  if constexpr (WARPS_N == 1) {
    __syncwarp();
  } else {
    ptx::bar_sync(1 + group, kGroupThreads);
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(32 * kWarps, 1) void stream(TB_OPERANDS, const u8* units,
                                                                    const u16* converted, float* parts,
                                                                    u64 policy) {
  const OpProblem problem = TB_PROBLEM;
  const int lane = threadIdx.x % 32;
  const u32 warp = threadIdx.x / 32;
  const u32 group = warp / WARPS_N;
  const int part = blockIdx.x % SPLIT_K;
  const int first_slab = blockIdx.x / SPLIT_K * (TILE_N / 16);
  const int first_token = blockIdx.y * TILE_M;

  const int first_unit = Plan::first_unit_of<kShares>(part * WARPS_K + group);
  const int count = Plan::units_in<kShares>(part * WARPS_K + group);

  // Prologue: ask for the first round's activations and weights.
#if TB_FUSED
  Round<OpProblem::Activations> staging{problem.activations};
#else
  Round<Bf16Activations> staging{{converted}};
#endif
  staging.stride = 8 * kAllUnits;
  staging.first = i64{first_token} * staging.stride + 8 * first_unit;
  staging.tokens = smaller(problem.m - first_token, TILE_M);
  staging.thread = threadIdx.x % kGroupThreads;
  if constexpr (FUSED) staging.load(0, count);

  // Past the last slab, a warp reads that one again.
  const u8* slabs[kSlabs];
  TB_UNROLL
  for (int slab = 0; slab < kSlabs; ++slab) {
    const int index = smaller<int>(first_slab + warp % WARPS_N * kSlabs + slab, problem.pairs() / 8 - 1);
    slabs[slab] = units + (i64{index} * kAllUnits + first_unit) * Weights::kUnitBytes;
  }
  Plan::Unit ring[STAGES][kSlabs];
  const auto request = [&](int stage, int unit) {
    if (unit >= count) return;
    TB_UNROLL
    for (int slab = 0; slab < kSlabs; ++slab) {
      const u8* const source = slabs[slab] + i64{unit} * Weights::kUnitBytes;
      ring[stage][slab] = {ptx::ld_stream_v4(source + codes_offset(lane), policy),
                           Weights::stream_scales(source + scales_offset<Weights>(lane), policy)};
    }
  };
  TB_UNROLL
  for (int stage = 0; stage < STAGES; ++stage) request(stage, stage);

  // Set up the output while those loads are in flight.
  Plan::Sums tile(problem, parts, shared_memory() + kInboxAt, part);
  tile.start(first_slab, first_token);
  if constexpr (Plan::Sums::kPushes) {
    if (threadIdx.x == 0) {
      tile.init_barrier();
      ptx::fence_mbarrier_init();
    }
    ptx::cluster_arrive_relaxed();
  } else if constexpr (SPLIT_K > 1) {
    let_next_step_start();
  }
  if constexpr (!FUSED) {
    wait_for_step_before();
    staging.load(0, count);
  }

  // Main loop: one round of this group's units at a time.
  u8* const rows = shared_memory() + group * TILE_M * kRowBytes;
  const u32 operands = shared_address(rows) + lane % 8 * kRowBytes + lane / 8 * 16;
  Plan::WarpSums sums = {};
  TB_NO_UNROLL
  for (int unit = 0; unit < count; unit += STAGES) {
    const bool more = !kOneRound && unit + STAGES < count;
    // Always true. Without the branch, the assembler puts off some weights' loads until the activations have
    // come.
    if (problem.k != 0) staging.store(rows);
    if (more) staging.load(unit + STAGES, count);
    sync_group(group);
    TB_UNROLL
    for (int stage = 0; stage < STAGES; ++stage) {
      if (stage > 0 && unit + stage >= count) break;
      multiply_unit<Plan, true>(ring[stage], operands + 128 * stage, 8 * kRowBytes, sums);
      if constexpr (!kOneRound) request(stage, unit + stage + STAGES);
    }
    if (!more) break;
    sync_group(group);
  }

  // Epilogue: add the sums of the groups and of the cluster, and store them.
  if constexpr (Plan::Sums::kPushes) ptx::cluster_wait();
  reduce_groups<Plan>(tile, shared_memory() + kGroupSumsAt, sums, warp, lane);
}
