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
#include <tilebook/ptx/tma.hpp>
#include <tilebook/ptx/wgmma.hpp>

#include "steps.hpp"

using namespace tilebook;
using namespace tilebook::cuda;

namespace {

using Weights = Problem::Weights;

constexpr int kSlabs = TILE_N / 64 / WARPGROUPS;  // for each warp
constexpr int kUnits = TILE_K / 64;               // in a stage
constexpr int kTeamUnits = kUnits / TEAMS;
constexpr int kTeamWarps = 4 * WARPGROUPS;
constexpr int kMathWarps = TEAMS * kTeamWarps;
constexpr int kWeightWarp = kMathWarps + 4 * QUANTIZERS;
constexpr int kTokenBytes = kUnits * TILE_M * 128;
constexpr int kSlabBytes = kUnits * Weights::kUnitBytes;
constexpr int kWeightBytes = TILE_N / 16 * kSlabBytes;
// Groups of four steps, with two sets of operand registers, gave wrong sums on Hopper hardware though not on
// the model.
static_assert(GROUP == 1 || GROUP == 2);
static_assert(MULTICAST == 1 || SPLIT_K == 1);
static_assert(kUnits % TEAMS == 0 && (TEAMS == 1 || kSlabs == 1));

using Sums = TileSums<TILE_N / 16, TILE_M / 8, SPLIT_K, IN_CLUSTER != 0>;
static_assert(kTokenBytes + kWeightBytes + 32 == STAGE_BYTES && Sums::kSharedBytes == INBOX_BYTES);

// Shared memory holds every stage's tokens, their weights, their barriers, and then the sums' inbox.
class Ring {
 public:
  TB_FN explicit Ring(int stages) : stages_(stages), base_(shared_address(shared_memory())) {}

  TB_FN u8* tokens() const { return shared_memory() + stage_ * kTokenBytes; }
  TB_FN u8* weights() const { return shared_memory() + stages_ * kTokenBytes + stage_ * kWeightBytes; }
  TB_FN u8* inbox() const { return shared_memory() + stages_ * STAGE_BYTES; }

  TB_FN u32 full() const { return base_ + stages_ * (kTokenBytes + kWeightBytes) + 32 * stage_; }
  TB_FN u32 empty() const { return full() + 8; }
  TB_FN u32 landed() const { return full() + 16; }  // the tokens are there, but not yet rounded

  TB_FN void wait_until(u32 barrier) const { wait(barrier, parity_); }
  TB_FN void wait_until_empty() const { wait(empty(), parity_ ^ 1); }  // passes at once the first time round

  TB_FN void advance() {
    if (++stage_ == stages_) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

  // By one thread for each stage.
  TB_FN void open(int stage) {
    stage_ = stage;
    ptx::mbarrier_init(full(), 1 + (QUANTIZERS > 0 ? 4 * QUANTIZERS : 1));
    ptx::mbarrier_init(empty(), kMathWarps * MULTICAST);
    if constexpr (QUANTIZERS > 0) ptx::mbarrier_init(landed(), 1);
    stage_ = 0;
  }

 private:
  static TB_FN void wait(u32 barrier, u32 parity) {
    while (!ptx::mbarrier_try_wait(barrier, parity)) {
    }
  }

  int stages_;
  u32 base_;
  int stage_ = 0;
  u32 parity_ = 0;
};

// A block's tiles, and its steps along K. Tiles are numbered along the weights first. Large ones go in bands
// of several tiles of tokens, so that blocks which run together share weights as well as tokens in L2.
struct Work {
  static constexpr u32 kBand = TILE_M * TILE_N >= 24576 ? 4 : 1;

  u32 row_tiles;
  u32 token_tiles;
  int first_step;
  int last_step;

