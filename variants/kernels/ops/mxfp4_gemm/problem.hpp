// mxfp4_gemm, for the kernels on mma.sync and wgmma.
#pragma once

#include "../../parts/sm80/activations.hpp"

#define TB_OPERANDS const tilebook::u16 *a, tilebook::u16 *c, int m, int n, int k
#define TB_PROBLEM \
  OpProblem { {{a}}, c, m, n, k }

struct OpProblem {
  using Weights = tilebook::cuda::Mxfp4Weights;
  using Activations = tilebook::cuda::QuantizedActivations;

  struct Output {
    tilebook::u32* column;
    tilebook::u32 stride;

    TB_FN void store(tilebook::u32 token, float x, float y) const {
      column[tilebook::u64{token} * stride] = tilebook::ptx::cvt_bf16x2(x, y);
    }
  };

  Activations activations;
  tilebook::u16* c;
  int m, n, k;

  TB_FN int pairs() const { return n >> 1; }
  TB_FN void expect_output(int /*pair*/) const {}
  TB_FN Output output(int token, int pair) const {
    return {reinterpret_cast<tilebook::u32*>(c) + tilebook::i64{token} * pairs() + pair,
            static_cast<tilebook::u32>(pairs())};
  }
};
