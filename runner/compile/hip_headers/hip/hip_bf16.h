// HIP's __hip_bfloat16 and __hip_bfloat162, for a clang that has no ROCm beside it, for a hipRTC that lacks
// them and for the instruction model.
#pragma once

#include <tilebook/hip/narrow_floats.hpp>

namespace tilebook::hip {

struct Bfloat16 {
  static TILEBOOK_NARROW unsigned short round(float x) {
#if defined(__gfx950__) && !defined(TILEBOOK_MODEL)
    return __builtin_bit_cast(unsigned short, static_cast<__bf16>(x));  // one instruction
#else
    const unsigned bits = __builtin_bit_cast(unsigned, x);
    if ((bits & 0x7FFFFFFF) > 0x7F800000) return bits >> 16 | 0x40;
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
  }
  static TILEBOOK_NARROW float widen(unsigned short bits) {
    return __builtin_bit_cast(float, unsigned{bits} << 16);
  }
  static TILEBOOK_NARROW float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
};

}  // namespace tilebook::hip

TILEBOOK_NARROW_FLOATS(__hip_bfloat16, __hip_bfloat162, bfloat16, tilebook::hip::Bfloat16)
