// Arithmetic and bit instructions. A `u32` pair holds two 16-bit values, the first in its low half.
#pragma once

#include <tilebook/gpu.hpp>

namespace tilebook::ptx {

// Result byte i is byte (selector >> 4i) & 7 of {low, high}.
TB_FN u32 prmt(u32 low, u32 high, u32 selector) {
  u32 result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

// One half of a pair, twice. An instruction that uses the result can do this itself, which it does not for
// `prmt`.
TB_FN u32 mov_low_twice(u32 pair) {
  u32 result;
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %1; mov.b32 %0, {low, low}; }" : "=r"(result) : "r"(pair));
  return result;
}

TB_FN u32 mov_high_twice(u32 pair) {
  u32 result;
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %1; mov.b32 %0, {high, high}; }"
      : "=r"(result)
      : "r"(pair));
  return result;
}

// Any function of three bits; TABLE is its value at (0xF0, 0xCC, 0xAA).
template <int TABLE>
TB_FN u32 lop3(u32 a, u32 b, u32 c) {
  u32 result;
  asm("lop3.b32 %0, %1, %2, %3, %4;" : "=r"(result) : "r"(a), "r"(b), "r"(c), "n"(TABLE));
  return result;
}

TB_FN u32 fma_bf16x2(u32 a, u32 b, u32 c) {
  u32 result;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

// sm_90 and later.
TB_FN u32 mul_bf16x2(u32 a, u32 b) {
  u32 result;
  asm("mul.rn.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}

TB_FN u32 mul_f16x2(u32 a, u32 b) {
  u32 result;
  asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}

TB_FN u32 max_bf16x2(u32 a, u32 b) {
  u32 result;
  asm("max.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}

TB_FN u32 min_bf16x2(u32 a, u32 b) {
  u32 result;
  asm("min.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}

// The larger magnitude, with the XOR of the signs. sm_86 and later.
TB_FN u32 max_xorsign_abs_bf16x2(u32 a, u32 b) {
  u32 result;
  asm("max.xorsign.abs.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}

// The smaller magnitude, with the XOR of the signs. sm_86 and later.
TB_FN u32 min_xorsign_abs_bf16x2(u32 a, u32 b) {
  u32 result;
  asm("min.xorsign.abs.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}

TB_FN u32 cvt_bf16x2(float low, float high) {
  u32 result;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
  return result;
}

TB_FN u32 cvt_f16x2(float low, float high) {
  u32 result;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
  return result;
}

TB_FN float ex2_approx(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

TB_FN float rcp_approx(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

}  // namespace tilebook::ptx
