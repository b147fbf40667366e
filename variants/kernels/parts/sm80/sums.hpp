// The way of a tile's sums from a warp's registers to the output.
//
// Parts know an op only as a `Problem`, a type that the kernel passes to them. It has:
//   Weights, Activations    types from weights.hpp and activations.hpp
//   activations, m, k       the left operand and its size
//   pairs()                 the number of pairs of weight rows
//   expect_output(pair)     prefetches what `output` will read for that pair and the three after it
//   output(token, pair)     an object whose store(i, x, y) takes the two sums of that pair at token + i
#pragma once

#include "overlap.hpp"

namespace tilebook::cuda {

// A warp's sums for 16 weight rows and 8 tokens. Lane 4g + t has the pair g: x and y are its first row at
// tokens 2t and 2t + 1, z and w its second.
using Fragment = float4;
constexpr int kFragmentBytes = 32 * sizeof(Fragment);

TB_FN Fragment fragment_at(const float* sums) { return make_float4(sums[0], sums[1], sums[2], sums[3]); }

TB_FN void add_to(float* sums, Fragment part) {
  sums[0] += part.x;
  sums[1] += part.y;
  sums[2] += part.z;
  sums[3] += part.w;
}

TB_FN Fragment sum_of(const Fragment* first, int count, int stride) {
  Fragment sum = *first;
  TB_UNROLL
  for (int i = 1; i < count; ++i) {
    const Fragment next = first[i * stride];
    sum = make_float4(sum.x + next.x, sum.y + next.y, sum.z + next.z, sum.w + next.w);
  }
  return sum;
}

constexpr int kGatherRowBytes = 80;                     // 32 outputs, and padding against bank conflicts
constexpr int kGatherBytes = 2 * 16 * kGatherRowBytes;  // for each warpgroup

// Where a pair of rows gives one 16-bit output, a slab fills only half a sector of memory, and such stores
// are slow. So a warpgroup, whose slabs start at `first_pair`, gathers every `kEvery`th of `count` fragments
// in shared memory, two at a time. Its Output also has value(x, y), and `column`.
template <int kEvery, class Problem>
TB_FN void gather_and_store(const Problem& problem, u8* shared, int first_token, int first_pair,
                            const float* sums, int count) {
  const u32 thread = threadIdx.x % 128;
  u8* const buffers = shared + threadIdx.x / 128 * kGatherBytes;
  const u32 row = thread / 8;  // of the 16, which this thread stores 4 outputs of
  const int token = first_token + row / 8 * 8 * kEvery + row % 8;
  const auto output = problem.output(token, first_pair + thread % 8 * 4);
  TB_UNROLL
  for (int i = 0; i < count; i += 2 * kEvery) {
    u8* const buffer = buffers + i / (2 * kEvery) % 2 * (kGatherBytes / 2);
    TB_UNROLL
    for (int j = 0; j < 4; ++j) {
      if (i + j / 2 * kEvery >= count) break;
      const float* const pair = sums + 4 * (i + j / 2 * kEvery) + j % 2;
      reinterpret_cast<u16*>(buffer + (j / 2 * 8 + thread % 4 * 2 + j % 2) * kGatherRowBytes)[thread / 4] =
          output.value(pair[0], pair[2]);
    }
    ptx::bar_sync(2 + threadIdx.x / 128, 128);
    const uint2 four = reinterpret_cast<const uint2*>(buffer + row * kGatherRowBytes)[thread % 8];
    if (token + 8 * i < problem.m && (i + kEvery < count || row < 8))
      *reinterpret_cast<uint2*>(output.column + u64{8} * i * output.stride) = four;
  }
}

// Takes a tile's sums over one of kSplit parts of K to the output. Parts are always added in one order, so
// results repeat bit for bit.
//
// In a cluster, each fragment has an owner among the blocks. The others push their parts into its shared
// memory, which counts them on a barrier. Otherwise the parts go to a workspace, for `add_parts`.
//
// The configuration gives Problem, kTileM, kTileN, kSplitK and kInCluster. kGatherers is the number of
// warpgroups, if they are to use `gather_and_store`.
template <class Config, int kGatherers = 0>
class TileSums {
  using Problem = typename Config::Problem;
  static constexpr int kSlabs = Config::kTileN / 16, kTokenTiles = Config::kTileM / 8,
                       kSplit = Config::kSplitK;

 public:
  static constexpr bool kPushes = Config::kInCluster && kSplit > 1;
  static constexpr int kFragments = kSlabs * kTokenTiles;
  static constexpr int kOwned = ceil_div(kFragments, kSplit);
  static constexpr int kInboxBytes = kPushes ? 16 + (kSplit - 1) * kOwned * kFragmentBytes : 0;
  static constexpr int kSharedBytes = kInboxBytes + kGatherers * kGatherBytes;
  static_assert(kGatherers == 0 || (kTokenTiles % 4 == 0 &&
                                    (kSplit == 1 || (Config::kInCluster && kTokenTiles % kSplit == 0))),
                "a warpgroup gathers whole pairs of its own fragments");

