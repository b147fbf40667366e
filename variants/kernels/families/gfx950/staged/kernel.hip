// The workgroup shares slabs of A in LDS. WAVES_K waves split each slab's K, and the rest split the tile's
// columns. Each wave loads its own weights, into registers.
#include "slab.hpp"

#if defined(TB_QUANTIZE_before_lds)
using Loader = QuantizingLoader;
#elif defined(TB_QUANTIZE_after_lds)
using Loader = RawLoader;
#else
using Loader = CopyingLoader;
#endif

constexpr int kRowTiles = ceil_div(TILE_M, SIDE), kColumnTiles = TILE_N / (WAVES / WAVES_K) / SIDE;
constexpr int kSteps = Config::kChunkGroups / WAVES_K / Config::kStepGroups;
using WaveSums = Sums<Config, kRowTiles, kColumnTiles>;
using WaveWeights = PackedTiles<Config, Weights, kColumnTiles, kSteps>;
using Slabs = KRange<Config, Config::kChunks, SPLIT_K>;

// With one writing wave, the sums are added where the slabs were: less LDS for one more barrier.
#if defined(TB_WRITERS_one_wave)
union Storage {
#else
struct Storage {
#endif
  Loader::Slab slabs[BUFFERS];
  WaveReduction<Config, WaveSums, WAVES_K> reduction;
};

// `a` is the first step's workspace, if there is a first step.
extern "C" __global__ void __launch_bounds__(kThreads, OCCUPANCY)
    multiply(const u8* a, const u8* b, const u8* b_scales, u16* c, float* parts, int M) {
  __shared__ Storage lds;
  const Tile<Config> tile(c, parts, M);
  const Slabs range(tile.split);
  const u32 own_groups = wave<Config>() % WAVES_K * kSteps * Config::kStepGroups;
  const WaveWeights weights{{b, b_scales, tile.column, Config::kN},
                            wave<Config>() / WAVES_K * WaveSums::kColumns};
  Loader loader(a, tile.row, M);
  WaveWeights::Loaded loaded;
  WaveSums sums;

  // Loads return in order: with A first, storing it need not wait for the weights.
  const auto fetch = [&](u32 turn) TB_INLINED {
    if constexpr (FIRST == "a") loader.fetch(range, range.group(turn));
    keep_order();
    weights.load(loaded, range, range.group(turn) + own_groups);
    keep_order();
    if constexpr (FIRST == "b") loader.fetch(range, range.group(turn));
    keep_order();
  };
  const auto publish = [&](u32 turn) TB_INLINED {
    loader.store(lds.slabs[turn % BUFFERS]);
    __syncthreads();
  };
  const auto add = [&](u32 turn, const WaveWeights::Loaded& with) TB_INLINED {
    sums.add(lds.slabs[turn % BUFFERS].read<kRowTiles, kSteps>(own_groups), with, []<int> {});
  };

  // Prologue: the first slab.
  fetch(0);
  publish(0);

  // Main loop: multiply one slab, and bring the next.
#pragma unroll 4
  for (u32 turn = 0; turn + 1 < Slabs::kTurns; ++turn) {
    const WaveWeights::Loaded now = loaded;
    if constexpr (BUFFERS == 2) {
      fetch(turn + 1);
      add(turn, now);
      keep_order();
    } else {
      add(turn, now);
      fetch(turn + 1);
      __syncthreads();  // all have read the slab
    }
    publish(turn + 1);
  }
  add(Slabs::kTurns - 1, loaded);

  // Epilogue: add the waves' sums, and store them or this workgroup's part of them.
  if constexpr (WRITERS == "one_wave" && WAVES_K > 1) __syncthreads();
  tile.finish<WRITERS == "one_wave" ? kLanes : kThreads>(lds.reduction, sums);
}
