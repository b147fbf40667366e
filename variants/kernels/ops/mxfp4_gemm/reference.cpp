// The definition of mxfp4_gemm, for every back end.
#include "../reference.hpp"

using namespace tilebook;

TB_KERNEL(quantize, const u16* a, u8* codes, u8* scales, int m, int k) {
  TB_FOR_EACH (group, i64{m} * k / 32) scales[group] = mxfp4_quantize(a + 32 * group, codes + 16 * group);
}

TB_KERNEL(multiply, const u8* a, const u8* a_scale, const u8* b, const u8* b_scale, float* sums, int m, int n,
          int k) {
  TB_REFERENCE_PRODUCT(Mxfp4Operand{a, a_scale}, Mxfp4Operand{b, b_scale}, sums, m, n, k);
}

TB_KERNEL(round_sums, const float* sums, u16* c, int m, int n) {
  TB_FOR_EACH (i, i64{m} * n) c[i] = float_to_bf16(sums[i]);
}
