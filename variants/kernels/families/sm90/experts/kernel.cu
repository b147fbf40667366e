// A layer of experts on wgmma, for sm_90a. Each of its four steps starts while the one before still runs:
//
//   gather          sorts the slots by expert, and copies each one's token to its row
//   multiply_up     the first product and the activation
//   multiply_down   the second product, into fp32
//   combine         each token's weighted sum
//
// The products have the warps, the ring and the main loop of the dense wgmma family. Their blocks count the
// slots themselves unless there are many, so they fill their rings with weights before the step before has
// ended.
//
// A block stays for further jobs, a job being a tile of slots with a tile of weights. Tiles differ in height,
// so the block claims each next job from a counter, and multiplies it with the narrowest of a few
// instructions that covers it.
#include "../../../ops/experts/activation.hpp"
#include "../../../parts/sm80/sums.hpp"
#include "../../../parts/sm90/main_loop.hpp"
#include "../../../parts/tile_order.hpp"
#include "../../any_gpu/expert_steps.hpp"
#include "../../sm80/expert_weights.hpp"

using namespace tilebook;
using namespace tilebook::cuda;
using namespace tilebook::experts;

namespace {

using Format = BlockWeights;

using SortedRouting = Routing<8>;  // the swizzle repeats every 8 rows

constexpr int kMostCounted = 2048;  // slots that a product's blocks count themselves

// Activations lie in global memory as wgmma wants them in shared memory: a plane of `rows` rows for each 64
// columns, with the 128-byte swizzle. So one plain copy brings a unit of a tile of any height.
TB_FN i64 place_of(u32 rows, u32 row, u32 column) {
  return (i64{column / 64} * rows + row) * 64 + (column % 64 ^ row % 8 * 8);
}

template <int kWidth, int kBlockThreads>
struct Config {
  struct Problem {
    using Weights = Format;
  };
  static constexpr int kTileM = TILE_M, kTileN = kWidth, kTileK = TILE_K, kOperandBytes = 2;
  static constexpr int kWarpgroups = kWidth / 64, kTeams = 1, kQuantizers = 0, kMulticast = 1;
  static constexpr int kThreads = kBlockThreads;
};

// The same ring, where only kHeight rows of each stage are in use.
template <class Plan, int kHeight>
struct Lowered : Plan {
  static constexpr int kTileM = kHeight;
};

// The heights first take small steps down from TILE_M, for even routing, and then halve. The assembler keeps
// 8 registers throughout the kernel for each loop that overlaps its stages, so the halves take the plain
// loop.
constexpr int kHeightStep = TILE_M >= 192 ? 32 : TILE_M >= 32 ? 16 : 8;
constexpr int kLowestOverlapped = TILE_M - (OVERLAPPED - 1) * kHeightStep;

// Calls use(the plan of the lowest height that has `rows`).
template <class Plan, int kHeight = TILE_M, class Use>
TB_FN void with_height(int rows, const Use& use) {
  constexpr int kLower = kHeight > kLowestOverlapped       ? kHeight - kHeightStep
                         : kHeight > larger(TILE_M / 4, 8) ? ceil_div(kHeight, 16) * 8
                                                           : 0;
  if constexpr (kLower > 0) {
    if (rows <= kLower) return with_height<Plan, kLower>(rows, use);
  }
  use(Lowered<Plan, kHeight>{});
}

// One with no rows ends the block's work.
struct alignas(16) Job {
  int expert, first_row, rows;
  int first_slab;  // among the expert's
};

// The thread that loads weights tells the others its jobs. The ring keeps it fewer than kDepth jobs ahead of
// them.
class JobQueue {
 public:
  static constexpr u32 kDepth = 16;
  static constexpr int kBytes = kDepth * (sizeof(Job) + 8);

  TB_FN explicit JobQueue(u8* shared) : jobs_(reinterpret_cast<Job*>(shared)) {}

  TB_FN void init_barrier(u32 index) const { ptx::mbarrier_init(posted(index), 1); }

  TB_FN void post(const Job& job) {
    jobs_[next_ % kDepth] = job;
    ptx::mbarrier_arrive(posted(next_++));
  }

  TB_FN const Job& take() {
    while (!ptx::mbarrier_try_wait(posted(next_), next_ / kDepth % 2)) {
    }
    return jobs_[next_++ % kDepth];
  }

 private:
  TB_FN u32 posted(u32 index) const { return shared_address(jobs_ + kDepth) + index % kDepth * 8; }

  Job* jobs_;
  u32 next_ = 0;
};

// What one product multiplies.
struct Product {
  const TensorMap* map;
  const u8* units;
  const float* row_scale;
  const float* bias;
  const u16* activations;
  int n, k;  // of one expert's weights
  int rows;  // of the activations' planes
  u32* claims;

