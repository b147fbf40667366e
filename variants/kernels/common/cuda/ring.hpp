// The stages of wgmma.cu in shared memory, the order of its tiles, and the warps that fill the stages.
#pragma once

#include <tilebook/ptx/tma.hpp>

#include "sums.hpp"

namespace tilebook::cuda {

using Weights = Problem::Weights;

constexpr int kSlabs = TILE_N / 64 / WARPGROUPS;  // for each warp
constexpr int kUnits = TILE_K / 64;               // in a stage
constexpr int kTeamUnits = kUnits / TEAMS;
constexpr int kTeamWarps = 4 * WARPGROUPS;
constexpr int kMathWarps = TEAMS * kTeamWarps;
constexpr int kWeightWarp = kMathWarps + 4 * QUANTIZERS;
constexpr int kTokenBytes = TILE_K * TILE_M * OPERAND_BYTES;
constexpr int kSlabBytes = kUnits * Weights::kUnitBytes;
constexpr int kWeightBytes = TILE_N / 16 * kSlabBytes;
static_assert(MULTICAST == 1 || SPLIT_K == 1);
static_assert(kUnits % TEAMS == 0 && (TEAMS == 1 || kSlabs == 1));

using Sums = TileSums<TILE_N / 16, TILE_M / 8, SPLIT_K, IN_CLUSTER != 0, GATHERERS>;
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

  // By one thread of each warp: a warp sets up its barriers one after another.
  TB_FN void open(int warp) {
    TB_NO_UNROLL
    for (stage_ = warp; stage_ < stages_; stage_ += THREADS / 32) {
      ptx::mbarrier_init(full(), 1 + (QUANTIZERS > 0 ? 4 * QUANTIZERS : 1));
      ptx::mbarrier_init(empty(), kMathWarps * MULTICAST);
      if constexpr (QUANTIZERS > 0) ptx::mbarrier_init(landed(), 1);
    }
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

// TMA is several times slower at filling rows with zeros than at loading them. So a last tile with too few
// tokens comes through `tail_map`, whose box is just those rows of one unit. The other rows keep what they
// held: their sums are never stored.
TB_FN void load_tokens(const Work& work, Ring ring, int tokens, const TensorMap* map,
                       const TensorMap* tail_map) {
  if constexpr (QUANTIZERS == 0) wait_for_step_before();
  work.for_each_tile([&](int /*first_slab*/, int first_token) {
    const int rows = smaller(tokens - first_token, TILE_M);
    for (int step = work.first_step; step < work.last_step; ++step, ring.advance()) {
      const u32 barrier = QUANTIZERS > 0 ? ring.landed() : ring.full();
      const auto load = [&](const TensorMap* from, int unit) {
        const u32 target = shared_address(ring.tokens()) + unit * TILE_M * 128;
        if constexpr (MULTICAST == 1) {
          ptx::tensor_load_3d(target, from, 0, first_token, step * kUnits + unit, barrier, ptx::kEvictNormal);
        } else if (step % MULTICAST == static_cast<int>(blockIdx.x % MULTICAST)) {
          ptx::tensor_load_3d_multicast(target, from, 0, first_token, step * kUnits + unit, barrier,
                                        (1 << MULTICAST) - 1, ptx::kEvictNormal);
        }
      };
      ring.wait_until_empty();
      ptx::mbarrier_arrive_expect_tx(barrier, rows * (kTokenBytes / TILE_M));
      if (rows == TILE_M) {
        load(map, 0);
        continue;
      }
      TB_UNROLL
      for (int unit = 0; unit < kUnits; ++unit) load(tail_map, unit);
    }
  });
}

// The swizzle keeps each block of 32 in four neighbouring chunks, so threads take the chunks as they lie: as
// much of a block as they can, in an order that avoids bank conflicts.
TB_FN void quantize_tokens(const Work& work, Ring ring, u32 thread) {
  constexpr int kThreads = 128 * larger(QUANTIZERS, 1);
  constexpr int kChunks = QUANTIZERS > 0 ? kTokenBytes / 16 / kThreads : 1;
  constexpr int kRun = smaller(kChunks, 4);
  const u32 first = thread * kRun + thread * kRun / 8 % kRun;
  work.for_each_tile([&](int /*first_slab*/, int /*first_token*/) {
    for (int step = work.first_step; step < work.last_step; ++step, ring.advance()) {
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

}  // namespace tilebook::cuda
