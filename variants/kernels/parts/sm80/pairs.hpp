// Arithmetic on pairs of 16-bit values, in the fewest instructions that the architecture has. They are bf16
// unless a function is named for elements.
#pragma once

#include <tilebook/ptx/math.hpp>
#include <tilebook/ptx/mma.hpp>

#include "../element.hpp"

namespace tilebook::cuda {

constexpr u32 kAllLanes = 0xFFFFFFFF;

// The same 16 bits in both halves.
TB_CONSTEXPR u32 both(u32 bits) { return bits * 0x10001; }

// 2^exponent in both halves.
TB_CONSTEXPR u32 both_powers(int exponent) { return both(static_cast<u32>(exponent + 127) << 7); }

TB_FN u32 both_low(u32 pair) { return ptx::mov_low_twice(pair); }
TB_FN u32 both_high(u32 pair) { return ptx::mov_high_twice(pair); }

TB_FN u32 multiply(u32 a, u32 b) {
#if __CUDA_ARCH__ >= 900
  return ptx::mul_bf16x2(a, b);
#else
  return ptx::fma_bf16x2(a, b, both(0x8000));
#endif
}

TB_FN u32 multiply_elements(u32 a, u32 b) { return kF16 ? ptx::mul_f16x2(a, b) : multiply(a, b); }

TB_FN u32 to_elements(float low, float high) {
  return kF16 ? ptx::cvt_f16x2(low, high) : ptx::cvt_bf16x2(low, high);
}

// d[0..3] += a (16x16) times b (16x8).
TB_FN void mma_elements(float* d, const u32 (&a)[4], u32 b0, u32 b1) {
  kF16 ? ptx::mma_m16n8k16_f16(d, a, b0, b1) : ptx::mma_m16n8k16_bf16(d, a, b0, b1);
}

// The larger magnitudes, with any sign.
TB_FN u32 larger_size(u32 a, u32 b) {
#if __CUDA_ARCH__ >= 860
  return ptx::max_xorsign_abs_bf16x2(a, b);
#else
  return ptx::max_bf16x2(a & both(0x7FFF), b & both(0x7FFF));
#endif
}

// Each value, or `least` with the value's sign where that is larger in size.
TB_FN u32 at_least(u32 pair, u32 least) {
#if __CUDA_ARCH__ >= 860
  return ptx::max_xorsign_abs_bf16x2(pair, least);
#else
  return ptx::max_bf16x2(pair & both(0x7FFF), least) | (pair & both(0x8000));
#endif
}

}  // namespace tilebook::cuda