  TB_FN int steps() const { return ceil_div<u32>(k, TILE_K); }
};

// Jobs go expert by expert, so that those which run together share both operands in L2. A block's first job
// is that of its own number.
template <class Plan>
TB_FN void claim_and_load_weights(const Product& product, const SortedRouting& routing, JobQueue queue,
                                  Ring<Plan> ring) {
  const u32 across = ceil_div<u32>(product.n, Plan::kTileN);
  const u32 jobs = routing.tiles() * across;
  for (u32 number = blockIdx.x; number < jobs;) {
    const u32 expert = routing.expert_of(number / across);
    const u32 tiles = routing.tiles_of(expert);
    const TileIndex at = banded_order<4, 1>(number - routing.first_tile_of(expert) * across, tiles, across);
    const Tile tile = routing.tile(expert, at.m);
    const int first_slab = at.n * (Plan::kTileN / 16);
    queue.post({tile.expert, tile.first_row, tile.rows, first_slab});
    load_weights(Piece{tile.expert * (product.n / 16) + first_slab, 0, 0, product.steps()}, ring, product.map,
                 tiles == 1 ? ptx::kEvictFirst : ptx::kEvictNormal);
    if (jobs <= gridDim.x) break;
    wait_for_step_before();  // `gather` clears the counter
    number = gridDim.x + atomicAdd(product.claims, 1U);
  }
  queue.post({});
}

// A stage's other rows keep what they held: their sums are never stored. Past the last unit, where the
// weights are zeros, that unit comes again, because what the stage held may be NaN.
template <class Plan>
TB_FN void load_activations(const Product& product, bool wide, JobQueue queue, Ring<Plan> ring) {
  wait_for_step_before();
  for (Job job = queue.take(); job.rows != 0; job = queue.take()) {
    u32 height = 0;
    with_height<Plan>(wide ? TILE_M : job.rows, [&](auto plan) { height = decltype(plan)::kTileM; });
    for (int step = 0; step < product.steps(); ++step, ring.advance()) {
      ring.wait_until_empty();
      ptx::mbarrier_arrive_expect_tx(ring.full(), Plan::kUnits * 128 * job.rows);
      TB_UNROLL
      for (int unit = 0; unit < Plan::kUnits; ++unit) {
        const i64 plane = smaller(step * Plan::kUnits + unit, product.k / 64 - 1);
        ptx::bulk_load(shared_address(ring.tokens()) + unit * 128 * height,
                       product.activations + (plane * product.rows + job.first_row) * 64, 128 * job.rows,
                       ring.full(), ptx::kEvictNormal);
      }
    }
  }
}

// A lane's results for one pair of weight rows: `at(i)` is for its i-th row of the tile.
struct LaneResults {
  const float (&sums)[TILE_M / 2];
  float2 scale, bias;

  static TB_FN int row(int i) { return i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2; }

  TB_FN float2 at(int i) const {
    return make_float2(sums[i / 2 * 4 + i % 2] * scale.x + bias.x,
                       sums[i / 2 * 4 + i % 2 + 2] * scale.y + bias.y);
  }

  // Stores value(results) for the rows that exist. The lane's first two go to `even` and `odd`, and each
  // further two lie `stride` on. Nothing here is the same for every job, or it would be kept in registers
  // throughout.
  template <class T, class Value>
  TB_FN void store(int rows, T* even, T* odd, u32 stride, const Value& value) const {
    const int left = rows - row(0);
    TB_UNROLL
    for (int i = 0; i < TILE_M / 8; ++i, even += stride, odd += stride) {
      if (8 * i < left) *even = value(at(2 * i));
      if (8 * i + 1 < left) *odd = value(at(2 * i + 1));
    }
  }
};

struct HiddenStore {
  static constexpr int kSharedBytes = UP_N / 64 * kGatherBytes;

  u16* hidden;
  int rows;
  float limit;
  u32 turn = 0;

  TB_FN void operator()(const Job& job, u32 pair, const LaneResults& results, u8* shared) {
    if constexpr (kGated) return gather_and_store(job, pair / 32 * 32, results, shared);
    const auto place = [&](int i) {
      return reinterpret_cast<u32*>(hidden + place_of(rows, job.first_row + LaneResults::row(i), 2 * pair));
    };
    results.store(job.rows, place(0), place(1), 8 * 32,
                  [](float2 sums) { return to_elements(ungated(sums.x), ungated(sums.y)); });
  }

