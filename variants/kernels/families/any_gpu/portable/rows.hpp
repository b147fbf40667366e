// Operands in the plain layout, read 32 values at a time and unpacked exactly.
#pragma once

#include <tilebook/gpu.hpp>

#include "../../../parts/element.hpp"

namespace tilebook::portable {

constexpr int kGroup = 32;

struct Group {
  float values[kGroup];
};

template <class T, int kCount>
struct alignas(16) Run {
  T items[kCount];
};

using Elements = Run<u16, kGroup>;
using Codes = Run<u8, kGroup / 2>;

// The first 16 codes have the scale `low`, and the others `high`.
TB_FN Group unpack(const Codes& codes, float low, float high) {
  Group group;
  TB_UNROLL
  for (int i = 0; i < kGroup; ++i)
    group.values[i] = e2m1_to_float(e2m1_at(codes.items, i)) * (i < 16 ? low : high);
  return group;
}

// Each `load` takes a group's index in the whole matrix.
struct ElementRows {
  const Elements* values;

  TB_FN Group load(i64 index) const {
    const Elements bits = values[index];
    Group group;
    TB_UNROLL
    for (int i = 0; i < kGroup; ++i) group.values[i] = element_to_float(bits.items[i]);
    return group;
  }
};

// bf16 that is rounded to MXFP4 on the way.
struct RoundedRows {
  const Elements* values;

  TB_FN Group load(i64 index) const {
    const Elements bits = values[index];
    Codes codes;
    const float scale = e8m0_to_float(mxfp4_quantize(bits.items, codes.items));
    return unpack(codes, scale, scale);
  }
};

// FP4 with an E8M0 scale for each 32 values, or an E4M3 scale for each 16.
template <int kBlock>
struct Fp4Rows {
  const Codes* codes;
  const u8* scales;

  TB_FN Group load(i64 index) const {
    const Codes held = codes[index];
    if constexpr (kBlock == 32) {
      const float scale = e8m0_to_float(scales[index]);
      return unpack(held, scale, scale);
    } else {
      return unpack(held, e4m3_to_float(scales[2 * index]), e4m3_to_float(scales[2 * index + 1]));
    }
  }
};

}  // namespace tilebook::portable
