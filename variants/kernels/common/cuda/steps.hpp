// What the tensor-core kernels share: the small kernels before and after them, and the ways of adding up a
// split K.
//
// An op's cuda.hpp supplies `Problem`, and the parameters TB_OPERANDS that make it:
//   Weights, Activations    types from weights.hpp and activations.hpp
//   activations, m, k       the left operand and its size
//   pairs()                 the number of pairs of weight rows
//   expect_output(pair)     prefetches what `output` will read for that pair and the three after it
//   output(token, pair)     an object whose store(i, x, y) takes the two sums of that pair at token + i
#pragma once

#include <cuda.hpp>
#include <tilebook/ptx/sync.hpp>

namespace tilebook::cuda {

// A warp's sums for 16 weight rows and 8 tokens. Lane 4g + t has the pair g: x and y are its first row at
// tokens 2t and 2t + 1, z and w its second.
using Fragment = float4;
constexpr int kFragmentBytes = 32 * sizeof(Fragment);

TB_FN Fragment fragment_at(const float* sums) { return make_float4(sums[0], sums[1], sums[2], sums[3]); }

TB_FN Fragment sum_of(const Fragment* first, int count, int stride) {
  Fragment sum = *first;
  TB_UNROLL
  for (int i = 1; i < count; ++i) {
    const Fragment next = first[i * stride];
    sum = make_float4(sum.x + next.x, sum.y + next.y, sum.z + next.z, sum.w + next.w);
  }
  return sum;
}

// Without programmatic dependent launch, steps do not overlap anyway.
TB_FN void let_next_step_start() {
#if __CUDA_ARCH__ >= 900
  ptx::launch_dependents();
#endif
}

TB_FN void wait_for_step_before() {
#if __CUDA_ARCH__ >= 900
  ptx::wait_for_previous_step();
#endif
}

// Takes a tile's sums over one of SPLIT parts of K to the output. Parts are always added in one order, so
// results repeat bit for bit.
//
// In a cluster, each fragment has an owner among the blocks. The others push their parts into its shared
// memory, which counts them on a barrier. Otherwise the parts go to a workspace, for `add_parts`.
template <int SLABS, int TOKEN_TILES, int SPLIT, bool CLUSTER>
class TileSums {
 public:
  static constexpr bool kPushes = CLUSTER && SPLIT > 1;
  static constexpr int kFragments = SLABS * TOKEN_TILES;
  static constexpr int kOwned = ceil_div(kFragments, SPLIT);
  static constexpr int kSharedBytes = kPushes ? 16 + SPLIT * kOwned * kFragmentBytes : 0;

  TB_FN TileSums(const Problem& problem, float* parts, u8* shared, int part)
      : problem_(problem), parts_(parts), shared_(shared), part_(part), lane_(threadIdx.x % 32) {}

  // By one thread, before the cluster's barrier.
  TB_FN void open() const {
    if constexpr (kPushes) {
      ptx::mbarrier_init(shared_address(shared_), 1);
      ptx::mbarrier_arrive_expect_tx(shared_address(shared_), SPLIT * owned() * kFragmentBytes);
    }
  }

  // By every warp that will add, as it starts on a tile.
  TB_FN void at(int first_slab, int first_token) {
    first_slab_ = first_slab;
    first_token_ = first_token;
    const int pair = 8 * first_slab + 4 * static_cast<int>(threadIdx.x);
    if (threadIdx.x < 2 * SLABS && pair < problem_.pairs()) problem_.expect_output(pair);
  }

  // `count` fragments of one slab, from `token_tile` on; sums[4 i] starts the i-th. After the cluster's
  // barrier.
  TB_FN void add(int slab, int token_tile, const float* sums, int count) const {
    if constexpr (kPushes) {
      TB_UNROLL
      for (int i = 0; i < count; ++i) {
        const u32 index = slab * TOKEN_TILES + token_tile + i;
        const u32 barrier = ptx::mapa(shared_address(shared_), index % SPLIT);
        ptx::st_async_v4(barrier + 16 + (part_ * kOwned + index / SPLIT) * kFragmentBytes + 16 * lane_,
                         fragment_at(sums + 4 * i), barrier);
      }
    } else {
      write(slab, token_tile, sums, count);
    }
  }

