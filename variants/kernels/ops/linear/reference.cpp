// The definition of the linear ops, for every back end.
#include "../reference.hpp"
#include "../../parts/element.hpp"

using namespace tilebook;

TB_KERNEL(multiply_mxfp4, const u16* a, const u8* b, const u8* b_scale, float* sums, int m, int n, int k) {
  TB_REFERENCE_PRODUCT(ElementOperand{a}, Mxfp4Operand{b, b_scale}, sums, m, n, k);
}

TB_KERNEL(multiply_nvfp4, const u16* a, const u8* b, const u8* b_scale, float* sums, int m, int n, int k) {
  TB_REFERENCE_PRODUCT(ElementOperand{a}, Nvfp4Operand{b, b_scale}, sums, m, n, k);
}

TB_KERNEL(scale_rows, const float* sums, const float* row_scale, const float* bias, u16* c, int m, int n) {
  TB_FOR_EACH (i, i64{m} * n)
    c[i] = float_to_element(static_cast<float>(double{sums[i]} * row_scale[i % n] + bias[i % n]));
}
