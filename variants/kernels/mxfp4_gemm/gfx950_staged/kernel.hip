// The workgroup shares slabs of A in LDS. WAVES_K waves split each slab's K, and the rest split the tile's
// columns. Each wave loads its own weights, into registers.
#include "../../common/gfx950/first_step.hpp"
#include "../../common/gfx950/slab.hpp"
#include "../../common/gfx950/tile.hpp"

using namespace tilebook;
using namespace tilebook::gfx950;

#if defined(TB_QUANTIZE_before_lds)
using Filler = QuantizingFiller;
#elif defined(TB_QUANTIZE_after_lds)
using Filler = RawFiller;
#else
using Filler = CopyingFiller;
#endif

constexpr int kRowTiles = ceil_div(TILE_M, SIDE), kColumnTiles = TILE_N / (WAVES / WAVES_K) / SIDE;
constexpr int kSteps = kChunkGroups / WAVES_K / kStepGroups;
using WaveSums = Sums<kRowTiles, kColumnTiles>;
using WaveWeights = PackedTiles<Weights, kColumnTiles, kSteps>;
using Slabs = Share<kChunks, SPLIT_K>;

// With one writing wave, the sums meet where the slabs were: less LDS for one more barrier.
#if defined(TB_WRITERS_one_wave)
union Storage {
#else
struct Storage {
#endif
  Filler::Slab slabs[BUFFERS];
  Meeting<WaveSums, WAVES_K> meeting;
};

// `a` is the first step's workspace, if there is a first step.
extern "C" __global__ void __launch_bounds__(kThreads, OCCUPANCY)
    multiply(const u8* a, const u8* b, const u8* b_scales, u16* c, float* parts, int M) {
  __shared__ Storage lds;
  const Tile tile(c, parts, M);
  const Slabs share(tile.split);
  const u32 own_groups = wave() % WAVES_K * kSteps * kStepGroups;
  const WaveWeights weights{{b, b_scales, tile.column, kN}, wave() / WAVES_K * WaveSums::kColumns};
  Filler filler(a, tile.row, M);
  WaveWeights::Loaded loaded;
  WaveSums sums;

  // Loads return in order: with A first, storing it need not wait for the weights.
  const auto fetch = [&](u32 turn) TB_INLINED {
    if constexpr (FIRST == "a") filler.fetch(share, share.group(turn));
    keep_order();
    weights.load(loaded, share, share.group(turn) + own_groups);
    keep_order();
    if constexpr (FIRST == "b") filler.fetch(share, share.group(turn));
    keep_order();
  };
  const auto publish = [&](u32 turn) TB_INLINED {
    filler.store(lds.slabs[turn % BUFFERS]);
    __syncthreads();
  };
  const auto add = [&](u32 turn, const WaveWeights::Loaded& with) TB_INLINED {
    sums.add(lds.slabs[turn % BUFFERS].read<kRowTiles, kSteps>(own_groups), with, []<int> {});
  };

  fetch(0);
  publish(0);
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

  if constexpr (WRITERS == "one_wave" && WAVES_K > 1) __syncthreads();
  tile.finish<WRITERS == "one_wave" ? kLanes : kThreads>(lds.meeting, sums);
}
