// Packers for the baselines' layouts: 4-bit operands as 16-bit ones.
#include "../parts/element.hpp"
#include "plain.hpp"

using namespace tilebook;

TB_KERNEL(round_to_mxfp4, const u16* a, u16* wide, int m, int k) {
  TB_FOR_EACH (group, i64{m} * k / 32) {
    u8 codes[16];
    const u8 scale = mxfp4_quantize(a + 32 * group, codes);
    for (int i = 0; i < 32; ++i)
      wide[32 * group + i] = float_to_bf16(static_cast<float>(Mxfp4Operand{codes, &scale}[i]));
  }
}

TB_KERNEL(widen_mxfp4, const u8* codes, const u8* scales, u16* wide, int rows, int k) {
  TB_FOR_EACH (i, i64{rows} * k) wide[i] = float_to_bf16(static_cast<float>(Mxfp4Operand{codes, scales}[i]));
}

// A linear layer as it is served unquantized, with the row's scale rounded into each weight. `size` is the
// number of columns for each scale.
TB_KERNEL(widen_layer, const u8* codes, const u8* scales, const float* row_scale, const float* bias,
          u16* wide, u16* wide_bias, int n, int k, int size) {
  TB_FOR_EACH (i, i64{n} * k) {
    const double weight = size == 32 ? Mxfp4Operand{codes, scales}[i] : Nvfp4Operand{codes, scales}[i];
    wide[i] = float_to_element(static_cast<float>(weight * row_scale[i / k]));
    if (i < n) wide_bias[i] = float_to_element(bias[i]);
  }
}

// As fp16, into matrix number `matrix` of `wide`.
TB_KERNEL(widen_nvfp4, const u8* codes, const u8* scales, u16* wide, int rows, int k, int matrix) {
  const i64 count = i64{rows} * k;
  TB_FOR_EACH (i, count)
    wide[matrix * count + i] = float_to_f16(static_cast<float>(Nvfp4Operand{codes, scales}[i]));
}
