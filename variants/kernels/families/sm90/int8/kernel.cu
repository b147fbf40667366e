// mxfp4_gemm on 8-bit wgmma, for sm_90a. It has the warps and the ring of the wgmma family, and one tile
// a block.
//
// A tile with a token or a weight row that does not fit (see folding.hpp) is multiplied in bf16 instead. The
// loading warps do not wait for that verdict: they load the first stages for 8 bits, and if that was wrong,
// those stages are thrown away. A stage then holds half as much of K.
#include <problem.hpp>

#include "../../../parts/sm80/sums.hpp"
#include "../../../parts/sm90/warpgroups.hpp"
#include "folding.hpp"

using namespace tilebook;
using namespace tilebook::cuda;

namespace {

struct Config {
  using Problem = OpProblem;
  static constexpr int kTileM = TILE_M, kTileN = TILE_N, kTileK = TILE_K, kOperandBytes = 1;
  static constexpr int kWarpgroups = WARPGROUPS, kTeams = TEAMS, kQuantizers = QUANTIZERS, kThreads = THREADS;
  static constexpr int kMulticast = MULTICAST, kSplitK = SPLIT_K;
  static constexpr bool kInCluster = IN_CLUSTER;
};
using Plan = WarpgroupPlan<Config>;
constexpr int kUnits = Plan::kUnits, kMathWarps = Plan::kMathWarps, kWeightWarp = Plan::kWeightWarp;

static_assert(Plan::kStageBytes == STAGE_BYTES, "family.toml sizes the stages");
static_assert(Plan::kSlabs == 1 && Plan::kTeamUnits % 2 == 0,
              "a warp takes one slab, and whole rows of 128 bytes of tokens");

constexpr int kSteps = ceil_div(TB_K, TILE_K);
constexpr int kAhead = smaller(kSteps, 2);  // stages that are loaded before the verdict

// What the warps that multiply find out before they start. It follows the ring.
struct FitCheck {
  float factors[TILE_M];  // the tokens'
  int excesses[TILE_M];
  u32 misfits[kMathWarps];
  alignas(16) u64 done;  // a barrier

  // Waits for the verdict.
  TB_FN bool all_fit() const {
    while (!ptx::mbarrier_try_wait(shared_address(&done), 0)) {
    }
    u32 any = 0;
    TB_UNROLL
    for (const u32 misfit : misfits) any |= misfit;
    return any == 0;
  }
};
static_assert(sizeof(FitCheck) == CHECK_BYTES, "family.toml sizes the shared memory");

// Calls load(step, in 8 bits) for each stage, once it is empty.
template <class Load>
TB_FN void fill_stages(Ring<Plan>& ring, const FitCheck& check, const Load& load) {
  int step = 0;
  for (; step < kAhead; ++step, ring.advance()) load(step, true);
  const bool folded = check.all_fit();
  TB_NO_UNROLL
  for (step = folded ? kAhead : 0; step < (folded ? kSteps : 2 * kSteps); ++step, ring.advance()) {
    ring.wait_until_empty();
    load(step, folded);
  }
}

// A unit is unpacked while the one before is in flight.
TB_FN void multiply_folded(Ring<Plan>& ring, u32 tops, u32 warp, int lane, int (&sums)[1][TILE_M / 2]) {
  u32 operands[2][2][4];
  u32 in_use = 0;  // the barrier of the stage that the instructions in flight read
  const int first = first_unit_of<Plan>(warp);
  pin_all(sums);
  TB_NO_UNROLL
  for (int step = 0; step < kSteps; ++step, ring.advance()) {
    ring.wait_until(ring.full());
    Unit<Plan> units[Plan::kTeamUnits];
    TB_UNROLL
    for (int i = 0; i < Plan::kTeamUnits; ++i) units[i].read(ring, warp, lane, first + i);
    const u64 tokens = swizzled_rows(ring.tokens() + first / 2 * TILE_M * 128);
    TB_UNROLL
    for (int i = 0; i < Plan::kTeamUnits; ++i) {
      TB_UNROLL
      for (int block = 0; block < 2; ++block)
        unpack_folded(units[i].codes[0], units[i].scales[0], tops, block, operands[i % 2][block]);
      pin_all(operands[i % 2]);
      ptx::wgmma_fence();
      TB_UNROLL
      for (int block = 0; block < 2; ++block)
        ptx::wgmma_u8_s8(sums[0], operands[i % 2][block],
                         tokens + i / 2 * TILE_M * 8 + i % 2 * 4 + block * 2);
      ptx::wgmma_commit();
      ptx::wgmma_wait<1>();
      if (i == 0 && in_use != 0) release<Plan>(in_use, lane);
    }
    in_use = ring.empty();
  }
  ptx::wgmma_wait<0>();
  pin_all(sums);
}

TB_FN void multiply_unfolded(Ring<Plan>& ring, u32 warp, int lane, float (&sums)[1][TILE_M / 2]) {
  TB_NO_UNROLL
  for (int step = -kAhead; step < 2 * kSteps; ++step, ring.advance()) {
    ring.wait_until(ring.full());
    TB_NO_UNROLL
    for (int index = 0; step >= 0 && index < kUnits / 2; ++index) {
      if ((step * kUnits / 2 + index) % TEAMS == warp / Plan::kTeamWarps)
        multiply_wide_unit(ring, warp, lane, index, sums);
    }
    release<Plan>(ring.empty(), lane);
  }
}

}  // namespace

