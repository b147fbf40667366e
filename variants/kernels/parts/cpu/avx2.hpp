// AVX2 with FMA and F16C: see vectors.hpp.
#pragma once

#include "x86.hpp"

namespace tilebook::cpu {

constexpr int kLanes = 8;
using Floats = Vector<float, kLanes>;
using Ints = Vector<i32, kLanes>;
using Words = Vector<u32, kLanes>;
using Shorts = Vector<i16, 2 * kLanes>;
using Halves = Vector<u16, kLanes>;

using Weights = __m256i;
using Activations = __m256i;
using Dot = __m256i;

TB_FN void unpack(const u8* codes, Weights* weights) {
  const __m256i table = _mm256_broadcastsi128_si256(weight_table());
  const __m256i nibble = _mm256_set1_epi8(15);
  const auto bytes = load<__m256i>(codes);
  weights[0] = _mm256_shuffle_epi8(table, bytes & nibble);
  weights[1] = _mm256_shuffle_epi8(table, _mm256_srli_epi16(bytes, 4) & nibble);
}

TB_FN Activations broadcast(const i8* values) { return _mm256_set1_epi32(load<i32>(values)); }

// The products are so small that two 16-bit sums a lane last for a whole block.
TB_FN Dot add_products(Dot dot, Weights w, Activations a) {
  return in_order(_mm256_add_epi16(dot, _mm256_maddubs_epi16(w, a)));
}

TB_FN Floats total(Dot dot) { return _mm256_cvtepi32_ps(_mm256_madd_epi16(dot, _mm256_set1_epi16(1))); }

TB_FN Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

TB_FN Ints widen_bytes(const u8* bytes) {
  return bit_cast<Ints>(_mm256_cvtepu8_epi32(_mm_loadu_si64(bytes)));
}

TB_FN Floats load_e4m3(const u8* bytes) {
  const auto wide = bit_cast<Halves>(_mm_cvtepi8_epi16(_mm_loadu_si64(bytes)));
  return _mm256_cvtph_ps(bit_cast<__m128i>(e4m3_as_f16(wide)));
}

TB_FN Halves to_f16(Floats values) {
  return bit_cast<Halves>(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

TB_FN Floats from_f16(Halves bits) { return _mm256_cvtph_ps(bit_cast<__m128i>(bits)); }

// A doubled value is moved to the top of its lane, which takes one instruction less than extending its sign.
constexpr float kColumnFactor = 0x1p25F;

TB_FN Words read_quad(const u8* codes, int half) {
  const auto nibbles = bit_cast<__m256i>((load<Words>(codes) >> (4 * half)) & 0x0F0F0F0F);
  return bit_cast<Words>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(doubled_table()), nibbles));
}

TB_FN Floats quad_column(Words quad, int j) {
  const Words picks = ((Words{0, 4, 8, 12, 0, 4, 8, 12} + j) << 24) | 0x808080;
  const Words top =
      j == 0   ? quad << 24
      : j == 3 ? quad & 0xFF000000
               : bit_cast<Words>(_mm256_shuffle_epi8(bit_cast<__m256i>(quad), bit_cast<__m256i>(picks)));
  return __builtin_convertvector(bit_cast<Ints>(top), Floats);
}

}  // namespace tilebook::cpu
