// A linear layer for few tokens on mma.sync and TMA, for sm_90a.
//
// Such a call is short of instructions almost as much as of bandwidth, so the main loop has little but the
// unpacking. A block has a strip of weight rows, and its warps have these roles, in this order:
//
//   FINISHERS   read the scales and biases early, then add the others' sums and store them
//   WARPS       take turns along K, each with all the strip's rows and a ring of stages that it fills itself
//
// So a warp reads each token once for all the rows, and waits for no other warp. The two blocks of a cluster
// may split K.
#include <problem.hpp>
#include <tilebook/ptx/tma.hpp>

#include "../../../parts/sm80/warp_tile.hpp"

using namespace tilebook;
using namespace tilebook::cuda;

namespace {

struct Config {
  using Problem = OpProblem;
  static constexpr int kTileM = TILE_M, kTileN = TILE_N, kK = 0;  // K is not compiled in
  static constexpr int kWarpsN = 1, kWarpsK = WARPS, kSplitK = SPLIT_K;
  static constexpr bool kInCluster = true;
};
using Plan = WarpPlan<Config>;
using Weights = Plan::Weights;
constexpr int kSlabs = Plan::kSlabs, kTokenTiles = Plan::kTokenTiles, kFragments = kSlabs * kTokenTiles;
constexpr int kUnitBytes = Weights::kUnitBytes;

// Shared memory holds every warp's ring, their barriers, and then the sums from the cluster's other block. A
// ring has every stage's tokens and then their weights, and in the end the warp's sums.
constexpr int kTokenBytes = UNITS * TILE_M * 128;
constexpr int kWeightBytes = ceil_div(UNITS * kSlabs * kUnitBytes, 128) * 128;
constexpr int kBarriersAt = WARPS * RING_BYTES, kInboxAt = kBarriersAt + 32 * WARPS;
static_assert(larger(STAGES*(kTokenBytes + kWeightBytes), kFragments* kFragmentBytes) <= RING_BYTES &&
                  RING_BYTES % 1024 == 0 && STAGES <= 4,
              "family.toml sizes the shared memory");
static_assert(SPLIT_K <= 2 && FINISHERS % 2 == 0, "all of a finisher's fragments have one owner");
static_assert(kSlabs <= THREADS / 32, "a warp prefetches for one slab");

// A block's share of the work. The last strip is moved back to lie within the matrix, and stores only the
// slabs from `own_slab` on.
struct Strip {
  u32 part, own_slab, first_slab, first_token;
};

// Setting up TMA takes about 0.4 µs, in which memory would be idle. So the blocks first bring the tokens into
// L2, and the first 4 KiB of each run of weights: of one slab in one part of K.
TB_FN void prefetch(const OpProblem& problem, const u8* units, u32 last_run, u32 run_bytes) {
  const u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  if (warp < kSlabs && 128 * lane < run_bytes)
    ptx::prefetch_l2(units + u64{smaller(blockIdx.x * kSlabs + warp, last_run)} * run_bytes + 128 * lane);
  const u32 line = 32 * blockIdx.x + lane;
  if (warp == THREADS / 32 - 1 && line < problem.m * (static_cast<u32>(problem.k) / 64))
    ptx::prefetch_l2(problem.activations.values + 64 * line);
}

// The words after MXFP4's last unit, one in each lane. Were they read as `Weights` does, the assembler would
// test them at once, and the first requests would wait for memory.
struct WideFlags {
  static constexpr bool kExist = kUnitBytes == fragments::unit_bytes(32);
  u32 word;

  TB_FN WideFlags(const u8* end, u32 lane) : word(kExist ? reinterpret_cast<const u32*>(end)[lane % 2] : 0) {}

  TB_FN bool is_wide() const {
    if constexpr (!kExist) return false;
    const u32 words[] = {__shfl_sync(kAllLanes, word, 0), __shfl_sync(kAllLanes, word, 1)};
    return Weights::is_wide(reinterpret_cast<const u8*>(words));
  }
};

// A warp's stages of UNITS units, and the loads that fill them.
struct Ring {
  static constexpr u32 kStride = WARPS * UNITS;  // from one of the warp's stages to its next

  const TensorMap *weight_map, *token_map;
  u64 policy;
  Strip strip;
  u32 warp;
  u32 bytes;       // that a stage loads
  u32 first, end;  // units