  // By `warps` warps, after they have added all.
  TB_FN void finish(int warp, int warps) const {
    if constexpr (kPushes) {
      if (warp >= owned()) return;
      while (!ptx::mbarrier_try_wait(shared_address(shared_), 0)) {
      }
      TB_UNROLL
      for (int turn = 0; turn < ceil_div(kOwned, warps); ++turn) {
        const int own = turn * warps + warp;
        if (own >= owned()) break;
        const Fragment sum =
            sum_of(reinterpret_cast<const Fragment*>(shared_ + 16) + 32 * own + lane_, SPLIT, 32 * kOwned);
        const float sums[4] = {sum.x, sum.y, sum.z, sum.w};
        const u32 index = own * SPLIT + part_;
        write(index / TOKEN_TILES, index % TOKEN_TILES, sums, 1);
      }
    }
  }

 private:
  TB_FN int owned() const {
    return kFragments % SPLIT == 0 ? kOwned : (kFragments - part_ + SPLIT - 1) / SPLIT;
  }

  TB_FN void write(int slab, int token_tile, const float* sums, int count) const {
    const int pair = 8 * (first_slab_ + slab) + lane_ / 4;
    if (pair >= problem_.pairs()) return;
    const int first = first_token_ + 8 * token_tile + 2 * (lane_ % 4);
    const auto output = problem_.output(first, pair);
    const auto store = [&](int i) {
      const u32 token = i / 2 * 8 + i % 2;
      const float2 both_rows = make_float2(sums[i / 2 * 4 + i % 2], sums[i / 2 * 4 + i % 2 + 2]);
      if constexpr (SPLIT > 1 && !CLUSTER) {
        reinterpret_cast<float2*>(
            parts_)[(i64{part_} * problem_.m + first + token) * problem_.pairs() + pair] = both_rows;
      } else {
        output.store(token, both_rows.x, both_rows.y);
      }
    };
    // Without a test for each token, the stores of a whole tile can overlap.
    if (count > 2 && first_token_ + 8 * TOKEN_TILES <= problem_.m) {
      TB_UNROLL
      for (int i = 0; i < 2 * count; ++i) store(i);
      return;
    }
    TB_UNROLL
    for (int i = 0; i < 2 * count; ++i) {
      if (first + i / 2 * 8 + i % 2 < problem_.m) store(i);
    }
  }

  const Problem& problem_;
  float* parts_;
  u8* shared_;
  int part_;
  int lane_;
  int first_slab_ = 0;
  int first_token_ = 0;
};

}  // namespace tilebook::cuda

// Converts all the activations once. A block takes 256 chunks for each of its TURNS.
template <int TURNS>
__global__ __launch_bounds__(256) void convert_activations(TB_OPERANDS, tilebook::u16* converted) {
  using namespace tilebook;
  cuda::let_next_step_start();
  const Problem problem = TB_PROBLEM;
  const i64 first = i64{blockIdx.x} * TURNS * 256 + threadIdx.x;
  const i64 count = i64{problem.m} * problem.k / 8;
  typename Problem::Activations::Chunk chunks[TURNS] = {};
  TB_UNROLL
  for (int turn = 0; turn < TURNS; ++turn) {
    if (first + 256 * turn < count) chunks[turn] = problem.activations.load(first + 256 * turn);
  }
  u32 pairs[TURNS][4];
  Problem::Activations::convert(chunks, pairs);
  TB_UNROLL
  for (int turn = 0; turn < TURNS; ++turn) {
    if (first + 256 * turn < count)
      reinterpret_cast<uint4*>(converted)[first + 256 * turn] = cuda::to_chunk(pairs[turn]);
  }
}

// Adds the parts of a split K. A thread takes one token and one pair of weight rows.
template <int SPLIT>
__global__ __launch_bounds__(256) void add_parts(TB_OPERANDS, const float* parts) {
  using namespace tilebook;
  const Problem problem = TB_PROBLEM;
  const int pair = static_cast<int>(blockIdx.y * 256 + threadIdx.x);
  cuda::wait_for_step_before();
  if (pair >= problem.pairs()) return;
  float2 sum = make_float2(0, 0);
  TB_UNROLL
  for (int part = 0; part < SPLIT; ++part) {
    const float2 next =
        reinterpret_cast<const float2*>(parts)[(i64{part} * problem.m + blockIdx.x) * problem.pairs() + pair];
    sum = make_float2(sum.x + next.x, sum.y + next.y);
  }
  problem.output(static_cast<int>(blockIdx.x), pair).store(0, sum.x, sum.y);
}
