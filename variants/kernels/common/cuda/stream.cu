// A GEMM for few tokens on mma.sync, sm_80 and later. Weights go from global memory straight into registers.
//
// The operands are swapped: weights fill the instruction's 16 rows, and tokens its 8 columns. A block's warps
// form WARPS_K groups, each with its own part of K. A group works in rounds of STAGES units: it converts that
// round's activations into its shared memory while the weights are on their way, and asks for the next
// round's as it uses them.
#include <tilebook/ptx/mma.hpp>

#include "steps.hpp"

using namespace tilebook;
using namespace tilebook::cuda;

namespace {

using Weights = Problem::Weights;

constexpr int kSlabs = TILE_N / 16 / WARPS_N;  // for each warp
constexpr int kTokenTiles = TILE_M / 8;
constexpr int kWarps = WARPS_N * WARPS_K;
constexpr int kGroupThreads = 32 * WARPS_N;
constexpr int kRowChunks = 8 * STAGES;
constexpr int kRowBytes =
    16 * kRowChunks + 16;  // the padding puts the 8 rows of an ldmatrix in different banks
constexpr int kChunks = ceil_div(TILE_M * kRowChunks, kGroupThreads);  // for each thread

// K is compiled in: these kernels last little longer than their address arithmetic otherwise would.
constexpr u32 kAllUnits = TB_K / 64;
constexpr u32 kShares = SPLIT_K * WARPS_K;
constexpr bool kOneRound = kAllUnits <= kShares * STAGES;

using Sums = TileSums<TILE_N / 16, kTokenTiles, SPLIT_K, IN_CLUSTER != 0>;
constexpr int kGroupSumsAt = WARPS_K * TILE_M * kRowBytes;
constexpr int kInboxAt = kGroupSumsAt + (WARPS_K > 1 ? WARPS_K * Sums::kFragments * kFragmentBytes : 0);
static_assert(kInboxAt + Sums::kSharedBytes == SHARED_BYTES);

struct Unit {
  uint4 codes;
  Weights::Scales scales;
};

TB_FN void sync_group(int group) {
  if constexpr (WARPS_N == 1) {
    __syncwarp();
  } else {
    ptx::bar_sync(1 + group, kGroupThreads);
  }
}

// One round of a group's activations, on their way from global to shared memory.
template <class Activations>
struct Staging {
  // Where a pass of the threads covers whole rows, a thread keeps its column, and addresses differ by
  // constants.
  static constexpr bool kWholeRows = kGroupThreads % kRowChunks == 0;

  Activations source;
  i64 first;   // the chunk at the tile's first token and the group's first unit
  int stride;  // chunks in a row of the matrix
  int tokens;  // in this tile
  u32 thread;  // in the group
  typename Activations::Chunk chunks[kChunks];

  TB_FN int token(int i) const {
    return kWholeRows ? thread / kRowChunks + i * (kGroupThreads / kRowChunks)
                      : (i * kGroupThreads + thread) / kRowChunks;
  }
  TB_FN int column(int i) const { return (kWholeRows ? thread : i * kGroupThreads + thread) % kRowChunks; }
  TB_FN bool in_tile(int i) const {
    return (i + 1) * kGroupThreads <= TILE_M * kRowChunks || token(i) < TILE_M;
  }

  TB_FN void load(int unit, int units) {
    TB_UNROLL
    for (int i = 0; i < kChunks; ++i) {
      chunks[i] = {};
      if (token(i) < tokens && 8 * unit + column(i) < 8 * units)
        chunks[i] = source.load(first + i64{token(i)} * stride + column(i) + 8 * unit);
    }
  }

