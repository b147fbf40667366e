// Uneven split-K with no reduce step. A tile's owner takes the start of K. A helper takes the rest for HELPED
// tiles, and posts its sums in a mailbox, where the owners wait for them. So all workgroups must be resident
// together.
#include "../../../parts/gfx950/epilogue.hpp"
#include "../../../parts/gfx950/main_loop.hpp"
#include "../config.hpp"

struct Config : BaseConfig {
  static constexpr bool kPrefetchA = PREFETCH_A;
  static constexpr Name kPrefetchB = PREFETCH_B;
  static constexpr int kUnroll = UNROLL;
};

// A NaN that is never posted. A sum is its own flag, so relaxed atomics need no fence.
constexpr u32 kEmpty = 0xFFFFFFFF;
constexpr u32 kOtherNan = 0x7FC00000;

constexpr u32 kHelperChunks = Config::kChunks / (HELPED + 1);  // which evens out the work
constexpr u32 kOwnerChunks = Config::kChunks - kHelperChunks;

template <int kColumns>
using TileSums = Sums<Config, TILE_M / SIDE, kColumns / SIDE>;

extern "C" __global__ void __launch_bounds__(256)
    prepare(const u8* a, u8* workspace, u32* mailbox, int M, int blocks) {
  const u32 thread = blockIdx.x * 256 + threadIdx.x;
  if (thread < M * Config::kN) mailbox[thread] = kEmpty;
  quantize_rows<Config, SHARERS>(a, workspace, M, blocks);
}

struct Operands {
  const u8 *workspace, *b, *b_scales;
  u32 M;
};

// Multiplies tile `index`, of those that are `kColumns` wide, and calls `write(index in C, floats)`.
template <int kColumns, class KRange, class Write>
TB_FN void multiply_tile(const Operands& in, u32 index, const KRange& range,
                         WaveReduction<Config, TileSums<kColumns>, WAVES>& reduction, const Write& write) {
  constexpr u32 kAlongN = ceil_div<u32>(Config::kN, kColumns);
  const u32 row = index / kAlongN * TILE_M, column = index % kAlongN * kColumns;
  TileSums<kColumns> sums;
  main_loop<Config>(sums,
                    PackedTiles<Config, Packed<Config, true>, TILE_M / SIDE, Config::kChunkSteps>{
                        quantized_rows<Config>(in.workspace, row, in.M)},
                    PackedTiles<Config, Weights, kColumns / SIDE, Config::kChunkSteps>{
                        {in.b, in.b_scales, column, Config::kN}},
                    range);
  reduction.template reduce<WAVES * kLanes>(sums, [&](Coord coord, auto floats) TB_INLINED {
    if (row + coord.row < in.M && column + coord.column < Config::kN)
      write((row + coord.row) * Config::kN + column + coord.column, floats);
  });
}

template <class Floats>
TB_FN void post(u32* slots, Floats floats) {
  TB_UNROLL
  for (u32 i = 0; i < sizeof floats / sizeof(float); ++i) {
    const u32 bits = bit_cast<u32>(float{floats[i]});
    atomicExch(slots + i, bits == kEmpty ? kOtherNan : bits);
  }
}

// Device-scope loads, because the helper may sit behind another XCD's L2.
template <class Floats>
TB_FN Floats collect(u32* slots) {
  for (;; __builtin_amdgcn_s_sleep(1)) {
    Floats floats;
    bool whole = true;
    TB_UNROLL
    for (u32 i = 0; i < sizeof floats / sizeof(float); ++i) {
      const u32 bits = __hip_atomic_load(slots + i, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
      whole &= bits != kEmpty;
      floats[i] = bit_cast<float>(bits);
    }
    if (whole) return floats;
  }
}

// Helpers come first in the grid, so on a busy chip those that wait are the last to start.
extern "C" __global__ void __launch_bounds__(WAVES* kLanes)
    multiply(const u8* workspace, const u8* b, const u8* b_scales, u16* c, u32* mailbox, int M, int helpers) {
  __shared__ union {
    WaveReduction<Config, TileSums<TILE_N * HELPED>, WAVES> helper;
    WaveReduction<Config, TileSums<TILE_N>, WAVES> owner;
  } reductions;
  const Operands in = {workspace, b, b_scales, static_cast<u32>(M)};
  if (blockIdx.x < static_cast<u32>(helpers)) {
    // Helper: multiply the end of K, and post the sums.
    multiply_tile<TILE_N * HELPED>(
        in, blockIdx.x, KRange<Config, kHelperChunks, WAVES>(wave<Config>(), kOwnerChunks), reductions.helper,
        [&](u32 index, auto floats) TB_INLINED { post(mailbox + index, floats); });
  } else {
    // Owner: multiply the start of K, wait for the helper's sums, and store the total.
    multiply_tile<TILE_N>(in, blockIdx.x - helpers, KRange<Config, kOwnerChunks, WAVES>(wave<Config>()),
                          reductions.owner, [&](u32 index, auto floats) TB_INLINED {
                            store_output<Config>(c, index,
                                                 floats + collect<decltype(floats)>(mailbox + index));
                          });
  }
}
