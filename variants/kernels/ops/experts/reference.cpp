// The definition of the experts' ops, for every back end. It shares no code with their candidates.
#include "../reference.hpp"
#include "../../parts/element.hpp"

using namespace tilebook;

namespace {

TB_FN bool is_expert(i64 index, int experts) { return index >= 0 && index < experts; }

TB_FN double exponential(double x) {
#if TB_GPU
  return expf(static_cast<float>(x));
#else
  return __builtin_expf(static_cast<float>(x));
#endif
}

TB_FN double sigmoid(double x) { return 1 / (1 + exponential(-x)); }

// The standard normal distribution function, by its series.
TB_FN double normal_below(double x) {
  if (x * x > 36) return x > 0 ? 1 : 0;
  double sum = 0;
  double term = x;
  for (int divisor = 3; divisor < 200; divisor += 2) {
    sum += term;
    term *= x * x / divisor;
  }
  return 0.5 + 0.3989422804014327 * exponential(-x * x / 2) * sum;
}

TB_FN double gated(double gate, double up, double limit) {
  gate = smaller(gate, limit);
  up = larger(smaller(up, limit), -limit);
  if (activation == "gpt_oss") return gate * sigmoid(1.702 * gate) * (up + 1);
  if (activation == "gelu") return gate * normal_below(gate) * up;
  if (activation == "gelu_tanh")  // (1 + tanh u) / 2 is the sigmoid of 2u
    return gate * sigmoid(2 * 0.7978845608028654 * (gate + 0.044715 * gate * gate * gate)) * up;
  return gate * sigmoid(gate) * up;
}

}  // namespace

// Expert e's slots get the rows from starts[e] to starts[e + 1].
TB_KERNEL(sort, const i64* index, int* starts, int* row_of, int slots, int experts) {
  TB_FOR_EACH (expert, experts + 1) {
    int row = 0;
    for (int slot = 0; slot < slots; ++slot) row += index[slot] >= 0 && index[slot] < expert ? 1 : 0;
    starts[expert] = row;
    for (int slot = 0; slot < slots && expert < experts; ++slot) {
      if (index[slot] == expert) row_of[slot] = row++;
    }
  }
}

TB_KERNEL(gather, const u16* x, const i64* index, const int* row_of, u16* sorted, int m, int experts,
          int top_k, int h) {
  TB_FOR_EACH (i, i64{m} * top_k * h) {
    const i64 slot = i / h;
    if (is_expert(index[slot], experts)) sorted[i64{row_of[slot]} * h + i % h] = x[slot / top_k * h + i % h];
  }
}

TB_KERNEL(multiply, const u16* a, const u8* codes, const u8* scales, const int* starts, float* sums, int n,
          int k) {
#if TB_GPU
  const auto at = blockIdx;
#else
  const Block at = tb_block;
#endif
#if TB_BLOCK == 32
  using Operand = Mxfp4Operand;
#else
  using Operand = Nvfp4Operand;
#endif
  const i64 first = starts[at.z];
  const int rows = starts[at.z + 1] - starts[at.z];
  if (i64{at.x} * kReferenceTile >= rows) return;
  const i64 before = i64{at.z} * n * k;
  TB_REFERENCE_PRODUCT(ElementOperand{a + first * k}, Operand{codes + before / 2, scales + before / BLOCK},
                       sums + first * n, rows, n, k);
}

TB_KERNEL(activate, const float* sums, const float* row_scale, const float* bias, const i64* index,
          const int* row_of, u16* hidden, float limit, int slots, int experts, int width) {
  const int n = activation == "relu2" ? width : 2 * width;
  TB_FOR_EACH (i, i64{slots} * width) {
    const i64 expert = index[i / width];
    if (!is_expert(expert, experts)) continue;
    const i64 row = row_of[i / width];
    const i64 column = i % width;
    const auto sum = [&](i64 j) {
      return double{sums[row * n + j]} * row_scale[expert * n + j] + bias[expert * n + j];
    };
    const double value = activation == "relu2" ? larger(sum(column), 0.0) * sum(column)
                                               : gated(sum(2 * column), sum(2 * column + 1), limit);
    hidden[row * width + column] = float_to_element(static_cast<float>(value));
  }
}

TB_KERNEL(combine, const float* sums, const float* row_scale, const float* bias, const i64* index,
          const float* weights, const int* row_of, u16* y, int m, int experts, int top_k, int h) {
  TB_FOR_EACH (i, i64{m} * h) {
    double total = 0;
    for (i64 slot = i / h * top_k; slot < (i / h + 1) * top_k; ++slot) {
      if (!is_expert(index[slot], experts)) continue;
      const i64 j = index[slot] * h + i % h;
      total += weights[slot] * (double{sums[i64{row_of[slot]} * h + i % h]} * row_scale[j] + bias[j]);
    }
    y[i] = float_to_element(static_cast<float>(total));
  }
}
