// Activations that are FP4 too, held as 8-bit integers, and their product with a block of weights.
#pragma once

#include "../config.hpp"

namespace tilebook::cpu {

// One scale block of the kLanes rows of a unit that start at `row`.
template <class Format>
struct WeightBlock {
  static constexpr int kQuads = Format::kBlock / 4;

  Weights quads[kQuads];
  Floats scales;

  TB_FN void read(const u8* unit, int block, int row) {
    const u8* codes = unit + Format::codes_at(block, row);
#pragma GCC unroll 4
    for (int octet = 0; octet < kQuads / 2; ++octet) unpack(codes + octet * kOctetBytes, quads + 2 * octet);
    scales = Format::scales(unit + Format::scale_at(block, row));
  }
};

// One scale block of one row of activations.
template <class Format>
struct Int8Row {
  // Scales are held this much too small, so that a dot product times any of them is finite.
  static constexpr float kHeadroom = 16384;
  // What the sums lack: that, the weights' divisor, and a half for each doubled side.
  static constexpr float kSumFactor = kHeadroom * Format::kScaleDivisor / 4;

  i8 doubled[Format::kBlock];
  float scale;
  float correction;  // takes kWeightOffset out of the scaled dot product, exactly

  // To be called once `doubled` is filled.
  TB_FN void set_scale(float value) {
    i16 sum = 0;
#pragma GCC unroll 1  // unrolled first, it would not be vectorized
    for (const i8 one : doubled) sum += one;
    scale = value / kHeadroom;
    correction = scale * static_cast<float>(-kWeightOffset * sum);
  }

  TB_FN void add_product(const WeightBlock<Format> (&weights)[kPanelVectors], Sums& sums) const {
    Dot dots[kPanelVectors] = {};
#pragma GCC unroll 8
    for (int quad = 0; quad < WeightBlock<Format>::kQuads; ++quad) {
      const Activations a = broadcast(doubled + 4 * quad);
#pragma GCC unroll 8
      for (int v = 0; v < kPanelVectors; ++v) dots[v] = add_products(dots[v], weights[v].quads[quad], a);
    }
    const Floats scales = splat(scale);
    const Floats corrections = splat(correction);
#pragma GCC unroll 8
    for (int v = 0; v < kPanelVectors; ++v) {
      sums.vectors[v] =
          multiply_add(multiply_add(total(dots[v]), scales, corrections), weights[v].scales, sums.vectors[v]);
    }
  }

  // Adds the product of `units` units of one panel with `rows` rows. A block of weights is unpacked once,
  // into registers as far as they reach, and the rows pass by.
  static void multiply_panel(const u8* unit, int units, const Int8Row* __restrict tile, int rows,
                             Sums* __restrict sums) {
    for (; units > 0; --units, unit += Format::kBytes) {
#pragma GCC unroll 1
      for (int block = 0; block < Format::kBlocks; ++block, tile += rows) {
        prefetch_ahead<Format>(unit, block);
        WeightBlock<Format> weights[kPanelVectors];
#pragma GCC unroll 8
        for (int v = 0; v < kPanelVectors; ++v) weights[v].read(unit, block, v * kLanes);
        for (int row = 0; row < rows; ++row) tile[row].add_product(weights, sums[row]);
      }
    }
  }
};

}  // namespace tilebook::cpu