  TB_FN void store(u8* rows) const {
    u32 pairs[kChunks][4];
    Activations::convert(chunks, pairs);
    TB_UNROLL
    for (int i = 0; i < kChunks; ++i) {
      if (in_tile(i))
        *reinterpret_cast<uint4*>(rows + token(i) * kRowBytes + column(i) * 16) = to_chunk(pairs[i]);
    }
  }
};

// `operands` is this lane's ldmatrix address for the unit.
TB_FN void multiply_unit(const Unit (&unit)[kSlabs], u32 operands, float (&sums)[kSlabs][4 * kTokenTiles]) {
  u32 tokens[kTokenTiles][2][4];
  TB_UNROLL
  for (int i = 0; i < 2 * kTokenTiles; ++i)
    ptx::ldmatrix_x4(tokens[i / 2][i % 2], operands + i / 2 * 8 * kRowBytes + i % 2 * 64);
  TB_UNROLL
  for (int slab = 0; slab < kSlabs; ++slab) {
    Operands weights;
    Weights::unpack(unit[slab].codes, unit[slab].scales, weights);
    TB_UNROLL
    for (int step = 0; step < 4; ++step) {
      TB_UNROLL
      for (int tile = 0; tile < kTokenTiles; ++tile) {
        const u32* const pair = &tokens[tile][step / 2][step % 2 * 2];
        ptx::mma_m16n8k16_bf16(&sums[slab][4 * tile], weights[step], pair[0], pair[1]);
      }
    }
  }
}

// Adds the groups' sums through shared memory, and passes them on.
TB_FN void hand_over(const Sums& tile, const float (&sums)[kSlabs][4 * kTokenTiles], u32 warp, int lane) {
  const int first_slab = warp % WARPS_N * kSlabs;
  if constexpr (WARPS_K == 1) {
    TB_UNROLL
    for (int slab = 0; slab < kSlabs; ++slab) tile.add(first_slab + slab, 0, sums[slab], kTokenTiles);
  } else {
    Fragment* const all = reinterpret_cast<Fragment*>(shared_memory() + kGroupSumsAt) + lane;
    TB_UNROLL
    for (int i = 0; i < kSlabs * kTokenTiles; ++i) {
      all[32 * (warp * kSlabs * kTokenTiles + i)] = fragment_at(&sums[i / kTokenTiles][i % kTokenTiles * 4]);
    }
    __syncthreads();
    TB_UNROLL
    for (int turn = 0; turn < ceil_div(Sums::kFragments, kWarps); ++turn) {
      const u32 index = turn * kWarps + warp;
      if (index >= Sums::kFragments) break;
      const Fragment sum = sum_of(all + 32 * index, WARPS_K, 32 * Sums::kFragments);
      const float values[4] = {sum.x, sum.y, sum.z, sum.w};
      tile.add(index / kTokenTiles, index % kTokenTiles, values, 1);
    }
  }
  tile.finish(warp, kWarps);
}

}  // namespace

extern "C" __global__ __launch_bounds__(32 * kWarps, 1) void stream(TB_OPERANDS, const u8* units,
                                                                    const u16* converted, float* parts,
                                                                    u64 policy) {
  const Problem problem = TB_PROBLEM;
  const int lane = threadIdx.x % 32;
  const u32 warp = threadIdx.x / 32;
  const u32 group = warp / WARPS_N;
  const int part = blockIdx.x % SPLIT_K;
  const int first_slab = blockIdx.x / SPLIT_K * (TILE_N / 16);
  const int first_token = blockIdx.y * TILE_M;

  const u32 share = part * WARPS_K + group;
  const int first_unit =
      kAllUnits % kShares == 0 ? share * (kAllUnits / kShares) : kAllUnits * share / kShares;
  const int count =
      kAllUnits % kShares == 0 ? kAllUnits / kShares : kAllUnits * (share + 1) / kShares - first_unit;

#if TB_FUSED
  Staging<Problem::Activations> staging{problem.activations};
#else
  Staging<Bf16Activations> staging{{converted}};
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
  Unit ring[STAGES][kSlabs];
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

  Sums tile(problem, parts, shared_memory() + kInboxAt, part);
  tile.at(first_slab, first_token);
  if constexpr (Sums::kPushes) {
    if (threadIdx.x == 0) {
      tile.open();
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

  u8* const rows = shared_memory() + group * TILE_M * kRowBytes;
  const u32 operands = shared_address(rows) + lane % 8 * kRowBytes + lane / 8 * 16;
  float sums[kSlabs][4 * kTokenTiles] = {};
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
      multiply_unit(ring[stage], operands + 128 * stage, sums);
      if constexpr (!kOneRound) request(stage, unit + stage + STAGES);
    }
    if (!more) break;
    sync_group(group);
  }

  if constexpr (Sums::kPushes) ptx::cluster_wait();
  hand_over(tile, sums, warp, lane);
}
