// A layer of experts on mma.sync, sm_80 and later. A block multiplies one tile of an expert's slots as the
// dense `stream` kernel does: groups of warps share K out, and weights go from global memory straight into
// registers.
//
// With few slots nothing sorts them. There is then a block for each slot, which reads all the indices and
// leaves unless its slot starts a tile. So the second product can ask for its weights while the first still
// runs.
#include "../../../ops/experts/outputs.hpp"
#include "../../../parts/sm80/activations.hpp"
#include "../../../parts/sm80/warp_tile.hpp"
#include "../../any_gpu/expert_steps.hpp"
#include "../expert_weights.hpp"

using namespace tilebook;
using namespace tilebook::cuda;
using namespace tilebook::experts;

namespace {

constexpr int kWarps = 8;

#if TB_WEIGHT_BITS == 16

// The baseline's weights. A unit's first step takes the place of its codes, and the others that of its
// scales.
struct Format {
  struct Scales {
    uint4 steps[3];
  };
  static constexpr int kUnitBytes = 2048;
  static constexpr float kUndo = 1;

  static TB_FN void unpack(uint4 first, const Scales& rest, Operands& out) {
    TB_UNROLL
    for (int step = 0; step < 4; ++step) to_pairs(step == 0 ? first : rest.steps[step - 1], out[step]);
  }
};

TB_FN Format::Scales request_scales(const u8* unit, int lane, u64 policy) {
  const auto step = [&](int i) { return ptx::ld_stream_v4(unit + 512 * i + codes_offset(lane), policy); };
  return {{step(1), step(2), step(3)}};
}

#else

using Format = BlockWeights;

TB_FN Format::Scales request_scales(const u8* unit, int lane, u64 policy) {
  return Format::stream_scales(unit + scales_offset<Format>(lane), policy);
}

#endif

// What a block may find its tile from. The tables are there only if a first kernel sorts.
struct Slots {
  const i64* index;
  const Tile* tiles;
  const int* slot_at;
  int count, experts;
  bool sorted;
};

// By every warp. The tile starts at this block's slot if that has a multiple of TILE_M slots of its expert
// before it. The first warp lists its slots.
TB_FN Tile find_tile(const Slots& slots, int* list, int lane) {
  constexpr int kWords = 8;
  const int own = blockIdx.y;
  const i64 expert = slots.index[own];
  i64 chosen[kWords];
  TB_UNROLL
  for (int i = 0; i < kWords; ++i) chosen[i] = 32 * i + lane < slots.count ? slots.index[32 * i + lane] : -1;
  if (!is_expert(expert, slots.experts)) return {};
  int before = 0, rows = 0;
  TB_UNROLL
  for (int i = 0; i < kWords; ++i) {
    if (32 * i >= slots.count) break;
    const int slot = 32 * i + lane;
    before += __popc(__ballot_sync(kAllLanes, chosen[i] == expert && slot < own));
    const bool joins = chosen[i] == expert && slot >= own;
    const u32 joiners = __ballot_sync(kAllLanes, joins);
    const int row = rows + __popc(joiners & ((1U << lane) - 1));
    if (joins && row < TILE_M && threadIdx.x < 32) list[row] = slot;
    rows += __popc(joiners);
  }
  return {static_cast<int>(expert), 0, before % TILE_M == 0 ? smaller(rows, TILE_M) : 0};
}

// One tile, as the problem that TileSums takes.
template <class Target, int kRows>
struct TileProblem {
  using Weights = Format;

  struct Output {
    Target target;
    const int* slots;
    int pair;
    float2 scale, bias;

    TB_FN void store(u32 row, float x, float y) const {
      target.store(slots[row], pair, x * scale.x + bias.x, y * scale.y + bias.y);
    }
  };

  Target target;
  const int* slots;
  const float2* row_scales;
  const float2* biases;
  int m;

  TB_FN int pairs() const { return kRows / 2; }

  TB_FN void expect_output(int pair) const {
    ptx::prefetch_l2(row_scales + pair);
    ptx::prefetch_l2(biases + pair);
  }

