// A warp-specialised GEMM on wgmma and TMA, for sm_90a.
//
// The operands are swapped: weights are unpacked in registers into the instruction's 64 rows, and the tokens,
// in shared memory, are its columns. A block's warps have these roles, in this order:
//
//   WARPGROUPS x 4   unpack and multiply, then store
//   QUANTIZERS x 4   round the activations in place after they land, if no earlier step has
//   1                loads weights
//   1                loads activations, so that it alone waits for an earlier step
//
// The blocks of a cluster either split K, or share their tokens and take turns to load them for all. Without
// a split, a block goes on to further tiles, and loads the next one while it stores the last.
#include <tilebook/ptx/tma.hpp>
#include <tilebook/ptx/wgmma.hpp>

#include "steps.hpp"

using namespace tilebook;
using namespace tilebook::cuda;

namespace {

using Weights = Problem::Weights;

constexpr int kSlabs = TILE_N / 64 / WARPGROUPS;  // for each warp
constexpr int kUnits = TILE_K / 64;               // in a stage
constexpr int kMathWarps = 4 * WARPGROUPS;
constexpr int kWeightWarp = kMathWarps + 4 * QUANTIZERS;
constexpr int kTokenBytes = kUnits * TILE_M * 128;
constexpr int kSlabBytes = kUnits * Weights::kUnitBytes;
constexpr int kWeightBytes = TILE_N / 16 * kSlabBytes;
// Groups of four steps, with two sets of operand registers, gave wrong sums on Hopper hardware though not on
// the model.
static_assert(GROUP == 1 || GROUP == 2);
static_assert(MULTICAST == 1 || SPLIT_K == 1);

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

// A block's tiles, and its steps along K. Tiles are numbered along the weights first.
struct Work {
  u32 row_tiles;
  u32 tiles;
  int first_step;
  int last_step;

  TB_FN explicit Work(const Problem& problem)
      : row_tiles(ceil_div<u32>(problem.pairs(), TILE_N / 2 * MULTICAST) * MULTICAST),
        tiles(row_tiles * ceil_div<u32>(problem.m, TILE_M)) {
    const u32 steps = ceil_div<u32>(problem.k, TILE_K);
    first_step = steps * (blockIdx.x % SPLIT_K) / SPLIT_K;
    last_step = steps * (blockIdx.x % SPLIT_K + 1) / SPLIT_K;
  }

  // Calls visit(first slab, first token).
  template <class Visit>
  TB_FN void for_each_tile(const Visit& visit) const {
    u32 tile = blockIdx.x / SPLIT_K;
    do {
      visit(static_cast<int>(tile % row_tiles) * (TILE_N / 16), static_cast<int>(tile / row_tiles) * TILE_M);
      tile += gridDim.x;
    } while (SPLIT_K == 1 && tile < tiles);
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

// A thread takes whole blocks of 32. Neighbours take neighbouring tokens, which the swizzle puts in different
// banks.
TB_FN void quantize_tokens(const Work& work, Ring ring, u32 thread) {
  constexpr int kBlocks = TILE_M * TILE_K / 32;
  static_assert(kBlocks % 32 == 0, "warps round together");
  work.for_each_tile([&](int /*first_slab*/, int /*first_token*/) {
    for (int step = work.first_step; step < work.last_step; ++step, ring.advance()) {
      ring.wait_until(ring.landed());
      TB_NO_UNROLL
      for (u32 block = thread; block < kBlocks; block += 128 * QUANTIZERS) {
        const u32 token = block % TILE_M;
        const u32 column = block / TILE_M;
        uint4* const row = reinterpret_cast<uint4*>(ring.tokens() + (column / 2 * TILE_M + token) * 128);
        u32 pairs[1][16];
        TB_UNROLL
        for (int i = 0; i < 4; ++i) to_pairs(row[(column % 2 * 4 + i) ^ (token % 8)], &pairs[0][4 * i]);
        round_to_mxfp4(pairs, {largest_of(pairs[0])});
        TB_UNROLL
        for (int i = 0; i < 4; ++i) row[(column % 2 * 4 + i) ^ (token % 8)] = to_chunk(&pairs[0][4 * i]);
      }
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
  u32 in_use = 0;  // the barrier of the stage that the instructions in flight read
  pin_all(sums);
  for (int step = work.first_step; step < work.last_step; ++step, ring.advance()) {
    ring.wait_until(ring.full());
    const u8* const slabs = ring.weights() + warp * kSlabs * kSlabBytes;
    const u64 tokens = descriptor_of(ring.tokens());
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
    for (int unit = 0; unit < kUnits; ++unit) {
      if (unit + 1 < kUnits) read(unit + 1);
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
    multiply_tile(work, ring, warp, lane, sums);
    tile.at(first_slab, first_token);
    TB_UNROLL
    for (int slab = 0; slab < kSlabs; ++slab) tile.add(warp * kSlabs + slab, 0, sums[slab], TILE_M / 8);
    tile.finish(warp, kMathWarps);
  });
  // The other blocks may still be releasing stages on this one's barriers.
  if constexpr (MULTICAST > 1) {
    ptx::cluster_arrive_relaxed();
    ptx::cluster_wait();
  }
}