  // With a gate, a slab fills only half a sector of memory, and such stores are slow. So a warpgroup gathers
  // its 32 columns in shared memory, 16 rows at a time.
  TB_FN void gather_and_store(const Job& job, u32 first_column, const LaneResults& results, u8* shared) {
    const u32 thread = threadIdx.x % 128, warpgroup = threadIdx.x / 128;
    const int row = thread / 8;  // of the 16, which this thread stores 4 columns of
    u16* const target = hidden + place_of(rows, job.first_row + row, first_column + thread % 8 * 4);
    TB_UNROLL
    for (int first = 0; first < TILE_M; first += 16) {
      if (first >= job.rows) break;
      u8* const buffer = shared + warpgroup * kGatherBytes + (turn ^= kGatherBytes / 2);
      TB_UNROLL
      for (int i = 0; i < smaller(4, TILE_M / 4); ++i) {
        const float2 sums = results.at(first / 4 + i);
        reinterpret_cast<u16*>(buffer + LaneResults::row(i) * kGatherRowBytes)[thread / 4] =
            static_cast<u16>(to_elements(gated(sums.x, sums.y, limit), 0));
      }
      ptx::bar_sync(2 + warpgroup, 128);
      if (first < job.rows - row) {
        *reinterpret_cast<uint2*>(target + first * 64) =
            reinterpret_cast<const uint2*>(buffer + row * kGatherRowBytes)[thread % 8];
      }
    }
  }
};
static_assert(TILE_M == 8 || TILE_M % 16 == 0, "a warpgroup gathers 16 rows at a time");

struct PartsStore {
  static constexpr int kSharedBytes = 0;

  float2* parts;
  u32 pairs;  // in a row

  TB_FN void operator()(const Job& job, u32 pair, const LaneResults& results, u8* /*shared*/) const {
    float2* const first = parts + u64{pairs} * (job.first_row + LaneResults::row(0)) + pair;
    results.store(job.rows, first, first + pairs, 8 * pairs, [](float2 sums) { return sums; });
  }
};

template <class Plan, class Store>
TB_FN void multiply_jobs(const Product& product, const i64* index, const u32* counts, int slots, int experts,
                         int stages, Store store) {
  constexpr bool kTight = Plan::kThreads % 128 == 0;
  static_assert(!kTight || Plan::kWarpgroups == 2 || Plan::kWarpgroups == 3,
                "any other number would wait for ever for the registers that it asks for");
  const int lane = threadIdx.x % 32;
  const u32 warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);  // the compiler then knows that it is uniform

  // Prologue: set up the barriers. After the ring, shared memory holds the queue, the store's buffers and the
  // routing.
  let_next_step_start();
  Ring<Plan> ring(stages);
  JobQueue queue(ring.inbox());
  u8* const buffers = ring.inbox() + JobQueue::kBytes;
  const SortedRouting routing(buffers + Store::kSharedBytes, experts, TILE_M);
  if (threadIdx.x < JobQueue::kDepth) queue.init_barrier(threadIdx.x);
  __syncwarp();
  if (ptx::elect_one()) {
    if (warp == Plan::kWeightWarp) ptx::prefetch_tensor_map(product.map);
    ring.init_barriers(warp);
    ptx::fence_proxy_async();
  }
  const bool wide = Format::is_wide(product.units +
                                    i64{experts} * (product.n / 16) * (product.k / 64) * Format::kUnitBytes);

  // Routing: find each expert's rows and tiles.
  if (slots <= kMostCounted) {
    routing.count(index, slots, [](u32, u32) {});
  } else {
    wait_for_step_before();
    routing.read_counts(counts);
  }
  routing.place();

  // Loading warps: fill the ring.
  if (warp >= Plan::kMathWarps) {
    if constexpr (kTight) ptx::setmaxnreg_dec<Plan::kWarpgroups == 2 ? 40 : 32>();
    if (warp == Plan::kWeightWarp && ptx::elect_one()) {
      claim_and_load_weights(product, routing, queue, ring);
    } else if (warp == Plan::kWeightWarp + 1 && ptx::elect_one()) {
      load_activations(product, wide, queue, ring);
    }
    return;
  }

