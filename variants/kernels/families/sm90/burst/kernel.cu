// A GEMM on mma.sync for sm_90a, for products so small that a block's operands fit in its shared memory
// whole.
//
// The last warp at once asks for all the block's weights, in pieces along K. The others meanwhile convert the
// activations, and then multiply the pieces as they land. No load waits for arithmetic, so the weights come
// as fast as memory can give them.
#include <problem.hpp>
#include <tilebook/ptx/tma.hpp>

#include "../../../parts/sm80/warp_tile.hpp"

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

constexpr int kBlockUnits = ceil_div<int>(kAllUnits, SPLIT_K);  // at most
constexpr int kPieces = ceil_div(kBlockUnits, WARPS_K);         // a piece has one unit for each warp
constexpr int kSlabBytes = kBlockUnits * Weights::kUnitBytes;

using Tokens = Staging<Plan, OpProblem::Activations, 32 * kWarps, 8 * kBlockUnits>;
constexpr int kTokensAt = TILE_N / 16 * kSlabBytes;
constexpr int kBarriersAt = kTokensAt + TILE_M * Tokens::kRowBytes;
constexpr int kGroupSumsAt = kBarriersAt + ceil_div(kPieces, 2) * 16;
constexpr int kInboxAt = kGroupSumsAt + Plan::kGroupSumBytes;
static_assert(kSlabs == 1, "a warp has 16 weight rows");
static_assert(kInboxAt + Plan::Sums::kSharedBytes == SHARED_BYTES, "family.toml sizes the shared memory");

TB_FN u32 barrier_of(int piece) { return shared_address(shared_memory()) + kBarriersAt + 8 * piece; }

// `first` is the block's first unit.
TB_FN void load_weights(const u8* first, int slabs, int units, u64 policy) {
  TB_NO_UNROLL
  for (int unit = 0; unit < units; unit += WARPS_K) {
    const u32 barrier = barrier_of(unit / WARPS_K);
    const int bytes = smaller(units - unit, WARPS_K) * Weights::kUnitBytes;
    ptx::mbarrier_arrive_expect_tx(barrier, slabs * bytes);
    TB_UNROLL
    for (int slab = 0; slab < TILE_N / 16; ++slab) {
      if (slab >= slabs) break;
      ptx::bulk_load(shared_address(shared_memory()) + slab * kSlabBytes + unit * Weights::kUnitBytes,
                     first + (slab * kAllUnits + unit) * Weights::kUnitBytes, bytes, barrier, policy);
    }
  }
}

// Past the last slab, shared memory holds anything, which reaches only sums that are never stored.
template <bool kWide>
TB_FN void multiply_piece(int piece, int units, u32 warp, int lane, Plan::WarpSums& sums) {
  while (!ptx::mbarrier_try_wait(barrier_of(piece), 0)) {
  }
  const int index = piece * WARPS_K + warp / WARPS_N;
  if (index >= units) return;
  const u8* const source = shared_memory() + warp % WARPS_N * kSlabBytes + index * Weights::kUnitBytes;
  const Plan::Unit unit[kSlabs] = {
      {*reinterpret_cast<const uint4*>(source + codes_offset(lane)),
       *reinterpret_cast<const Weights::Scales*>(source + scales_offset<Weights>(lane))}};
  const u32 tokens =
      shared_address(shared_memory()) + kTokensAt + lane % 8 * Tokens::kRowBytes + lane / 8 * 16;
  multiply_unit<Plan, kWide>(unit, tokens + 128 * index, 8 * Tokens::kRowBytes, sums);
}

}  // namespace

extern "C" __global__ __launch_bounds__(32 * kWarps + 32, 1) void burst(TB_OPERANDS, const u8* units,
                                                                        u64 policy) {
  const OpProblem problem = TB_PROBLEM;
  const int lane = threadIdx.x % 32;
  const u32 warp = threadIdx.x / 32;
  const int part = blockIdx.x % SPLIT_K;
  const int first_slab = blockIdx.x / SPLIT_K * (TILE_N / 16);
  const int first_token = blockIdx.y * TILE_M;
  const int first_unit = Plan::first_unit_of<SPLIT_K>(part);
  const int count = Plan::units_in<SPLIT_K>(part);
  Plan::Sums tile(problem, nullptr, shared_memory() + kInboxAt, part);

  // Loading warp: set up the barriers, and ask for every weight. The cluster's barrier also tells this
  // block's own warps that its barriers are ready.
  if (warp >= kWarps) {
    const bool elected = ptx::elect_one();
    if (elected) {
      TB_UNROLL
      for (int piece = 0; piece < kPieces; ++piece) ptx::mbarrier_init(barrier_of(piece), 1);
      tile.init_barrier();
      ptx::fence_mbarrier_init();
    }
    __syncwarp();
    ptx::cluster_arrive_relaxed();
    if (ptx::elect_one()) {
      load_weights(units + (i64{first_slab} * kAllUnits + first_unit) * Weights::kUnitBytes,
                   smaller(problem.pairs() / 8 - first_slab, TILE_N / 16), count, policy);
    }
    return;
  }

  // Maths warps: convert the activations into shared memory.
  Tokens tokens{problem.activations};
  tokens.stride = 8 * kAllUnits;
  tokens.first = i64{first_token} * tokens.stride + 8 * first_unit;
  tokens.tokens = smaller(problem.m - first_token, TILE_M);
  tokens.thread = threadIdx.x;
  tokens.load(0, count);
  const bool wide = Weights::is_wide(units + i64{problem.pairs() / 8} * kAllUnits * Weights::kUnitBytes);
  ptx::cluster_arrive_relaxed();
  tile.start(first_slab, first_token);
  tokens.store(shared_memory() + kTokensAt);
  ptx::cluster_wait();
  ptx::bar_sync(1, 32 * kWarps);

  // Main loop: multiply each piece as it lands.
  Plan::WarpSums sums = {};
  if (wide) {
    TB_NO_UNROLL
    for (int piece = 0; piece * WARPS_K < count; ++piece)
      multiply_piece<true>(piece, count, warp, lane, sums);
  } else {
    TB_UNROLL
    for (int piece = 0; piece < kPieces; ++piece) {
      if (piece * WARPS_K < count) multiply_piece<false>(piece, count, warp, lane, sums);
    }
    TB_UNROLL
    for (float& sum : sums[0]) sum *= Weights::kStepUndo;
  }

  // Epilogue: add the sums of the groups and of the cluster, and store them.
  reduce_groups<Plan>(tile, shared_memory() + kGroupSumsAt, sums, warp, lane);
}
