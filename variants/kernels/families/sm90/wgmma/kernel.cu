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
#include <problem.hpp>

#include "../../../parts/sm80/sums.hpp"
#include "../../../parts/sm90/main_loop.hpp"
#include "../../../parts/tile_order.hpp"
#include "../../sm80/steps.hpp"

using namespace tilebook;
using namespace tilebook::cuda;

namespace {

struct Config {
  using Problem = OpProblem;
  static constexpr int kTileM = TILE_M, kTileN = TILE_N, kTileK = TILE_K, kOperandBytes = 2;
  static constexpr int kWarpgroups = WARPGROUPS, kTeams = TEAMS, kQuantizers = QUANTIZERS, kThreads = THREADS;
  static constexpr int kMulticast = MULTICAST, kSplitK = SPLIT_K;
  static constexpr bool kInCluster = IN_CLUSTER;
};
using Plan = WarpgroupPlan<Config>;
constexpr int kSlabs = Plan::kSlabs, kMathWarps = Plan::kMathWarps, kWeightWarp = Plan::kWeightWarp;
using Weights = Plan::Weights;
using Sums = TileSums<Config, GATHERERS>;

static_assert(Plan::kStageBytes == STAGE_BYTES && Sums::kSharedBytes == INBOX_BYTES,
              "family.toml sizes the shared memory");
static_assert(MULTICAST == 1 || SPLIT_K == 1, "a cluster either shares its tokens or splits K");

// A block's tiles, and its steps along K.
struct Schedule {
  static constexpr u32 kBand = TILE_M * TILE_N >= 24576 ? 4 : 1;

  u32 row_tiles;
  u32 token_tiles;
  int first_step;
  int end_step;

  TB_FN explicit Schedule(const OpProblem& problem)
      : row_tiles(ceil_div<u32>(problem.pairs(), TILE_N / 2 * MULTICAST) * MULTICAST),
        token_tiles(ceil_div<u32>(problem.m, TILE_M)) {
    const u32 steps = ceil_div<u32>(problem.k, TILE_K);
    first_step = steps * (blockIdx.x % SPLIT_K) / SPLIT_K;
    end_step = steps * (blockIdx.x % SPLIT_K + 1) / SPLIT_K;
  }

  template <class Visit>
  TB_FN void for_each_tile(const Visit& visit) const {
    u32 tile = blockIdx.x / SPLIT_K;
    do {
      const TileIndex at = banded_order<kBand, MULTICAST>(tile, token_tiles, row_tiles);
      visit(Piece{static_cast<int>(at.n) * (TILE_N / 16), static_cast<int>(at.m) * TILE_M, first_step,
                  end_step});
      tile += gridDim.x;
    } while (SPLIT_K == 1 && TEAMS == 1 && tile < row_tiles * token_tiles);
  }
};

// The swizzle keeps each block of 32 in four neighbouring chunks, so threads take the chunks as they lie: as
// much of a block as they can, in an order that avoids bank conflicts.
TB_FN void quantize_tokens(const Schedule& schedule, Ring<Plan> ring, u32 thread) {
  constexpr int kThreads = 128 * larger(QUANTIZERS, 1);
  constexpr int kChunks = QUANTIZERS > 0 ? Plan::kTokenBytes / 16 / kThreads : 1;
  constexpr int kRun = smaller(kChunks, 4);
  const u32 first = thread * kRun + thread * kRun / 8 % kRun;
  schedule.for_each_tile([&](const Piece& piece) {
    for (int step = piece.first_step; step < piece.end_step; ++step, ring.advance()) {
      const auto place = [&](int i) {
        return reinterpret_cast<uint4*>(ring.tokens()) + (first ^ i % kRun) + i / kRun * kRun * kThreads;
      };
      ring.wait_until(ring.landed());
      uint4 chunks[kChunks];
      TB_UNROLL
      for (int i = 0; i < kChunks; ++i) chunks[i] = *place(i);
      u32 pairs[kChunks][4];
      QuantizedActivations::convert<kRun>(chunks, pairs);
      TB_UNROLL
      for (int i = 0; i < kChunks; ++i) *place(i) = to_chunk(pairs[i]);
      ptx::fence_proxy_async();
      __syncwarp();
      if (thread % 32 == 0) ptx::mbarrier_arrive(ring.full());
    }
  });
}

}  // namespace

