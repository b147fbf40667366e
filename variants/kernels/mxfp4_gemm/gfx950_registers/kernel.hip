// Each wave takes a share of K for the whole tile, and keeps both operands in registers: a lane quantizes
// just the groups that it multiplies, once for all the tile's columns. The waves meet only to add their sums.
#include "../../common/gfx950/first_step.hpp"
#include "../../common/gfx950/stream.hpp"
#include "../../common/gfx950/tile.hpp"

using namespace tilebook;
using namespace tilebook::gfx950;

constexpr int kRowTiles = TILE_M / SIDE, kColumnTiles = TILE_N / SIDE;
using WaveSums = Sums<kRowTiles, kColumnTiles>;

// `a` is the first step's workspace, if there is a first step.
extern "C" __global__ void __launch_bounds__(WAVES* kLanes, OCCUPANCY)
    multiply(const u8* a, const u8* b, const u8* b_scales, u16* c, float* parts, int M) {
  __shared__ Meeting<WaveSums, WAVES> meeting;
  const Tile tile(c, parts, M);
  const Share<kChunks, SPLIT_K * WAVES> share(tile.split * WAVES + wave());
  const PackedTiles<Weights, kColumnTiles, kChunkSteps> weights{{b, b_scales, tile.column, kN}};
  WaveSums sums;
  if constexpr (QUANTIZE == "first_step") {
    stream(sums, PackedTiles<Packed<true>, kRowTiles, kChunkSteps>{quantized_rows(a, tile.row, M)}, weights,
           share);
  } else {
    stream(sums, RawTiles<kRowTiles, kChunkSteps>{RawRows(a, tile.row, M)}, weights, share);
  }
  tile.finish<WAVES * kLanes>(meeting, sums);
}
