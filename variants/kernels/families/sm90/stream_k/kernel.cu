// A GEMM on wgmma whose blocks all get equal work, however many tiles there are. It has the warps and the
// ring of the wgmma family, with one team.
//
// There is one block for each multiprocessor. Where the tiles do not fill a last wave, the blocks share out
// those tiles' steps along K (see StreamedOrder). The block that has a tile's last step adds the others' fp32
// sums, always in one order, so results repeat bit for bit.
#include <problem.hpp>

#include "../../../parts/sm90/handover.hpp"
#include "../../../parts/sm90/main_loop.hpp"
#include "../../../parts/tile_order.hpp"
#include "../../sm80/steps.hpp"

using namespace tilebook;
using namespace tilebook::cuda;

namespace {

struct Config {
  using Problem = OpProblem;
  static constexpr int kTileM = TILE_M, kTileN = TILE_N, kTileK = 128, kOperandBytes = 2;
  static constexpr int kWarpgroups = WARPGROUPS, kTeams = 1, kQuantizers = 0, kThreads = THREADS;
  static constexpr int kMulticast = 1, kSplitK = 1;
  static constexpr bool kInCluster = false;
};
using Plan = WarpgroupPlan<Config>;
constexpr int kSlabs = Plan::kSlabs, kMathWarps = Plan::kMathWarps, kWeightWarp = Plan::kWeightWarp;
using Sums = TileSums<Config, GATHERERS>;

static_assert(Plan::kStageBytes == STAGE_BYTES && Sums::kSharedBytes == INBOX_BYTES,
              "family.toml sizes the shared memory");

struct Schedule {
  u32 row_tiles, token_tiles, steps;
  StreamedOrder order;
  TileSteps current;

  TB_FN Schedule(const OpProblem& problem, u32 streamed, u32 sharers)
      : row_tiles(ceil_div<u32>(problem.pairs(), TILE_N / 2)),
        token_tiles(ceil_div<u32>(problem.m, TILE_M)),
        steps(ceil_div<u32>(problem.k, Plan::kTileK)),
        order(blockIdx.x, gridDim.x, row_tiles * token_tiles, steps, streamed, sharers) {}

  TB_FN bool next(Piece& piece) {
    if (!order.next(current)) return false;
    const TileIndex at = banded_order<4, 1>(current.tile, token_tiles, row_tiles);
    piece = {static_cast<int>(at.n) * (TILE_N / 16), static_cast<int>(at.m) * TILE_M,
             static_cast<int>(current.first), static_cast<int>(current.end)};
    return true;
  }
};

}  // namespace

// Clears the flags, and converts the activations of an op that needs it.
extern "C" __global__ __launch_bounds__(256) void prepare(TB_OPERANDS, u16* converted, u32* flags,
                                                          int count) {
  let_next_step_start();
  for (int i = blockIdx.x * 256 + threadIdx.x; i < count; i += gridDim.x * 256) flags[i] = 0;
  if constexpr (CONVERTS != 0) convert_share<2>(TB_PROBLEM, converted);
}

extern "C" __global__ __launch_bounds__(THREADS, 1) void pipeline(
    TB_OPERANDS, const __grid_constant__ TensorMap weight_map, const __grid_constant__ TensorMap token_map,
    const __grid_constant__ TensorMap tail_map, const u8* units, float* parts, u32* flags, int stages,
    int streamed, int sharers) {
  const OpProblem problem = TB_PROBLEM;
  const int lane = threadIdx.x % 32;
  const u32 warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);  // the compiler then knows that it is uniform

  // Prologue: set up the barriers.
  Ring<Plan> ring(stages);
  if (ptx::elect_one()) {
    if (warp == kWeightWarp) ptx::prefetch_tensor_map(&weight_map);
    if (warp == kWeightWarp + 1 && problem.m >= TILE_M) ptx::prefetch_tensor_map(&token_map);
    if (warp == kWeightWarp + 1 && problem.m % TILE_M != 0) ptx::prefetch_tensor_map(&tail_map);
    ring.init_barriers(warp);
    ptx::fence_proxy_async();
  }
  Schedule schedule(problem, streamed, sharers);
  Piece piece;
  __syncthreads();

  // Loading warps: fill the ring.
  if (warp >= kMathWarps) {
    ptx::setmaxnreg_dec<LOADER_REGISTERS>();
    if (warp == kWeightWarp && ptx::elect_one()) {
      while (schedule.next(piece)) load_weights(piece, ring, &weight_map, ptx::kEvictNormal);
    } else if (warp == kWeightWarp + 1 && ptx::elect_one()) {
      if constexpr (CONVERTS != 0) wait_for_step_before();
      while (schedule.next(piece)) load_tokens(piece, ring, problem.m, &token_map, &tail_map);
    }
    return;
  }

  // Maths warps: the main loop over each piece's part of K.
  ptx::setmaxnreg_inc<MORE_REGISTERS>();
  const bool wide =
      Plan::Weights::is_wide(units + i64{problem.pairs() / 8} * (problem.k / 64) * Plan::Weights::kUnitBytes);
  const Handover<kMathWarps, kSlabs, TILE_M / 2> handover{parts, flags, warp, lane};
  Sums tile(problem, nullptr, ring.inbox(), 0);
  while (schedule.next(piece)) {
    float sums[kSlabs][TILE_M / 2] = {};
    tile.start(piece.first_slab, piece.first_token);
    wide ? multiply_wide_piece(piece, ring, warp, lane, sums)
         : multiply_piece<2>(piece, ring, warp, lane, sums);

    // Epilogue: hand the sums over; or add those of the blocks before, and store the tile.
    wait_for_step_before();
    if (schedule.current.end < schedule.steps) {
      handover.give(sums);
      continue;
    }
    TB_NO_UNROLL
    for (u32 block = blockIdx.x;
         schedule.current.first > 0 && schedule.order.starts_inside(block, schedule.current.tile);)
      handover.add(--block, sums);
    TB_UNROLL
    for (int slab = 0; slab < kSlabs; ++slab) tile.finish(warp * kSlabs + slab, 0, sums[slab], TILE_M / 8);
  }
}
