#pragma once

#include <tilebook/gpu.hpp>

namespace tilebook::ptx {

TB_ENGINE u32 prmt(u32 low, u32 high, u32 selector);
inline u32 mov_low_twice(u32 pair) { return (pair & 0xFFFF) * 0x10001; }
inline u32 mov_high_twice(u32 pair) { return (pair >> 16) * 0x10001; }
TB_ENGINE u32 fma_bf16x2(u32 a, u32 b, u32 c);
TB_ENGINE u32 mul_bf16x2(u32 a, u32 b);
TB_ENGINE u32 mul_f16x2(u32 a, u32 b);
TB_ENGINE u32 max_bf16x2(u32 a, u32 b);
TB_ENGINE u32 min_bf16x2(u32 a, u32 b);
TB_ENGINE u32 max_xorsign_abs_bf16x2(u32 a, u32 b);
TB_ENGINE u32 min_xorsign_abs_bf16x2(u32 a, u32 b);
TB_ENGINE u32 cvt_bf16x2(float low, float high);
TB_ENGINE u32 cvt_f16x2(float low, float high);
TB_ENGINE float ex2_approx(float x);
TB_ENGINE float rcp_approx(float x);

template <int TABLE>
TB_FN u32 lop3(u32 a, u32 b, u32 c) {
  u32 result = 0;
  for (int row = 0; row < 8; ++row) {
    if ((TABLE >> row & 1) == 0) continue;
    result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
  }
  return result;
}

}  // namespace tilebook::ptx
