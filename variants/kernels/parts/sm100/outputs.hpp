// What each op makes of its sums. `pair` gives elements i and i + 1 of the result, in 16 bits each.
#pragma once

#include <tilebook/ptx/math.hpp>
#include <tilebook/ptx/tcgen05.hpp>

namespace tilebook::sm100 {

// silu(x) * y in fp16, from NVFP4 operands.
struct GatedOutput {
  static constexpr int kMatrices = 2;
  static constexpr ptx::Scaling kScaling = ptx::Scaling::nvfp4;

  static TB_FN float gate(float x, float y) {
    constexpr float kLog2E = 1.44269504F;
    return x * ptx::rcp_approx(1 + ptx::ex2_approx(-kLog2E * x)) * y;
  }

  template <int kCount>
  static TB_FN u32 pair(const float (&sums)[2][kCount], int i) {
    return ptx::cvt_f16x2(gate(sums[0][i], sums[1][i]), gate(sums[0][i + 1], sums[1][i + 1]));
  }
};

// The sum in bf16, from MXFP4 operands.
struct Bf16Output {
  static constexpr int kMatrices = 1;
  static constexpr ptx::Scaling kScaling = ptx::Scaling::mxfp4;

  template <int kCount>
  static TB_FN u32 pair(const float (&sums)[1][kCount], int i) {
    return ptx::cvt_bf16x2(sums[0][i], sums[0][i + 1]);
  }
};

}  // namespace tilebook::sm100