  // Maths warps: the main loop over K for each job. Past the expert's last row, a warpgroup's sums are not
  // stored.
  if constexpr (kTight) ptx::setmaxnreg_inc<Plan::kWarpgroups == 2 ? 232 : 160>();
  const Piece piece{0, 0, 0, product.steps()};
  while (true) {
    const Job& posted = queue.take();  // read again later, so that the main loop has more registers
    const int rows = __shfl_sync(kAllLanes, posted.rows, 0);
    if (rows == 0) return;
    const auto first_pair = [&] { return static_cast<int>(posted.first_slab + warp) * 8; };
    const auto factors = [&](const float* all) {
      return reinterpret_cast<const float2*>(all) + posted.expert * (product.n / 2) + first_pair() + lane / 4;
    };
    if (first_pair() < product.n / 2)
      ptx::prefetch_l2(factors(lane % 2 == 0 ? product.row_scale : product.bias));
    float sums[TILE_M / 2];
    with_height<Plan>(wide ? TILE_M : rows, [&](auto plan) {
      using Own = decltype(plan);
      auto lowered = bit_cast<Ring<Own>>(ring);
      float own_sums[1][Own::kTileM / 2] = {};
      Own::kTileM < kLowestOverlapped || (Own::kTileM == TILE_M && wide)
          ? multiply_wide_piece(piece, lowered, warp, lane, own_sums)
          : multiply_piece<2>(piece, lowered, warp, lane, own_sums);
      ring = bit_cast<Ring<Plan>>(lowered);
      TB_UNROLL
      for (int i = 0; i < TILE_M / 2; ++i) sums[i] = i < Own::kTileM / 2 ? own_sums[0][i] : 0;
    });

    // Epilogue: scale the sums and store them.
    if (first_pair() >= product.n / 2) continue;
    const float2 scale = *factors(product.row_scale);
    store(Job(posted), first_pair() + lane / 4,
          {sums, make_float2(scale.x * Format::kUndo, scale.y * Format::kUndo), *factors(product.bias)},
          buffers);
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(1024) void gather(const u16* x, const i64* index, u32* counts,
                                                          u32* claims, int* row_of, u16* sorted, int m,
                                                          int experts, int top_k, int rows, int h) {
  let_next_step_start();
  const u32 first_token = first_token_of(blockIdx.x, m);
  const u32 row_chunks = h / 8, chunks = (first_token_of(blockIdx.x + 1, m) - first_token) * row_chunks;
  const uint4* const source = reinterpret_cast<const uint4*>(x) + u64{first_token} * row_chunks;
  const auto load = [&](u32 chunk) { return chunk < chunks ? ptx::ld_cg_v4(source + chunk) : uint4{}; };
  uint4 next = load(threadIdx.x);

  const SortedRouting routing(shared_memory(), experts, TILE_M);
  sort_slots(routing, index, m, experts, top_k, [&](u32 slot, int row) { row_of[slot] = row; });
  if (blockIdx.x == 0) {
    for (int expert = threadIdx.x; expert < experts; expert += blockDim.x)
      counts[expert] = routing.counts()[expert];
    if (threadIdx.x < 2) claims[threadIdx.x] = 0;
  }
  __syncthreads();

  for (u32 chunk = threadIdx.x; chunk < chunks; chunk += blockDim.x) {
    const uint4 values = next;
    next = load(chunk + blockDim.x);
    const int* const own_rows = row_of + (first_token + chunk / row_chunks) * top_k;
    for (int i = 0; i < top_k; ++i) {
      if (own_rows[i] >= 0)
        *reinterpret_cast<uint4*>(sorted + place_of(rows, own_rows[i], chunk % row_chunks * 8)) = values;
    }
  }
}

extern "C" __global__ __launch_bounds__(UP_THREADS, UP_RESIDENT) void multiply_up(
    const __grid_constant__ TensorMap map, const u8* units, const float* row_scale, const float* bias,
    const u16* sorted, u16* hidden, const i64* index, const u32* counts, u32* claims, int slots, int experts,
    int rows, int h, int width, int stages, float limit) {
  using Plan = WarpgroupPlan<Config<UP_N, UP_THREADS>>;
  static_assert(Plan::kStageBytes == UP_STAGE_BYTES, "family.toml sizes the shared memory");
  const Product product{&map, units, row_scale, bias, sorted, kGated ? 2 * width : width, h, rows, claims};
  multiply_jobs<Plan>(product, index, counts, slots, experts, stages, HiddenStore{hidden, rows, limit});
}

extern "C" __global__ __launch_bounds__(DOWN_THREADS, DOWN_RESIDENT) void multiply_down(
    const __grid_constant__ TensorMap map, const u8* units, const float* row_scale, const float* bias,
    const u16* hidden, float2* parts, const i64* index, const u32* counts, u32* claims, int slots,
    int experts, int rows, int h, int width, int stages) {
  using Plan = WarpgroupPlan<Config<DOWN_N, DOWN_THREADS>>;
  static_assert(Plan::kStageBytes == DOWN_STAGE_BYTES, "family.toml sizes the shared memory");
  const Product product{&map, units, row_scale, bias, hidden, h, width, rows, claims + 1};
  multiply_jobs<Plan>(product, index, counts, slots, experts, stages,
                      PartsStore{parts, static_cast<u32>(h / 2)});
}
