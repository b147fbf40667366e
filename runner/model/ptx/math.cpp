// Arithmetic and bit instructions.
#include <cmath>
#include <tilebook/formats.hpp>
#include <tilebook/ptx/math.hpp>

#include "runner/model/ptx/context.hpp"

namespace tilebook::ptx {

using namespace model;

namespace {

constexpr u16 kNan = 0x7FFF;
constexpr u16 kSign = 0x8000;

template <class Operation, class... Pairs>
u32 on_halves(Operation operation, Pairs... pairs) {
  return u32{operation(static_cast<u16>(pairs)...)} | u32{operation(static_cast<u16>(pairs >> 16)...)} << 16;
}

u16 to_bf16(float value) { return std::isnan(value) ? kNan : float_to_bf16(value); }
u16 to_f16(float value) { return std::isnan(value) ? kNan : float_to_f16(value); }

// To round only once, the float on the way is rounded to odd: its last bit records that something was lost.
u16 fma_bf16(u16 a, u16 b, u16 c) {
  const double product = double{bf16_to_float(a)} * bf16_to_float(b);
  const double addend = bf16_to_float(c);
  const double sum = product + addend;
  const double share = sum - product;
  auto narrow = static_cast<float>(sum);
  const double lost = (sum - narrow) + ((product - (sum - share)) + (addend - share));
  if (std::isfinite(narrow) && lost != 0 && (bit_cast<u32>(narrow) & 1) == 0) {
    narrow = std::nextafter(narrow, lost > 0 ? INFINITY : -INFINITY);
  }
  return to_bf16(narrow);
}

// The product is exact in a float.
u16 mul_f16(u16 a, u16 b) { return to_f16(f16_to_float(a) * f16_to_float(b)); }

// A NaN loses to a number, and -0 is below +0.
template <bool kLarger>
u16 extreme(u16 a, u16 b) {
  const auto is_nan = [](u16 x) { return std::isnan(bf16_to_float(x)); };
  if (is_nan(a) || is_nan(b)) return is_nan(a) ? (is_nan(b) ? kNan : b) : a;
  const auto order = [](u16 x) { return (x & kSign) != 0 ? -1 - (x ^ kSign) : int{x}; };
  return (order(a) > order(b)) == kLarger ? a : b;
}

template <bool kLarger>
u16 extreme_magnitude(u16 a, u16 b) {
  const u16 size = extreme<kLarger>(a & ~kSign, b & ~kSign);
  return size == kNan ? kNan : size | ((a ^ b) & kSign);
}

float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

}  // namespace

// The top bit of a selector's digit asks for the byte's sign in all eight bits.
u32 prmt(u32 low, u32 high, u32 selector) {
  const u64 bytes = u64{high} << 32 | low;
  u32 result = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    const u32 byte = bytes >> (selector & 7) * 8 & 0xFF;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * i;
  }
  return result;
}

u32 fma_bf16x2(u32 a, u32 b, u32 c) { return on_halves(fma_bf16, a, b, c); }
u32 mul_f16x2(u32 a, u32 b) { return on_halves(mul_f16, a, b); }
u32 max_bf16x2(u32 a, u32 b) { return on_halves(extreme<true>, a, b); }
u32 min_bf16x2(u32 a, u32 b) { return on_halves(extreme<false>, a, b); }

u32 mul_bf16x2(u32 a, u32 b) {
  require_cc(TB_CALLER(), "mul.bf16x2", 90);
  return fma_bf16x2(a, b, 0x80008000);
}

u32 max_xorsign_abs_bf16x2(u32 a, u32 b) {
  require_cc(TB_CALLER(), "max.xorsign.abs", 86);
  return on_halves(extreme_magnitude<true>, a, b);
}

u32 min_xorsign_abs_bf16x2(u32 a, u32 b) {
  require_cc(TB_CALLER(), "min.xorsign.abs", 86);
  return on_halves(extreme_magnitude<false>, a, b);
}

u32 cvt_bf16x2(float low, float high) { return to_bf16(low) | u32{to_bf16(high)} << 16; }
u32 cvt_f16x2(float low, float high) { return to_f16(low) | u32{to_f16(high)} << 16; }

float ex2_approx(float x) { return flushed(std::exp2(x)); }
float rcp_approx(float x) { return flushed(1 / flushed(x)); }

}  // namespace tilebook::ptx