extern "C" __global__ __launch_bounds__(THREADS, 1) void pipeline(
    TB_OPERANDS, const __grid_constant__ TensorMap weight_map, const __grid_constant__ TensorMap token_map,
    const __grid_constant__ TensorMap tail_map, const u8* units, float* parts, int stages, u64 policy) {
  const OpProblem problem = TB_PROBLEM;
  const int lane = threadIdx.x % 32;
  const u32 warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);  // the compiler then knows that it is uniform

  // Prologue: set up the barriers.
  Ring<Plan> ring(stages);
  Sums tile(problem, parts, ring.inbox(), blockIdx.x % SPLIT_K);
  if (ptx::elect_one()) {
    if (warp == kWeightWarp) ptx::prefetch_tensor_map(&weight_map);
    if (warp == kWeightWarp + 1 && problem.m >= TILE_M) ptx::prefetch_tensor_map(&token_map);
    if (warp == kWeightWarp + 1 && problem.m % TILE_M != 0) ptx::prefetch_tensor_map(&tail_map);
    ring.init_barriers(warp);
    if (warp == THREADS / 32 - 1) tile.init_barrier();
    MULTICAST > 1 || Sums::kPushes ? ptx::fence_mbarrier_init() : ptx::fence_proxy_async();
  }
  const Schedule schedule(problem);
  __syncthreads();
  if constexpr (MULTICAST > 1 || Sums::kPushes) ptx::cluster_arrive_relaxed();
  if constexpr (SPLIT_K > 1 && !Sums::kPushes) let_next_step_start();

  // Loading and quantizing warps: fill the ring.
  if (warp >= kMathWarps) {
    if constexpr (MORE_REGISTERS != 0) ptx::setmaxnreg_dec<LOADER_REGISTERS>();
    if (warp == kWeightWarp) {
      if (!ptx::elect_one()) return;
      schedule.for_each_tile([&](const Piece& piece) { load_weights(piece, ring, &weight_map, policy); });
    } else if (warp == kWeightWarp + 1) {
      if constexpr (MULTICAST > 1) ptx::cluster_wait();
      if (!ptx::elect_one()) return;
      if constexpr (CONVERTS != 0) wait_for_step_before();
      schedule.for_each_tile(
          [&](const Piece& piece) { load_tokens(piece, ring, problem.m, &token_map, &tail_map); });
    } else if constexpr (QUANTIZERS > 0) {
      quantize_tokens(schedule, ring, threadIdx.x - 32 * kMathWarps);
    }
    return;
  }

  // Maths warps: the main loop over K for each tile.
  if constexpr (MORE_REGISTERS != 0) ptx::setmaxnreg_inc<MORE_REGISTERS>();
  const bool wide =
      Weights::is_wide(units + i64{problem.pairs() / 8} * (problem.k / 64) * Weights::kUnitBytes);
  if constexpr (MULTICAST > 1 || Sums::kPushes) ptx::cluster_wait();
  schedule.for_each_tile([&](const Piece& piece) {
    float sums[kSlabs][TILE_M / 2] = {};
    tile.start(piece.first_slab, piece.first_token);
    wide ? multiply_wide_piece(piece, ring, warp, lane, sums)
         : multiply_piece<GROUP>(piece, ring, warp, lane, sums);

    // Epilogue: add the sums of the teams and of the cluster, and store them.
    if constexpr (TEAMS > 1) {
      reduce_teams<Plan>(warp, lane, sums[0], [&](int first, float* share, int count) {
        tile.send(first_slab_of<Plan>(warp), first, share, count);
        tile.finish(first_slab_of<Plan>(warp), first, share, count);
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
