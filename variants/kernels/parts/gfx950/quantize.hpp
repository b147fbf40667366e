// Rounds bf16 activations to MXFP4.
#pragma once

#include <tilebook/formats.hpp>

#include "basics.hpp"

namespace tilebook::gfx950 {

// Adding 2^22, 2^23 or 2^24 rounds to steps of 0.5, 1 or 2, ties to even, and leaves the count of steps in
// the low bits. Below 7, the least of the three counts (each from its own origin) is the code.
TB_FN u32 magnitude_code(u32 float_bits, float inverse_scale) {
  const auto steps = [&](float origin) TB_INLINED {
    const float size = __builtin_fabsf(bit_cast<float>(float_bits));
    return static_cast<u16>(bit_cast<u32>(__builtin_fmaf(size, inverse_scale, origin)));
  };
  return smaller(smaller(steps(0x1p22F), steps(0x1p23F + 2)), steps(0x1p24F + 8));
}

// The codes of eight values.
template <class Config>
TB_FN u32 convert(Words values, u32 scale) {
  u32 codes = 0;
  repeat<4>([&]<int kByte>() TB_INLINED {
    const u32 pair = values[kByte];
    if constexpr (Config::kConvert == "hardware") {
      codes = __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(codes, __builtin_bit_cast(Vector<__bf16, 2>, pair),
                                                        bit_cast<float>(scale << 23), kByte);
    } else {
      const float inverse = bit_cast<float>((254 - scale) << 23);
      const u32 signs = (pair >> 12 & 0x08) | (pair >> 24 & 0x80);
      codes |= (magnitude_code(pair << 16, inverse) | magnitude_code(pair & 0xFFFF0000, inverse) << 4 | signs)
               << 8 * kByte;
    }
  });
  return codes;
}

// A lane's part of a group that `kSharers` neighbouring lanes quantize together.
template <class Config, int kSharers>
struct GroupPart {
  static constexpr int kWords = 4 / kSharers;
  using Codes = Vector<u32, kWords>;

  Words values[kWords];

  TB_FN u32 scale() const {
    // Magnitudes are ordered as their bits are, so two are compared at once as integers.
    Vector<u16, 2> pair = 0;
    TB_UNROLL
    for (int i = 0; i < 4 * kWords; ++i) {
      const u32 sizes = values[i / 4][i % 4] & 0x7FFF7FFF;
      pair = __builtin_elementwise_max(pair, __builtin_bit_cast(Vector<u16, 2>, sizes));
    }
    u32 largest = larger<u32>(pair[0], pair[1]);
    if constexpr (kSharers >= 2) largest = larger(largest, from_neighbour<0xB1>(largest));
    if constexpr (kSharers == 4) largest = larger(largest, from_neighbour<0x4E>(largest));
    return mxfp4_scale(largest);
  }

  TB_FN Codes codes(u32 scale) const {
    Codes all;
    TB_UNROLL
    for (int i = 0; i < kWords; ++i) all[i] = convert<Config>(values[i], scale);
    return all;
  }

 private:
  // Two bits for each lane of a quad name the lane that it reads.
  template <int kOrder>
  static TB_FN u32 from_neighbour(u32 value) {
    return __builtin_amdgcn_update_dpp(0U, value, kOrder, 0xF, 0xF, true);
  }
};

}  // namespace tilebook::gfx950
