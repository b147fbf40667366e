// Number formats as bit patterns, in plain arithmetic that runs on every back end.
#pragma once

#include <tilebook/kernel.hpp>

namespace tilebook {

TB_FN float power_of_two(int exponent) { return bit_cast<float>(static_cast<u32>(exponent + 127) << 23); }

TB_FN float bf16_to_float(u16 bits) { return bit_cast<float>(u32{bits} << 16); }

// Ties go to even.
TB_FN u16 float_to_bf16(float value) {
  const u32 bits = bit_cast<u32>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return 0x7FC0;
  return static_cast<u16>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

TB_FN float f16_to_float(u16 bits) {
  const u32 size = bits & 0x7FFFU;
  float value = static_cast<float>(size) * power_of_two(-24);
  if (size >= 0x0400) value = bit_cast<float>((size << 13) + (size >= 0x7C00 ? 224U << 23 : 112U << 23));
  return (bits & 0x8000) != 0 ? -value : value;
}

// Ties go to even, and too large a value becomes infinite.
TB_FN u16 float_to_f16(float value) {
  const u32 sign = (bit_cast<u32>(value) >> 16) & 0x8000;
  const u32 size = bit_cast<u32>(value) & 0x7FFFFFFF;
  if (size > 0x7F800000) return 0x7E00;
  if (size >= 0x477FF000) return static_cast<u16>(sign | 0x7C00);
  // Below 2^-14 a step is 2^-24, which is also the step of floats from 0.5 up: the addition rounds.
  if (size < 0x38800000)
    return static_cast<u16>(sign | (bit_cast<u32>(bit_cast<float>(size) + 0.5F) & 0x7FF));
  return static_cast<u16>(sign | ((size - (112U << 23) + 0xFFF + ((size >> 13) & 1)) >> 13));
}

TB_FN float e8m0_to_float(u8 byte) {
  if (byte == 255) return bit_cast<float>(0x7FC00000U);
  return bit_cast<float>(byte == 0 ? 0x00400000U : u32{byte} << 23);
}

TB_FN float e4m3_to_float(u8 byte) {
  const u32 size = byte & 0x7FU;
  if (size == 0x7F) return bit_cast<float>(0x7FC00000U);
  const float value =
      size < 8 ? static_cast<float>(size) / 512 : bit_cast<float>((size << 20) + (120U << 23));
  return (byte & 0x80) != 0 ? -value : value;
}

// Ties go to even, and too large a value becomes 448.
TB_FN u8 float_to_e4m3(float value) {
  const u32 sign = (bit_cast<u32>(value) >> 24) & 0x80;
  const u32 size = smaller(bit_cast<u32>(value) & 0x7FFFFFFF, 0x43E00000U);
  if (size < 0x3C800000)
    return static_cast<u8>(sign | (bit_cast<u32>(bit_cast<float>(size) + 16384.0F) & 15));
  return static_cast<u8>(sign | ((size - (120U << 23) + 0x7FFFF + ((size >> 20) & 1)) >> 20));
}

// Twice the value of an E2M1 code, which is a whole number.
TB_FN int e2m1_doubled(u32 code) {
  const int size = static_cast<int>((0xC8643210U >> ((code & 7) * 4)) & 15);
  return (code & 8) != 0 ? -size : size;
}

TB_FN float e2m1_to_float(u32 code) { return 0.5F * static_cast<float>(e2m1_doubled(code)); }

// Ties go to the even code, too large a value becomes 6, and zero keeps its sign.
TB_FN u32 float_to_e2m1(float value) {
  const float size = bit_cast<float>(bit_cast<u32>(value) & 0x7FFFFFFF);
  const int code = int{size > 0.25F} + int{size >= 0.75F} + int{size > 1.25F} + int{size >= 1.75F} +
                   int{size > 2.5F} + int{size >= 3.5F} + int{size > 5.0F};
  return static_cast<u32>(code) | ((bit_cast<u32>(value) >> 28) & 8);
}

// Element `index` of packed E2M1 codes: even elements are in the low nibble.
TB_FN u32 e2m1_at(const u8* packed, i64 index) { return (packed[index / 2] >> (index % 2 * 4)) & 15U; }

// The E8M0 scale of an MXFP4 block whose largest magnitude has these bf16 bits: it puts that in [3.5, 7).
TB_FN u8 mxfp4_scale(u32 largest) {
  return static_cast<u8>(larger(static_cast<int>((largest + 32) >> 7) - 2, 0));
}

// Quantizes 32 bf16 values into 16 bytes of codes, and returns their scale.
TB_FN u8 mxfp4_quantize(const u16* values, u8* packed) {
  u32 largest = 0;
  for (int i = 0; i < 32; ++i) largest = larger(largest, values[i] & 0x7FFFU);
  const u8 scale = mxfp4_scale(largest);
  const float inverse = e8m0_to_float(static_cast<u8>(254 - scale));
  for (int i = 0; i < 16; ++i) {
    packed[i] = static_cast<u8>(float_to_e2m1(bf16_to_float(values[2 * i]) * inverse) |
                                float_to_e2m1(bf16_to_float(values[2 * i + 1]) * inverse) << 4);
  }
  return scale;
}

}  // namespace tilebook