  TB_FN u8* memory() const { return shared_memory() + warp * RING_BYTES; }
  TB_FN u32 tokens(u32 stage) const { return shared_address(memory()) + stage * kTokenBytes; }
  TB_FN u8* weights(u32 stage) const { return memory() + STAGES * kTokenBytes + stage * kWeightBytes; }
  TB_FN u32 full(u32 stage) const {
    return shared_address(shared_memory()) + kBarriersAt + 32 * warp + 8 * stage;
  }

  // The tensor maps fill what lies past K with zeros.
  TB_FN void request(u32 stage, u32 unit) const {
    if (unit >= end || !ptx::elect_one()) return;
    ptx::mbarrier_arrive_expect_tx(full(stage), bytes);
    ptx::tensor_load_3d(shared_address(weights(stage)), weight_map, 0, unit, strip.first_slab, full(stage),
                        policy);
    TB_UNROLL
    for (int i = 0; i < UNITS; ++i) {
      ptx::tensor_load_3d(tokens(stage) + i * TILE_M * 128, token_map, 0, strip.first_token, unit + i,
                          full(stage), ptx::kEvictNormal);
    }
  }
};

// Rows of tokens past M hold anything, which reaches only sums that are never stored.
template <bool kWide>
TB_FN void multiply_strip(const Ring& ring, u32 lane, Plan::WarpSums& sums) {
  const u32 row = lane % 8 * 128 + (lane / 8 ^ lane % 8) * 16;  // in the 128-byte swizzle
  u32 stage = 0, parity = 0;
  TB_NO_UNROLL
  for (u32 unit = ring.first; unit < ring.end; unit += Ring::kStride) {
    while (!ptx::mbarrier_try_wait(ring.full(stage), parity)) {
    }
    TB_UNROLL
    for (int i = 0; i < UNITS; ++i) {
      Plan::Unit slabs[kSlabs];
      TB_UNROLL
      for (int slab = 0; slab < kSlabs; ++slab) {
        const u8* const source = ring.weights(stage) + (slab * UNITS + i) * kUnitBytes;
        slabs[slab] = {*reinterpret_cast<const uint4*>(source + codes_offset(lane)),
                       *reinterpret_cast<const Weights::Scales*>(source + scales_offset<Weights>(lane))};
      }
      multiply_unit<Plan, kWide>(slabs, ring.tokens(stage) + i * TILE_M * 128 + row, 1024, sums,
                                 (row ^ 64) - row);
    }
    __syncwarp();
    ring.request(stage, unit + STAGES * Ring::kStride);
    if (++stage == STAGES) {
      stage = 0;
      parity ^= 1;
    }
  }
  TB_UNROLL
  for (int i = 0; i < 4 * kFragments; ++i) sums[i % kSlabs][i / kSlabs] *= kWide ? 1 : Weights::kStepUndo;
}

// The finishers take the fragments in turn. In a cluster, one block owns the even ones and the other the odd.
TB_FN void finish(const OpProblem& problem, const Strip& strip, u32 warp, u32 lane) {
  constexpr int kTurns = ceil_div(kFragments, FINISHERS);
  const auto index = [&](int turn) { return turn * FINISHERS + warp; };
  const auto exists = [&](int turn) {
    return (turn + 1) * FINISHERS <= kFragments || index(turn) < kFragments;
  };
  const auto token = [&](int turn) {
    return static_cast<int>(strip.first_token + index(turn) % kTokenTiles * 8 + lane % 4 * 2);
  };
  const auto place = [&](int turn) { return 16 + index(turn) / 2 * kFragmentBytes + 16 * lane; };
  const u32 inbox = shared_address(shared_memory()) + kInboxAt;
  const u32 owner = warp % SPLIT_K;
  if constexpr (SPLIT_K > 1) {
    if (warp == strip.part && ptx::elect_one()) {
      ptx::mbarrier_init(inbox, 1);
      ptx::mbarrier_arrive_expect_tx(inbox, (kFragments + 1 - strip.part) / 2 * kFragmentBytes);
      ptx::fence_mbarrier_init();
    }
    __syncwarp();
    ptx::cluster_arrive_relaxed();
    ptx::cluster_wait();
  }
  OpProblem::Output outputs[kTurns];
  TB_UNROLL
  for (int turn = 0; turn < kTurns; ++turn) {
    const u32 slab = strip.first_slab + smaller<u32>(index(turn) / kTokenTiles, kSlabs - 1);
    outputs[turn] = problem.output(token(turn), 8 * slab + lane / 4);
  }
  const u32 target = SPLIT_K > 1 ? ptx::mapa(inbox, owner) : 0;

  ptx::bar_sync(1, THREADS);
  alignas(Fragment) float totals[kTurns][4];
  TB_UNROLL
  for (int turn = 0; turn < kTurns; ++turn) {
    if (!exists(turn)) break;
    const Fragment total =
        sum_of(reinterpret_cast<const Fragment*>(shared_memory()) + 32 * index(turn) + lane, WARPS,
               RING_BYTES / sizeof(Fragment));
    *reinterpret_cast<Fragment*>(totals[turn]) = total;
    if (owner != strip.part) ptx::st_async_v4(target + place(turn), total, target);
  }
  if (owner != strip.part) return;
  if constexpr (SPLIT_K > 1) {
    while (!ptx::mbarrier_try_wait(inbox, 0)) {
    }
  }
  TB_UNROLL
  for (int turn = 0; turn < kTurns; ++turn) {
    if (!exists(turn)) break;
    float* const total = totals[turn];
    if constexpr (SPLIT_K > 1)
      add_to(total, *reinterpret_cast<const Fragment*>(shared_memory() + kInboxAt + place(turn)));
    const bool own = strip.first_slab + index(turn) / kTokenTiles >= strip.own_slab;
    if (own && token(turn) < problem.m) outputs[turn].store(0, total[0], total[2]);
    if (own && token(turn) + 1 < problem.m) outputs[turn].store(1, total[1], total[3]);
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(THREADS,
                                        RESIDENT) void strips(TB_OPERANDS, const u8* units, u64 policy,
                                                              u32 last_run, u32 run_bytes,
                                                              const __grid_constant__ TensorMap weight_map,
                                                              const __grid_constant__ TensorMap token_map) {
  const OpProblem problem = TB_PROBLEM;
  prefetch(problem, units, last_run, run_bytes);
  const u32 lane = threadIdx.x % 32;
  const u32 warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);  // the compiler then knows that it is uniform
  const u32 all_slabs = static_cast<u32>(problem.pairs()) / 8, all_units = static_cast<u32>(problem.k) / 64;
  const u32 own_slab = blockIdx.x / SPLIT_K * kSlabs;
  const Strip strip{blockIdx.x % SPLIT_K, own_slab, smaller(own_slab, all_slabs - kSlabs),
                    blockIdx.y * TILE_M};
  if (warp < FINISHERS) {
    finish(problem, strip, warp, lane);
    return;
  }

  // Prologue: set up this warp's barriers, and ask for its first stages.
  const WideFlags flags(units + u64{all_slabs} * all_units * kUnitBytes, lane);
  const u32 share = ceil_div<u32>(all_units, SPLIT_K * UNITS) * UNITS;
  const Ring ring{&weight_map,
                  &token_map,
                  policy,
                  strip,
                  warp - FINISHERS,
                  UNITS * (kSlabs * kUnitBytes + 128 * smaller<u32>(problem.m, TILE_M)),
                  strip.part * share + (warp - FINISHERS) * UNITS,
                  strip.part + 1 == SPLIT_K ? all_units : share};
  if (lane < STAGES) ptx::mbarrier_init(ring.full(lane), 1);
  ptx::fence_mbarrier_init();
  __syncwarp();
  TB_UNROLL
  for (int stage = 0; stage < STAGES; ++stage) ring.request(stage, ring.first + stage * Ring::kStride);
  if constexpr (SPLIT_K > 1) ptx::cluster_arrive_relaxed();

  // Main loop: multiply each stage as it lands, and ask for it anew.
  Plan::WarpSums sums = {};
  flags.is_wide() ? multiply_strip<true>(ring, lane, sums) : multiply_strip<false>(ring, lane, sums);

  // Epilogue: leave the sums for the finishers.
  TB_UNROLL
  for (int i = 0; i < kFragments; ++i) {
    reinterpret_cast<Fragment*>(ring.memory())[32 * i + lane] =
        fragment_at(&sums[i / kTokenTiles][i % kTokenTiles * 4]);
  }
  ptx::bar_sync(1, THREADS);
}