  TB_FN Output output(int row, int pair) const {
    const float2 scale = row_scales[pair];
    return {target, slots + row, pair, make_float2(scale.x * Format::kUndo, scale.y * Format::kUndo),
            biases[pair]};
  }
};

template <class Target, int kWeightRows, int kColumns, int kGroups>
struct Config {
  using Problem = TileProblem<Target, kWeightRows>;
  static constexpr int kRows = kWeightRows, kK = kColumns;
  static constexpr int kWarpsK = kGroups, kWarpsN = kWarps / kGroups, kSplitK = 1;
  static constexpr int kTileM = TILE_M, kTileN = 16 * SLABS * kWarpsN;
  static constexpr bool kInCluster = false;
};

// Each row of `values` serves `sharers` slots.
template <class Plan, class Target>
TB_FN void multiply_tile(const u16* values, u32 sharers, const u8* units, const float* row_scale,
                         const float* bias, const Slots& slots, const Target& target) {
  constexpr int kGroupThreads = 32 * Plan::kWarpsN;
  using Round = Staging<Plan, Bf16Activations, kGroupThreads, 8 * STAGES>;
  constexpr int kRowBytes = Round::kRowBytes;
  const int lane = threadIdx.x % 32;
  const u32 warp = threadIdx.x / 32;
  const u32 group = warp / Plan::kWarpsN;
  const auto sync_group = [&] {
    Plan::kWarpsN == 1 ? __syncwarp() : ptx::bar_sync(1 + group, kGroupThreads);
  };

  // Shared memory holds the tile's slots, each group's activations, and the groups' sums.
  int* const list = reinterpret_cast<int*>(shared_memory());
  u8* const rows = shared_memory() + 4 * TILE_M + group * TILE_M * kRowBytes;
  u8* const group_sums = shared_memory() + 4 * TILE_M + Plan::kWarpsK * TILE_M * kRowBytes;

  // Routing: find the expert and its slots.
  let_next_step_start();
  if (slots.sorted) wait_for_step_before();
  const Tile tile = slots.sorted ? slots.tiles[blockIdx.y] : find_tile(slots, list, lane);
  if (tile.rows == 0) return;

  // Prologue: ask for the first round's weights. Past the expert's last slab, a warp reads that one again.
  const int first_slab = blockIdx.x * (Plan::kTileN / 16);
  const int first_unit = Plan::template first_unit_of<Plan::kWarpsK>(group);
  const int count = Plan::template units_in<Plan::kWarpsK>(group);
  const i64 first_row = i64{tile.expert} * Plan::kRows;
  const u64 policy = TILE_M < 64 ? ptx::kEvictFirst : ptx::kEvictNormal;  // an expert has several tall tiles
  const u8* slabs[SLABS];
  TB_UNROLL
  for (int slab = 0; slab < SLABS; ++slab) {
    const int index = smaller<int>(first_slab + warp % Plan::kWarpsN * SLABS + slab, Plan::kRows / 16 - 1);
    slabs[slab] = units + ((first_row / 16 + index) * Plan::kAllUnits + first_unit) * Format::kUnitBytes;
  }
  typename Plan::Unit ring[STAGES][SLABS];
  const auto request = [&](int stage, int unit) {
    if (unit >= count) return;
    TB_UNROLL
    for (int slab = 0; slab < SLABS; ++slab) {
      const u8* const source = slabs[slab] + i64{unit} * Format::kUnitBytes;
      ring[stage][slab] = {ptx::ld_stream_v4(source + codes_offset(lane), policy),
                           request_scales(source, lane, policy)};
    }
  };
  TB_UNROLL
  for (int stage = 0; stage < STAGES; ++stage) request(stage, stage);

  // Set up the output while those loads are in flight, and ask for the first round's activations.
  const typename Plan::Problem problem{target, list, reinterpret_cast<const float2*>(row_scale + first_row),
                                       reinterpret_cast<const float2*>(bias + first_row), tile.rows};
  typename Plan::Sums output(problem, nullptr, nullptr, 0);
  output.start(first_slab, 0);
  if (slots.sorted && threadIdx.x < tile.rows)
    list[threadIdx.x] = slots.slot_at[tile.first_row + threadIdx.x];
  __syncthreads();
  Round staging{{values}};
  staging.thread = threadIdx.x % kGroupThreads;
  u32 sources[Round::kChunks];  // the row of `values` that each chunk comes from
  TB_UNROLL
  for (int i = 0; i < Round::kChunks; ++i)
    sources[i] = list[smaller(staging.token(i), tile.rows - 1)] / sharers;
  const auto gather = [&](int unit) {
    TB_UNROLL
    for (int i = 0; i < Round::kChunks; ++i) {
      const int chunk = 8 * unit + staging.column(i);
      staging.chunks[i] = {};
      if (staging.token(i) < tile.rows && chunk < 8 * count)
        staging.chunks[i] = staging.source.load(i64{sources[i]} * (Plan::kK / 8) + 8 * first_unit + chunk);
    }
  };
  wait_for_step_before();
  gather(0);

  // Main loop: one round of this group's units at a time.
  const u32 operands = shared_address(rows) + lane % 8 * kRowBytes + lane / 8 * 16;
  typename Plan::WarpSums sums = {};
  TB_NO_UNROLL
  for (int unit = 0; unit < count; unit += STAGES) {
    staging.store(rows);
    gather(unit + STAGES);
    sync_group();
    TB_UNROLL
    for (int stage = 0; stage < STAGES; ++stage) {
      if (stage > 0 && unit + stage >= count) break;
      multiply_unit<Plan, true>(ring[stage], operands + 128 * stage, 8 * kRowBytes, sums);
      request(stage, unit + stage + STAGES);
    }
    sync_group();
  }

  // Epilogue: add the groups' sums, and store them.
  reduce_groups<Plan>(output, group_sums, sums, warp, lane);
}

}  // namespace

extern "C" __global__ __launch_bounds__(32 * kWarps, RESIDENT) void multiply_up(
    const u16* x, const u8* units, const float* row_scale, const float* bias, const i64* index,
    const Tile* tiles, const int* slot_at, int slots, int experts, int sorts, u16* hidden, float limit,
    int top_k) {
  using Plan = WarpPlan<Config<HiddenOutput, kGated ? 2 * TB_I : TB_I, TB_H, UP_WARPS_K>>;
  multiply_tile<Plan>(x, top_k, units, row_scale, bias, {index, tiles, slot_at, slots, experts, sorts != 0},
                      HiddenOutput{hidden, TB_I, limit});
}

extern "C" __global__ __launch_bounds__(32 * kWarps, RESIDENT) void multiply_down(
    const u16* hidden, const u8* units, const float* row_scale, const float* bias, const i64* index,
    const Tile* tiles, const int* slot_at, int slots, int experts, int sorts, float* parts) {
  using Plan = WarpPlan<Config<PartsOutput, TB_H, TB_I, DOWN_WARPS_K>>;
  multiply_tile<Plan>(hidden, 1, units, row_scale, bias, {index, tiles, slot_at, slots, experts, sorts != 0},
                      PartsOutput{parts, TB_H});
}
