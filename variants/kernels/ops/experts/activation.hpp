// What the trait `activation` makes of the first product's sums, for every back end.
#pragma once

#include <tilebook/kernel.hpp>

#if TB_GPU && !defined(__HIP__)
#include <tilebook/ptx/math.hpp>
#endif

namespace tilebook::experts {

// With a gate, an even row of weights is the gate of the next one, and the two give one hidden value.
constexpr bool kGated = !(activation == "relu2");

#if TB_GPU && !defined(__HIP__)
TB_FN float exponential(float x) { return ptx::ex2_approx(1.44269504F * x); }
TB_FN float quotient(float x, float y) { return x * ptx::rcp_approx(y); }
#elif TB_GPU
TB_FN float exponential(float x) { return __expf(x); }
TB_FN float quotient(float x, float y) { return __fdividef(x, y); }
#else
TB_FN float exponential(float x) { return __builtin_expf(x); }
TB_FN float quotient(float x, float y) { return x / y; }
#endif

TB_FN float times_sigmoid(float value, float of) { return quotient(value, 1 + exponential(-of)); }

// The standard normal distribution function, within 1e-7: formula 26.2.17 of Abramowitz and Stegun.
TB_FN float normal_below(float x) {
  const float t = quotient(1, 1 + 0.2316419F * larger(x, -x));
  const float series =
      t * (0.31938153F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
  const float tail = 0.39894228F * exponential(-0.5F * x * x) * series;
  return x < 0 ? tail : 1 - tail;
}

TB_FN float gated(float gate, float up, float limit) {
  gate = smaller(gate, limit);
  up = larger(smaller(up, limit), -limit);
  if constexpr (activation == "gpt_oss") return times_sigmoid(gate, 1.702F * gate) * (up + 1);
  if constexpr (activation == "gelu") return gate * normal_below(gate) * up;
  if constexpr (activation == "gelu_tanh")
    return times_sigmoid(gate, gate * (1.59576912F + 0.0713548163F * gate * gate)) * up;
  return times_sigmoid(gate, gate) * up;
}

TB_FN float ungated(float sum) { return larger(sum, 0.0F) * larger(sum, 0.0F); }

}  // namespace tilebook::experts
