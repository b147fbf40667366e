// From tensor memory straight to the result. A warp can read only its own quarter of the tile's rows; with
// eight warps, two share a quarter's columns.
#pragma once

#include "outputs.hpp"
#include "pipeline.hpp"

namespace tilebook::sm100 {

// A block's tile of the result, which has `rows` rows of `columns` values, a multiple of 8.
struct Tile {
  u16* result;
  int rows, columns;
  int m, n;  // its first row and column

  // `kInside` promises that the place is one of the result's.
  template <bool kInside, class T>
  TB_FN void store(int row, int column, T value) const {
    if (kInside || (m + row < rows && n + column < columns))
      *reinterpret_cast<T*>(result + i64{m + row} * columns + n + column) = value;
  }
};

// Reads each thread's own row of every matrix's sums.
template <class Config, int kCount>
TB_FN void read_rows(float (&sums)[Config::kMatrices][kCount], u32 address) {
  TB_UNROLL
  for (int matrix = 0; matrix < Config::kMatrices; ++matrix)
    ptx::tcgen05_ld_32x32b(sums[matrix], address + matrix * Config::kTileN);
  ptx::tcgen05_wait_ld();
}

template <bool kInside, class Config, int kCount>
TB_FN void store_row(const Tile& tile, const float (&sums)[Config::kMatrices][kCount], int column) {
  TB_UNROLL
  for (int i = 0; i < kCount; i += 8) {
    tile.store<kInside>(threadIdx.x % kTileM, column + i,
                        make_uint4(Config::pair(sums, i), Config::pair(sums, i + 2),
                                   Config::pair(sums, i + 4), Config::pair(sums, i + 6)));
  }
}

// 16 rows by 32 columns, of which four threads share each row.
template <bool kInside, class Config>
TB_FN void store_fragment(const Tile& tile, u32 address, int row, int column) {
  float sums[Config::kMatrices][16];
  TB_UNROLL
  for (int matrix = 0; matrix < Config::kMatrices; ++matrix)
    ptx::tcgen05_ld_16x256b(sums[matrix], address + matrix * Config::kTileN);
  ptx::tcgen05_wait_ld();
  const int lane = threadIdx.x % 32;
  TB_UNROLL
  for (int i = 0; i < 16; i += 2) {
    tile.store<kInside>(row + lane / 4 + i / 2 % 2 * 8, column + i / 4 * 8 + lane % 4 * 2,
                        Config::pair(sums, i));
  }
}

// A warp's 32 rows, from `row` on, in its share of the columns.
template <bool kInside, bool kFragments, class Config>
TB_FN void store_share(const Tile& tile, u32 address, int row, int share) {
  constexpr int kShare = Config::kTileN / (Config::kEpilogueWarps / 4);
  TB_UNROLL
  for (int offset = 0; offset < kShare; offset += 32) {
    const int column = share * kShare + offset;
    if constexpr (kFragments) {
      store_fragment<kInside, Config>(tile, address + column, row, column);
      store_fragment<kInside, Config>(tile, address + (16 << 16) + column, row + 16, column);
    } else {
      float sums[Config::kMatrices][32];
      read_rows<Config>(sums, address + column);
      store_row<kInside, Config>(tile, sums, column);
    }
  }
}

// The epilogue's warps call this. `kFragments` chooses the shape of their loads: 16x256b, or else 32x32b.
// Only a warp at the result's edge guards its stores.
template <bool kFragments, class Config>
TB_FN void store_tile(const Pipeline<Config>& pipeline, const Tile& tile) {
  const u32 address = pipeline.await_sums();
  const int row = pipeline.warp() % 4 * 32, share = Config::kEpilogueWarps == 4 ? 0 : pipeline.warp() / 4;
  if (tile.m + row + 32 <= tile.rows && tile.n + Config::kTileN <= tile.columns) {
    store_share<true, kFragments, Config>(tile, address, row, share);
  } else if (tile.m + row < tile.rows) {
    store_share<false, kFragments, Config>(tile, address, row, share);
  }
}

}  // namespace tilebook::sm100