// Each of the first `m` blocks quantizes a token, to bf16 in `converted` and to integers in `folded`. In the
// others, each warp finds the `tops` of a slab of weights, and prefetches its start.
extern "C" __global__ __launch_bounds__(32 * kTokenWarps) void fold_operands(const uint4* a, const u8* units,
                                                                             int m, int n, uint4* converted,
                                                                             uint4* folded, int* notes,
                                                                             u32* tops) {
  let_next_step_start();
  const u32 lane = threadIdx.x % 32;
  const u32 warp = threadIdx.x / 32;
  if (blockIdx.x < m) {
    const i64 first = i64{blockIdx.x} * (TB_K / 16);
    const int note = fold_token(a + 2 * first, converted + 2 * first, folded + first);
    if (lane == 0) notes[i64{blockIdx.x} * kTokenWarps + warp] = note;
    return;
  }
  constexpr int kBytes = kRowUnits * Mxfp4Weights::kUnitBytes;
  const int slab = (blockIdx.x - m) * kTokenWarps + warp;
  if (slab >= n / 16) return;
  const u8* const first = units + i64{slab} * kBytes;
  const u32 found = tops_of(first, lane);
  if (lane % 4 == 0) tops[8 * slab + lane / 4] = found;
  for (int at = 128 * lane; at < smaller(1024 * PREFETCH, kBytes); at += 128 * 32)
    ptx::prefetch_l2(first + at);
}

