// nvfp4_dual_gemm, for the kernels on mma.sync and wgmma. A pair of weight rows is one of B1 and the same one
// of B2.
#pragma once

#include "../../parts/sm80/activations.hpp"

#define TB_OPERANDS const tilebook::u8 *a, const tilebook::u8 *a_scale, tilebook::u16 *c, int m, int n, int k
#define TB_PROBLEM \
  OpProblem { {a, a_scale}, c, m, n, k }

// silu(x) * y as fp16, for sums that are `undo` times too small. tanh.approx would be too coarse.
TB_FN tilebook::u16 gated(float x, float y, float undo) {
  using namespace tilebook::ptx;
  const float sigmoid = rcp_approx(1 + ex2_approx(x * (-1.44269504F * undo)));
  return static_cast<tilebook::u16>(cvt_f16x2(x * y * (undo * undo) * sigmoid, 0));
}

struct OpProblem {
  using Weights = tilebook::cuda::Nvfp4Weights;
  using Activations = tilebook::cuda::Nvfp4Activations;

  struct Output {
    tilebook::u16* column;
    tilebook::u32 stride;

    static TB_FN tilebook::u16 value(float x, float y) {
      return gated(x, y, Weights::kUndo * Activations::kUndo);
    }
    TB_FN void store(tilebook::u32 token, float x, float y) const {
      column[tilebook::u64{token} * stride] = value(x, y);
    }
  };

  Activations activations;
  tilebook::u16* c;
  int m, n, k;

  TB_FN int pairs() const { return n; }
  TB_FN void expect_output(int /*pair*/) const {}
  TB_FN Output output(int token, int pair) const {
    return {c + tilebook::i64{token} * n + pair, static_cast<tilebook::u32>(n)};
  }
};