  TB_FN explicit Work(const Problem& problem)
      : row_tiles(ceil_div<u32>(problem.pairs(), TILE_N / 2 * MULTICAST) * MULTICAST),
        token_tiles(ceil_div<u32>(problem.m, TILE_M)) {
    const u32 steps = ceil_div<u32>(problem.k, TILE_K);
    first_step = steps * (blockIdx.x % SPLIT_K) / SPLIT_K;
    last_step = steps * (blockIdx.x % SPLIT_K + 1) / SPLIT_K;
  }

  // Calls visit(first slab, first token).
  template <class Visit>
  TB_FN void for_each_tile(const Visit& visit) const {
    u32 tile = blockIdx.x / SPLIT_K;
    do {
      u32 token = tile / (kBand * row_tiles) * kBand;
      u32 row = tile % (kBand * row_tiles);
      if constexpr (kBand > 1) {
        const u32 height = smaller(kBand, token_tiles - token);
        token += row / MULTICAST % height;
        row = row / MULTICAST / height * MULTICAST + row % MULTICAST;
      }
      visit(static_cast<int>(row) * (TILE_N / 16), static_cast<int>(token) * TILE_M);
      tile += gridDim.x;
    } while (SPLIT_K == 1 && TEAMS == 1 && tile < row_tiles * token_tiles);
  }
};

// The tensor maps fill what lies past the matrices with zeros.
TB_FN void load_weights(const Work& work, Ring ring, const TensorMap* map, u64 policy) {
  work.for_each_tile([&](int first_slab, int /*first_token*/) {
    for (int step = work.first_step; step < work.last_step; ++step, ring.advance()) {
      ring.wait_until_empty();
      ptx::mbarrier_arrive_expect_tx(ring.full(), kWeightBytes);
      ptx::tensor_load_3d(shared_address(ring.weights()), map, 0, step * kUnits, first_slab, ring.full(),
                          policy);
    }
  });
}

TB_FN void load_tokens(const Work& work, Ring ring, const TensorMap* map) {
  if constexpr (QUANTIZERS == 0) {
    ptx::prefetch_tensor_map(map);
    wait_for_step_before();
  }
  work.for_each_tile([&](int /*first_slab*/, int first_token) {
    for (int step = work.first_step; step < work.last_step; ++step, ring.advance()) {
      const u32 target = shared_address(ring.tokens());
      const u32 barrier = QUANTIZERS > 0 ? ring.landed() : ring.full();
      ring.wait_until_empty();
      ptx::mbarrier_arrive_expect_tx(barrier, kTokenBytes);
      if constexpr (MULTICAST == 1) {
        ptx::tensor_load_3d(target, map, 0, first_token, step * kUnits, barrier, ptx::kEvictNormal);
      } else if (step % MULTICAST == static_cast<int>(blockIdx.x % MULTICAST)) {
        ptx::tensor_load_3d_multicast(target, map, 0, first_token, step * kUnits, barrier,
                                      (1 << MULTICAST) - 1, ptx::kEvictNormal);
      }
    }
  });
}

// The swizzle keeps each block of 32 in four neighbouring chunks, so threads take the chunks as they lie.
TB_FN void quantize_tokens(const Work& work, Ring ring, u32 thread) {
  constexpr int kThreads = 128 * larger(QUANTIZERS, 1);
  constexpr int kChunks = QUANTIZERS > 0 ? kTokenBytes / 16 / kThreads : 1;
  work.for_each_tile([&](int /*first_slab*/, int /*first_token*/) {
    for (int step = work.first_step; step < work.last_step; ++step, ring.advance()) {
      ring.wait_until(ring.landed());
      uint4* const mine = reinterpret_cast<uint4*>(ring.tokens()) + thread;
      uint4 chunks[kChunks];
      TB_UNROLL
      for (int i = 0; i < kChunks; ++i) chunks[i] = mine[i * kThreads];
      u32 pairs[kChunks][4];
      QuantizedActivations::convert(chunks, pairs);
      TB_UNROLL
      for (int i = 0; i < kChunks; ++i) mine[i * kThreads] = to_chunk(pairs[i]);
      ptx::fence_proxy_async();
      __syncwarp();
      if (thread % 32 == 0) ptx::mbarrier_arrive(ring.full());
    }
  });
}

// Rows of 128 bytes with the 128-byte swizzle, 1024 bytes from one group of 8 to the next.
TB_FN u64 descriptor_of(const u8* tile) {
  return u64{1} << 62 | u64{1024 / 16} << 32 | (shared_address(tile) & 0x3FFFF) / 16;
}

TB_FN void release(u32 empty, int lane) {
  if constexpr (MULTICAST == 1) {
    if (lane == 0) ptx::mbarrier_arrive(empty);
  } else if (lane < MULTICAST) {
    ptx::mbarrier_arrive_cluster(ptx::mapa(empty, lane));
  }
}

TB_FN void pin_all(float (&sums)[kSlabs][TILE_M / 2]) {
  TB_UNROLL
  for (int i = 0; i < kSlabs * TILE_M / 2; ++i) ptx::pin(sums[i / (TILE_M / 2)][i % (TILE_M / 2)]);
}

TB_FN int first_slab_of(int warp) { return (TEAMS == 1 ? warp : warp % kTeamWarps) * kSlabs; }

// Issues GROUP matrix steps of a unit, from `first` on, as one group.
TB_FN void multiply_group(const uint4 (&codes)[kSlabs], const Weights::Scales (&scales)[kSlabs], int first,
                          u64 tokens, Operands (&operands)[kSlabs], float (&sums)[kSlabs][TILE_M / 2]) {
  TB_UNROLL
  for (int slab = 0; slab < kSlabs; ++slab) {
    TB_UNROLL
    for (int step = first; step < first + GROUP; ++step) {
      Weights::unpack_step(codes[slab], scales[slab], step, operands[slab][step]);
      TB_UNROLL
      for (u32& pair : operands[slab][step]) ptx::pin(pair);
    }
  }
  ptx::wgmma_fence();
  TB_UNROLL
  for (int i = first * kSlabs; i < (first + GROUP) * kSlabs; ++i) {
    ptx::wgmma_bf16(sums[i % kSlabs], operands[i % kSlabs][i / kSlabs], tokens + i / kSlabs * 2);
  }
  ptx::wgmma_commit();
}

// The next group is unpacked while those before it are in flight. A warp waits at each instruction until the
// one before has started, so it overlaps more with small groups; large ones cost fewer instructions.
TB_FN void multiply_tile(const Work& work, Ring& ring, int warp, int lane,
                         float (&sums)[kSlabs][TILE_M / 2]) {
  constexpr int kInFlight = GROUP == 1 ? 2 : 1;
  Operands operands[kSlabs];
  const int first_unit = warp / kTeamWarps % TEAMS * kTeamUnits;
  u32 in_use = 0;  // the barrier of the stage that the instructions in flight read
  pin_all(sums);
  for (int step = work.first_step; step < work.last_step; ++step, ring.advance()) {
    ring.wait_until(ring.full());
    const u8* const slabs =
        ring.weights() + first_slab_of(warp) * kSlabBytes + first_unit * Weights::kUnitBytes;
    const u64 tokens = descriptor_of(ring.tokens() + first_unit * TILE_M * 128);
    uint4 codes[2][kSlabs];
    Weights::Scales scales[2][kSlabs];
    const auto read = [&](int unit) {
      TB_UNROLL
      for (int slab = 0; slab < kSlabs; ++slab) {
        const u8* const source = slabs + slab * kSlabBytes + unit * Weights::kUnitBytes;
        codes[unit % 2][slab] = *reinterpret_cast<const uint4*>(source + codes_offset(lane));
        scales[unit % 2][slab] =
            *reinterpret_cast<const Weights::Scales*>(source + scales_offset<Weights>(lane));
      }
    };
    read(0);
    TB_UNROLL
    for (int unit = 0; unit < kTeamUnits; ++unit) {
      if (unit + 1 < kTeamUnits) read(unit + 1);
      TB_UNROLL
      for (int first = 0; first < 4; first += GROUP) {
        multiply_group(codes[unit % 2], scales[unit % 2], first, tokens + unit * TILE_M * 8, operands, sums);
        ptx::wgmma_wait<kInFlight>();
        if (unit == 0 && first == (kInFlight - 1) * GROUP && in_use != 0) release(in_use, lane);
      }
    }
    in_use = ring.empty();
  }
  ptx::wgmma_wait<0>();
  pin_all(sums);
  if (in_use != 0) release(in_use, lane);
}

// Each team finishes a share of the tokens, and gets the others' sums for them through the ring's memory,
// which is idle by now.
TB_FN void hand_over(const Sums& tile, int warp, int lane, float (&sums)[TILE_M / 2]) {
  constexpr int kTiles = TILE_M / 8;
  constexpr int kShare = ceil_div(kTiles, TEAMS);
  const int team = warp / kTeamWarps;
  const auto place = [&](int from, int token_tile) {
    const int index = (from * kTeamWarps + warp % kTeamWarps) * kTiles + token_tile;
    return reinterpret_cast<Fragment*>(shared_memory()) + 32 * index + lane;
  };
  ptx::bar_sync(1, 32 * kMathWarps);
  TB_UNROLL
  for (int i = 0; i < kTiles; ++i) {
    if (i / kShare != team) *place(team, i) = fragment_at(sums + 4 * i);
  }
  ptx::bar_sync(1, 32 * kMathWarps);
  TB_UNROLL
  for (int owner = 0; owner < kTiles / kShare; ++owner) {
    if (owner != team) continue;
    TB_UNROLL
    for (int i = owner * kShare; i < (owner + 1) * kShare; ++i) {
      TB_UNROLL
      for (int other = 1; other < TEAMS; ++other) {
        const Fragment part = *place((owner + other) % TEAMS, i);
        sums[4 * i] += part.x;
        sums[4 * i + 1] += part.y;
        sums[4 * i + 2] += part.z;
        sums[4 * i + 3] += part.w;
      }
    }
    tile.add(first_slab_of(warp), owner * kShare, sums + 4 * owner * kShare, kShare);
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(THREADS,
                                        1) void pipeline(TB_OPERANDS,
                                                         const __grid_constant__ TensorMap weight_map,
                                                         const __grid_constant__ TensorMap token_map,
                                                         float* parts, int stages, u64 policy) {
  const Problem problem = TB_PROBLEM;
  const int lane = threadIdx.x % 32;
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);  // the compiler then knows that it is uniform
  Ring ring(stages);
  Sums tile(problem, parts, ring.inbox(), blockIdx.x % SPLIT_K);
  if (warp == 0) {
    if (lane < stages) ring.open(lane);
    if (lane == 31) tile.open();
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
      if (ptx::elect_one()) load_tokens(work, ring, &token_map);
    } else if constexpr (QUANTIZERS > 0) {
      quantize_tokens(work, ring, threadIdx.x - 32 * kMathWarps);
    }
    return;
  }

  if constexpr (MORE_REGISTERS != 0) ptx::setmaxnreg_inc<232>();
  if constexpr (MULTICAST > 1 || Sums::kPushes) ptx::cluster_wait();
  work.for_each_tile([&](int first_slab, int first_token) {
    float sums[kSlabs][TILE_M / 2] = {};
    tile.at(first_slab, first_token);
    multiply_tile(work, ring, warp, lane, sums);
    if constexpr (TEAMS > 1) {
      hand_over(tile, warp, lane, sums[0]);
    } else {
      TB_UNROLL
      for (int slab = 0; slab < kSlabs; ++slab) tile.add(warp * kSlabs + slab, 0, sums[slab], TILE_M / 8);
    }
    tile.finish(warp, kMathWarps);
  });
  // The other blocks may still be releasing stages on this one's barriers.
  if constexpr (MULTICAST > 1) {
    ptx::cluster_arrive_relaxed();
    ptx::cluster_wait();
  }
}
