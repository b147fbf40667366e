// The axes of tiled.toml, and its steps before and after a family's own kernel.
#pragma once

#include "../../parts/gfx950/tile.hpp"
#include "config.hpp"

struct TiledConfig : BaseConfig {
  static constexpr int kSplitK = SPLIT_K;
  static constexpr Name kCombine = COMBINE;
  static constexpr bool kXcdOrder = XCD_ORDER;
  static constexpr u32 kTilesAlongN = ceil_div<u32>(kN, kTileN), kTileSize = kTileM * kTileN;
};

template <int kSharers, int kWaves>
__global__ void __launch_bounds__(64 * kWaves) quantize(const u8* a, u8* workspace, int M, int blocks) {
  quantize_rows<TiledConfig, kSharers>(a, workspace, M, blocks);
}

// The reduce step. A thread adds the parts of `kWidth` adjacent elements.
template <int kWidth>
__global__ void __launch_bounds__(256) add_parts(const float* parts, u16* c, int M) {
  constexpr u32 kN = TiledConfig::kN;
  const u64 index = (u64{blockIdx.x} * 256 + threadIdx.x) * kWidth;
  if (index >= u64{kN} * M) return;
  const u32 row = index / kN, column = index % kN;
  Vector<float, kWidth> sums = 0;
  TB_UNROLL
  for (u32 split = 0; split < SPLIT_K; ++split)
    sums += *reinterpret_cast<const decltype(sums)*>(parts + part_index<TiledConfig>(split, row, column, M));
  store_output<TiledConfig>(c, index, sums);
}