extern "C" __global__ __launch_bounds__(THREADS, 1) void pipeline(
    TB_OPERANDS, const __grid_constant__ TensorMap weight_map, const __grid_constant__ TensorMap folded_map,
    const __grid_constant__ TensorMap converted_map, const int* notes, const u32* all_tops) {
  const OpProblem problem = TB_PROBLEM;
  const int lane = threadIdx.x % 32;
  const u32 warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);  // the compiler then knows that it is uniform
  const int first_slab = blockIdx.x * (TILE_N / 16);
  const int first_token = blockIdx.y * TILE_M;

  // Prologue: set up the barriers.
  Ring<Plan> ring(STAGES);
  FitCheck& check = *reinterpret_cast<FitCheck*>(ring.inbox());
  if (ptx::elect_one()) {
    if (warp == kWeightWarp) ptx::prefetch_tensor_map(&weight_map);
    if (warp == kWeightWarp + 1) ptx::prefetch_tensor_map(&folded_map);
    ring.init_barriers(warp);
    if (warp == kWeightWarp + 1) ptx::mbarrier_init(shared_address(&check.done), kMathWarps);
    ptx::fence_proxy_async();
  }
  __syncthreads();

  // Loading warps: fill the ring.
  if (warp >= kMathWarps) {
    if constexpr (MORE_REGISTERS != 0) ptx::setmaxnreg_dec<40>();
    if (warp == kWeightWarp && ptx::elect_one()) {
      fill_stages(ring, check, [&](int step, bool folded) {
        ptx::mbarrier_arrive_expect_tx(ring.full(), Plan::kWeightBytes);
        ptx::tensor_load_3d(shared_address(ring.weights()), &weight_map, 0,
                            step * (folded ? kUnits : kUnits / 2), first_slab, ring.full(),
                            ptx::kEvictNormal);
      });
    } else if (warp == kWeightWarp + 1 && ptx::elect_one()) {
      wait_for_step_before();
      fill_stages(ring, check, [&](int step, bool folded) {
        ptx::mbarrier_arrive_expect_tx(ring.full(), Plan::kTokenBytes);
        ptx::tensor_load_3d(shared_address(ring.tokens()), folded ? &folded_map : &converted_map, 0,
                            first_token, step * (kUnits / 2), ring.full(), ptx::kEvictNormal);
      });
    }
    return;
  }

  // Maths warps: find out whether the tile fits in 8 bits.
  if constexpr (MORE_REGISTERS != 0) ptx::setmaxnreg_inc<232>();
  // Past the last row or token, a thread looks at that one again.
  static_assert(TILE_M <= 32 * kMathWarps, "a thread looks at one token");
  wait_for_step_before();
  const u32 tops = all_tops[smaller(8 * (first_slab + first_slab_of<Plan>(warp)) + lane / 4, n / 2 - 1)];
  const FoldedToken token(notes, smaller<int>(first_token + threadIdx.x % TILE_M, m - 1));
  if (threadIdx.x < TILE_M) {
    check.factors[threadIdx.x] = token.factor;
    check.excesses[threadIdx.x] = token.excess;
  }
  const bool fit = __all_sync(kAllLanes, tops != 0 && token.fits);
  __syncwarp();
  if (lane == 0) {
    check.misfits[warp] = !fit;
    ptx::mbarrier_arrive(shared_address(&check.done));
  }
  TileSums<Config> tile(problem, nullptr, nullptr, 0);
  tile.start(first_slab, first_token);

  // Main loop and epilogue in bf16, for a tile that does not fit.
  if (!check.all_fit()) {
    float sums[1][TILE_M / 2] = {};
    multiply_unfolded(ring, warp, lane, sums);
    reduce_teams<Plan>(warp, lane, sums[0], [&](int first, float* share, int count) {
      tile.finish(first_slab_of<Plan>(warp), first, share, count);
    });
    return;
  }

  // Main loop in 8 bits, and an epilogue that takes the factors out of the sums.
  int sums[1][TILE_M / 2] = {};
  multiply_folded(ring, tops, warp, lane, sums);
  reduce_teams<Plan>(warp, lane, sums[0], [&](int first, const int* share, int count) {
    float scaled[TILE_M / 2];
    TB_UNROLL
    for (int i = 0; i < 4 * count; ++i) {
      const int pair = 4 * (first + i / 4) + lane % 4;
      const float2 factors = reinterpret_cast<const float2*>(check.factors)[pair];
      const int2 excesses = reinterpret_cast<const int2*>(check.excesses)[pair];
      scaled[i] = static_cast<float>(share[i] - (i % 2 == 0 ? excesses.x : excesses.y)) *
                  (i % 2 == 0 ? factors.x : factors.y) * factor_of(i % 4 < 2 ? tops & 0xFFFF : tops >> 16);
    }
    tile.finish(first_slab_of<Plan>(warp), first, scaled, count);
  });
}
