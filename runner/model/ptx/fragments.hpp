// Which lane holds which element of an m16k16 instruction's operands (PTX ISA 9.7.14.5.8). Each warp of a
// wgmma holds its 16 rows in the same way.
#pragma once

#include <tilebook/formats.hpp>

namespace tilebook::model {

/// Gives the value of a 16-bit operand.
using Widen = float (*)(u16);

/// Puts a lane's four registers of A into a[16][16].
inline void unpack_a_fragment(unsigned lane, const u32* registers, Widen widen, double* a) {
  for (unsigned i = 0; i < 4; ++i) {
    double* pair = a + (lane / 4 + i % 2 * 8) * 16 + lane % 4 * 2 + i / 2 * 8;
    pair[0] = widen(static_cast<u16>(registers[i]));
    pair[1] = widen(static_cast<u16>(registers[i] >> 16));
  }
}

/// Where a lane's accumulator `i` is in d[16][n].
constexpr unsigned accumulator_index(unsigned lane, unsigned i, unsigned n) {
  return (lane / 4 + i / 2 % 2 * 8) * n + i / 4 * 8 + lane % 4 * 2 + i % 2;
}

/// Adds a[16][16] times b[16][n] to the accumulators of 32 lanes.
void accumulate_fragments(const double* a, const double* b, float* const* sums, unsigned n);

}  // namespace tilebook::model
