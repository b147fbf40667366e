// The weight formats, and one scale block of them in registers. Nothing here knows what the activations are.
#pragma once

#include "isa.hpp"
#include "panels.hpp"

namespace tilebook::cpu {

// A format's `scales` are those of a vector of rows, divided by its kScaleDivisor.
struct Mxfp4 : PanelUnit<32> {
  static constexpr float kScaleDivisor = 1;

  static TB_FN Floats scales(const u8* bytes) {
    constexpr int kSmallest = 1 << 22;  // byte 0 means 2^-127, a subnormal
    const Ints bits = widen_bytes(bytes) << 23;
    return bit_cast<Floats>(bits < kSmallest ? kSmallest : bits);
  }
};

struct Nvfp4 : PanelUnit<16> {
  static constexpr float kScaleDivisor = kE4m3Divisor;

  static TB_FN Floats scales(const u8* bytes) { return load_e4m3(bytes); }
};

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

}  // namespace tilebook::cpu
