// Each wave takes a share of K for the whole tile, and keeps both operands in registers: a lane quantizes
// just the groups that it multiplies, once for all the tile's columns. The waves share only the adding of
// their sums.
#include "../../../parts/gfx950/main_loop.hpp"
#include "../tiled.hpp"

struct Config : TiledConfig {
  static constexpr bool kPrefetchA = PREFETCH_A;
  static constexpr Name kPrefetchB = PREFETCH_B;
  static constexpr int kUnroll = UNROLL;
};

constexpr int kRowTiles = TILE_M / SIDE, kColumnTiles = TILE_N / SIDE;
using WaveSums = Sums<Config, kRowTiles, kColumnTiles>;

// As PackedTiles, for bf16 rows.
template <int kTiles, int kSteps>
struct RawTiles {
  using Loaded = RawFragments<Config, kTiles, kSteps>;

  RawRows<Config> rows;

  template <class KRange>
  TB_FN void load(Loaded& into, const KRange& range, u32 first_group) const {
    TB_UNROLL
    for (int i = 0; i < kTiles * kSteps * 4; ++i) {
      const int tile = i / 4 / kSteps, step = i / 4 % kSteps;
      const u32 group = first_group + step * Config::kStepGroups + lane_group<Config>();
      into.groups[tile][step].values[i % 4] =
          rows.load(tile * SIDE + lane_row<Config>(), group, i % 4, range.has(group));
    }
  }
};

// `a` is the first step's workspace, if there is a first step.
extern "C" __global__ void __launch_bounds__(WAVES* kLanes, OCCUPANCY)
    multiply(const u8* a, const u8* b, const u8* b_scales, u16* c, float* parts, int M) {
  __shared__ WaveReduction<Config, WaveSums, WAVES> reduction;
  const Tile<Config> tile(c, parts, M);
  const KRange<Config, Config::kChunks, SPLIT_K * WAVES> range(tile.split * WAVES + wave<Config>());
  const PackedTiles<Config, Weights, kColumnTiles, Config::kChunkSteps> weights{
      {b, b_scales, tile.column, Config::kN}};

  // Main loop: this wave's share of K.
  WaveSums sums;
  if constexpr (QUANTIZE == "first_step") {
    main_loop<Config>(sums,
                      PackedTiles<Config, Packed<Config, true>, kRowTiles, Config::kChunkSteps>{
                          quantized_rows<Config>(a, tile.row, M)},
                      weights, range);
  } else {
    main_loop<Config>(sums, RawTiles<kRowTiles, Config::kChunkSteps>{RawRows<Config>(a, tile.row, M)},
                      weights, range);
  }

  // Epilogue: add the waves' sums, and store them or this workgroup's part of them.
  tile.finish<WAVES * kLanes>(reduction, sums);
}
