// Activations in fp32, and their product with a panel of weights.
//
// No product rounds, so an outlier costs its neighbours nothing. A few rows use each weight as it is widened.
// For more, a unit is widened and scaled once into the first-level cache, and patches of rows pass over it.
#pragma once

#include "config.hpp"

// In an unnamed namespace, GCC would inline these loops differently.
namespace tilebook::cpu {

// That of the family's constant BLOCK, the columns for each scale.
#if TB_BLOCK == 32
using BlockFormat = Mxfp4;
#else
using BlockFormat = Nvfp4;
#endif

// Sums in registers: of some rows of activations, with some vectors of a panel.
template <int kRows, int kVectors>
struct Patch {
  Floats sums[kRows][kVectors] = {};

  // Takes one column of the weights, and the same column of `rows`.
  template <class Row>
  TB_FN void add_column(const Floats (&weights)[kVectors], const Row* rows, int column) {
#pragma GCC unroll 16
    for (int row = 0; row < kRows; ++row) {
      const Floats a = splat(rows[row].values[column]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[row][v] = multiply_add(weights[v], a, sums[row][v]);
    }
  }

  // Calls use(row, vector, sum) for each.
  template <class Use>
  TB_FN void for_each(Use use) const {
#pragma GCC unroll 16
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) use(row, v, sums[row][v]);
    }
  }
};

// One scale block of one row of activations.
template <class Format>
struct FloatRow {
  static constexpr float kSumFactor = Format::kScaleDivisor;

  float values[Format::kBlock];

  // Adds the product of `units` units of one panel with `rows` rows.
  static void multiply_panel(const u8* unit, int units, const FloatRow* tile, int rows, Sums* sums) {
    if (rows <= kFewRows) return multiply_few<kFewRows>(unit, units, tile, rows, sums);
    const int patches = ceil_div(rows, kPatchRows);
    const int least = rows / patches;
    const int larger_patches = rows % patches;
    for (; units > 0; --units, unit += Format::kBytes, tile += Format::kBlocks * rows) {
      WideUnit wide;
      widen(unit, wide);
      for (int patch = 0, first = 0; patch < patches; ++patch) {
        const int count = patch < larger_patches ? least + 1 : least;
        multiply_wide<kPatchRows>(wide, tile + first, rows, count, sums + first);
        first += count;
      }
    }
  }

 private:
  // As many as the registers hold, with two vectors of sums for each row.
  static constexpr int kFewRows = kLanes == 16 ? 8 : 4;
  static constexpr int kPatchRows = kLanes == 16 ? 12 : kLanes == 8 ? 6 : 5;

  using WideUnit = Floats[kPanelVectors / 2][kUnitColumns][2];

  // Calls use(column, weights) for each column of a block, with kVectors vectors from `first` on.
  template <int kVectors, class Use>
  static TB_FN void for_columns(const u8* unit, int block, int first, Use use) {
    const u8* codes = unit + Format::codes_at(block, first * kLanes);
#pragma GCC unroll 1
    for (int octet = 0; octet < Format::kBlock / 8; ++octet, codes += kOctetBytes) {
#pragma GCC unroll 8
      for (int j = 0; j < 8; ++j) {
        Floats weights[kVectors];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          weights[v] = quad_column(read_quad(codes + v * 4 * kLanes, j / 4), j % 4);
        use(8 * octet + j, weights);
      }
    }
  }

  static TB_FN Floats scales_of(const u8* unit, int block, int vector) {
    return Format::scales(unit + Format::scale_at(block, vector * kLanes));
  }

  template <int kRows>
  static void multiply_few(const u8* unit, int units, const FloatRow* __restrict tile, int rows,
                           Sums* __restrict sums) {
    if constexpr (kRows > 1) {
      if (rows < kRows) return multiply_few<kRows - 1>(unit, units, tile, rows, sums);
    }
    constexpr int kVectors = kRows == 1 ? smaller(kPanelVectors, 4) : 2;
    for (; units > 0; --units, unit += Format::kBytes) {
#pragma GCC unroll 1
      for (int block = 0; block < Format::kBlocks; ++block, tile += kRows) {
        prefetch_ahead<Format>(unit, block);
#pragma GCC unroll 1
        for (int first = 0; first < kPanelVectors; first += kVectors) {
          Patch<kRows, kVectors> patch;
          for_columns<kVectors>(unit, block, first, [&](int column, const auto& weights) {
            patch.add_column(weights, tile, column);
          });
          Floats scales[kVectors];
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) scales[v] = scales_of(unit, block, first + v);
          patch.for_each([&](int row, int v, Floats dot) {
            Floats& sum = sums[row].vectors[first + v];
            sum = multiply_add(dot / kColumnFactor, scales[v], sum);
          });
        }
      }
    }
  }

  static TB_FN void widen(const u8* __restrict unit, WideUnit& wide) {
#pragma GCC unroll 1
    for (int block = 0; block < Format::kBlocks; ++block) {
      prefetch_ahead<Format>(unit, block);
#pragma GCC unroll 1
      for (int v = 0; v < kPanelVectors; ++v) {
        const Floats scales = scales_of(unit, block, v);
        for_columns<1>(unit, block, v, [&](int column, const auto& weights) {
          wide[v / 2][block * Format::kBlock + column][v % 2] = weights[0] / kColumnFactor * scales;
        });
      }
    }
  }

  // `count` rows of a tile that has `rows`.
  template <int kRows>
  static void multiply_wide(const WideUnit& wide, const FloatRow* __restrict tile, int rows, int count,
                            Sums* __restrict sums) {
    if constexpr (kRows > (kPatchRows + 1) / 2) {
      if (count < kRows) return multiply_wide<kRows - 1>(wide, tile, rows, count, sums);
    }
#pragma GCC unroll 1
    for (int pair = 0; pair < kPanelVectors / 2; ++pair) {
      Patch<kRows, 2> patch;
#pragma GCC unroll 1
      for (int block = 0; block < Format::kBlocks; ++block) {
#pragma GCC unroll 4
        for (int column = 0; column < Format::kBlock; ++column) {
          patch.add_column(wide[pair][block * Format::kBlock + column], tile + block * rows, column);
        }
      }
      patch.for_each([&](int row, int v, Floats dot) { sums[row].vectors[2 * pair + v] += dot; });
    }
  }

  static_assert(kFewRows + 1 >= (kPatchRows + 1) / 2, "no patch is under half the largest");
};

}  // namespace tilebook::cpu
