// The 16-bit type of activations and results, for every back end: the op's trait T, or bf16 where it has
// none. An element is passed as its bits. This is the only part that reads the trait.
#pragma once

#include <tilebook/formats.hpp>

namespace tilebook {

#ifdef TB_T_f16
constexpr bool kF16 = true;
#else
constexpr bool kF16 = false;
#endif

TB_FN float element_to_float(u16 bits) { return kF16 ? f16_to_float(bits) : bf16_to_float(bits); }

// Ties go to even, and too large a value becomes infinite.
TB_FN u16 float_to_element(float value) { return kF16 ? float_to_f16(value) : float_to_bf16(value); }

// A matrix of elements, as an operand of a reference.
struct ElementOperand {
  const u16* values;

  TB_FN double operator[](i64 index) const { return element_to_float(values[index]); }
};

}  // namespace tilebook
