// The definition of nvfp4_dual_gemm, for every back end.
#include "../reference.hpp"

using namespace tilebook;

namespace {

// e^-x for x >= 0, by a series and squaring: there is no mathematics library on every back end.
TB_FN double decay(double x) {
  if (!(x < 700)) return 0;
  double sum = 1;
  for (int term = 20; term > 0; --term) sum = 1 - sum * x / 1024 / term;
  for (int i = 0; i < 10; ++i) sum *= sum;
  return sum;
}

}  // namespace

TB_KERNEL(multiply, const u8* a, const u8* a_scale, const u8* b, const u8* b_scale, float* sums, int m, int n,
          int k) {
  TB_REFERENCE_PRODUCT(Nvfp4Operand{a, a_scale}, Nvfp4Operand{b, b_scale}, sums, m, n, k);
}

TB_KERNEL(gate, const float* xs, const float* ys, u16* c, int m, int n) {
  TB_FOR_EACH (i, i64{m} * n) {
    const double x = xs[i];
    const double small = decay(x < 0 ? -x : x);
    c[i] = float_to_f16(static_cast<float>(x * (x < 0 ? small : 1) / (1 + small) * ys[i]));
  }
}
