// The builtins that work on one lane's registers.
#pragma once

#include <tilebook/amdgcn/engine.hpp>
#include <tilebook/formats.hpp>

namespace tilebook::isa::amdgcn {

template <class T, int SIZE>
using Vector [[gnu::vector_size(SIZE * sizeof(T))]] = T;

TB_FN u64 joined(u32 high, u32 low) { return u64{high} << 32 | low; }

}  // namespace tilebook::isa::amdgcn

// What the compiler calls for a cast to __bf16. The run-time library of a GCC before 13 lacks it. The result
// is the low half of a float's register: were it a __bf16, the compiler would return it by calling this very
// function.
__attribute__((used)) float tb_round_to_bf16(float value) asm("__truncsfbf2");
float tb_round_to_bf16(float value) {
  return __builtin_bit_cast(float, unsigned{tilebook::float_to_bf16(value)});
}

// Selectors 0 to 7 name a byte and 8 to 11 the sign of a half word; 12 gives 0x00 and the rest 0xFF.
TB_FN unsigned __builtin_amdgcn_perm(unsigned high, unsigned low, unsigned selectors) {
  const tilebook::u64 bits = TB_AMDGCN::joined(high, low);
  unsigned result = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const unsigned selector = selectors >> shift & 255;
    const bool ones = selector < 12 ? (bits >> (selector % 4 * 16 + 15) & 1) != 0 : selector != 12;
    result |= (selector < 8 ? bits >> 8 * selector & 255 : ones ? 255 : 0) << shift;
  }
  return result;
}

TB_FN unsigned __builtin_amdgcn_alignbit(unsigned high, unsigned low, unsigned bits) {
  return TB_AMDGCN::joined(high, low) >> bits % 32;
}

TB_FN unsigned __builtin_amdgcn_alignbyte(unsigned high, unsigned low, unsigned bytes) {
  return TB_AMDGCN::joined(high, low) >> bytes % 4 * 8;
}

TB_FN unsigned __builtin_amdgcn_ubfe(unsigned value, unsigned first, unsigned bits) {
  return value >> first % 32 & ((1U << bits % 32) - 1);
}

TB_FN float __builtin_amdgcn_fmed3f(float a, float b, float c) {
  const float low = __builtin_fminf(a, b);
  if (a != a || b != b || c != c) return __builtin_fminf(low, c);
  return __builtin_fmaxf(low, __builtin_fminf(__builtin_fmaxf(a, b), c));
}

// The chip's are within about an ulp of these.
TB_FN float __builtin_amdgcn_rcpf(float x) { return 1 / x; }
TB_FN float __builtin_amdgcn_sqrtf(float x) { return __builtin_sqrtf(x); }
TB_FN float __builtin_amdgcn_rsqf(float x) { return 1 / __builtin_sqrtf(x); }
TB_FN float __builtin_amdgcn_exp2f(float x) { return __builtin_exp2f(x); }
TB_FN float __builtin_amdgcn_logf(float x) { return __builtin_log2f(x); }
TB_FN float __builtin_amdgcn_ldexpf(float x, int power) { return __builtin_ldexpf(x, power); }
