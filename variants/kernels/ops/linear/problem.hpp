// The linear ops, for the kernels on mma.sync and wgmma.
#pragma once

#include "../../parts/sm80/activations.hpp"

#define TB_OPERANDS \
  const tilebook::u16 *a, const float *row_scale, const float *bias, tilebook::u16 *c, int m, int n, int k
#define TB_PROBLEM                                                                                     \
  OpProblem {                                                                                          \
    {a}, reinterpret_cast<const float2*>(row_scale), reinterpret_cast<const float2*>(bias), c, m, n, k \
  }

namespace tilebook::cuda {

template <class Format>
struct LinearProblem {
  using Weights = Format;
  using Activations = Bf16Activations;

  struct Output {
    u32* column;
    u32 stride;
    float2 scale, bias;

    TB_FN void store(u32 token, float x, float y) const {
      column[u64{token} * stride] = to_elements(x * scale.x + bias.x, y * scale.y + bias.y);
    }
  };

  Activations activations;
  const float2* row_scales;
  const float2* biases;
  u16* c;
  int m, n, k;

  TB_FN int pairs() const { return n >> 1; }

  TB_FN void expect_output(int pair) const {
    ptx::prefetch_l2(row_scales + pair);
    ptx::prefetch_l2(biases + pair);
  }

  TB_FN Output output(int token, int pair) const {
    const float2 scale = row_scales[pair];
    return {reinterpret_cast<u32*>(c) + i64{token} * pairs() + pair, static_cast<u32>(pairs()),
            make_float2(scale.x * Weights::kUndo, scale.y * Weights::kUndo), biases[pair]};
  }
};

}  // namespace tilebook::cuda