  TB_FN TileSums(const Problem& problem, float* parts, u8* shared, int part)
      : problem_(problem), parts_(parts), shared_(shared), part_(part), lane_(threadIdx.x % 32) {}

  // By one thread, before the cluster's barrier.
  TB_FN void init_barrier() const {
    if constexpr (kPushes) {
      ptx::mbarrier_init(shared_address(shared_), 1);
      ptx::mbarrier_arrive_expect_tx(shared_address(shared_), (kSplit - 1) * owned() * kFragmentBytes);
    }
  }

  // By every warp that will add, as it starts on a tile.
  TB_FN void start(int first_slab, int first_token) {
    first_slab_ = first_slab;
    first_token_ = first_token;
    const int pair = 8 * first_slab + 4 * static_cast<int>(threadIdx.x);
    if (threadIdx.x < 2 * kSlabs && pair < problem_.pairs()) problem_.expect_output(pair);
  }

  // `count` fragments of one slab, from `token_tile` on; sums[4 i] starts the i-th. After the cluster's
  // barrier.
  TB_FN void send(int slab, int token_tile, const float* sums, int count) const {
    if constexpr (kPushes) {
      TB_UNROLL
      for (int i = 0; i < count; ++i) {
        const u32 index = slab * kTokenTiles + token_tile + i;
        const u32 owner = index % kSplit;
        if (owner == part_) continue;
        const u32 barrier = ptx::mapa(shared_address(shared_), owner);
        ptx::st_async_v4(barrier + slot((part_ + kSplit - 1 - owner) % kSplit, index),
                         fragment_at(sums + 4 * i), barrier);
      }
    }
  }

  // The same fragments again, once the warp has sent all that it has.
  TB_FN void finish(int slab, int token_tile, float* sums, int count) const {
    if constexpr (kPushes) {
      // A branch for each place at which this block's own may start, so that registers have fixed names.
      TB_UNROLL
      for (int first = 0; first < smaller(count, kSplit); ++first) {
        if ((slab * kTokenTiles + token_tile + first) % kSplit == part_)
          write<kSplit>(slab, token_tile + first, sums + 4 * first, count - first);
      }
    } else {
      write<1>(slab, token_tile, sums, count);
    }
  }

 private:
  TB_FN int owned() const {
    return kFragments % kSplit == 0 ? kOwned : (kFragments - part_ + kSplit - 1) / kSplit;
  }

  // Where the owner of a fragment gets this lane's share of it from the `other`-th block after itself.
  TB_FN u32 slot(u32 other, u32 index) const {
    return 16 + (other * kOwned + index / kSplit) * kFragmentBytes + 16 * lane_;
  }

  // Every `kEvery`th of `count` fragments.
  template <int kEvery>
  TB_FN void write(int slab, int token_tile, float* sums, int count) const {
    const int pair = 8 * (first_slab_ + slab) + lane_ / 4;
    const int first = first_token_ + 8 * token_tile + 2 * (lane_ % 4);
    const auto output = problem_.output(first, smaller(pair, problem_.pairs() - 1));
    if constexpr (kPushes) {
      while (!ptx::mbarrier_try_wait(shared_address(shared_), 0)) {
      }
      const auto* const others =
          reinterpret_cast<const Fragment*>(shared_ + slot(0, slab * kTokenTiles + token_tile));
      TB_UNROLL
      for (int i = 0; i < count; i += kEvery)
        add_to(sums + 4 * i, sum_of(others + i / kEvery * 32, kSplit - 1, 32 * kOwned));
    }
    if (pair >= problem_.pairs()) return;
    if constexpr (kGatherers > 0) {
      gather_and_store<kEvery>(problem_, shared_ + kInboxBytes, first_token_ + 8 * token_tile, pair / 32 * 32,
                               sums, count);
      return;
    }
    const auto store = [&](int i) {
      if (i / 2 % kEvery != 0) return;
      const u32 token = i / 2 * 8 + i % 2;
      const float2 both_rows = make_float2(sums[i / 2 * 4 + i % 2], sums[i / 2 * 4 + i % 2 + 2]);
      if constexpr (kSplit > 1 && !Config::kInCluster) {
        reinterpret_cast<float2*>(
            parts_)[(i64{part_} * problem_.m + first + token) * problem_.pairs() + pair] = both_rows;
      } else {
        output.store(token, both_rows.x, both_rows.y);
      }
    };
    // Without a test for each token, the stores of a whole tile can overlap.
    if (count > 2 && first_token_ + 8 * kTokenTiles <= problem_.m) {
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
  u32 part_;
  int lane_;
  int first_slab_ = 0;
  int first_token_ = 0;
};

}  // namespace tilebook::cuda
