// HIP's half and half2, for a clang that has no ROCm beside it and for the instruction model.
#pragma once

#include <tilebook/hip/narrow_floats.hpp>

namespace tilebook::hip {

struct Binary16 {
  static TILEBOOK_NARROW unsigned short round(float x) {
    return __builtin_bit_cast(unsigned short, static_cast<_Float16>(x));
  }
  static TILEBOOK_NARROW float widen(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

  // Rounding to a float first could give another result.
  static TILEBOOK_NARROW float fma(float a, float b, float c) {
#if defined(TILEBOOK_MODEL)
    return static_cast<_Float16>(double{a} * b + c);
#else
    return __builtin_fmaf16(a, b, c);
#endif
  }
};

}  // namespace tilebook::hip

TILEBOOK_NARROW_FLOATS(__half, __half2, half, tilebook::hip::Binary16)

using half = __half;
using half2 = __half2;
