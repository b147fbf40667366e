// AVX-512 BW, with or without VNNI: see vectors.hpp.
#pragma once

#include "x86.hpp"

namespace tilebook::cpu {

constexpr int kLanes = 16;
using Floats = Vector<float, kLanes>;
using Ints = Vector<i32, kLanes>;
using Words = Vector<u32, kLanes>;
using Shorts = Vector<i16, 2 * kLanes>;
using Halves = Vector<u16, kLanes>;

using Weights = __m512i;
using Activations = __m512i;
using Dot = __m512i;

TB_FN void unpack(const u8* codes, Weights* weights) {
  const __m512i table = _mm512_broadcast_i32x4(weight_table());
  const __m512i nibble = _mm512_set1_epi8(15);
  const auto bytes = load<__m512i>(codes);
  weights[0] = _mm512_shuffle_epi8(table, bytes & nibble);
  weights[1] = _mm512_shuffle_epi8(table, _mm512_srli_epi16(bytes, 4) & nibble);
}

TB_FN Activations broadcast(const i8* values) { return _mm512_set1_epi32(load<i32>(values)); }

// A kernel uses one of these two namespaces.
namespace vnni {
TB_FN Dot add_products(Dot dot, Weights w, Activations a) { return _mm512_dpbusd_epi32(dot, w, a); }
TB_FN Floats total(Dot dot) { return _mm512_cvtepi32_ps(dot); }
}  // namespace vnni

namespace bw {
// The products are so small that two 16-bit sums a lane last for a whole block.
TB_FN Dot add_products(Dot dot, Weights w, Activations a) {
  return in_order(_mm512_add_epi16(dot, _mm512_maddubs_epi16(w, a)));
}
TB_FN Floats total(Dot dot) { return _mm512_cvtepi32_ps(_mm512_madd_epi16(dot, _mm512_set1_epi16(1))); }
}  // namespace bw

TB_FN Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

TB_FN Ints widen_bytes(const u8* bytes) { return bit_cast<Ints>(_mm512_cvtepu8_epi32(load<__m128i>(bytes))); }

TB_FN Floats load_e4m3(const u8* bytes) {
  const auto wide = bit_cast<Halves>(_mm256_cvtepi8_epi16(load<__m128i>(bytes)));
  return _mm512_cvtph_ps(bit_cast<__m256i>(e4m3_as_f16(wide)));
}

TB_FN Halves to_f16(Floats values) {
  return bit_cast<Halves>(_mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

TB_FN Floats from_f16(Halves bits) { return _mm512_cvtph_ps(bit_cast<__m256i>(bits)); }

constexpr float kColumnFactor = 1;

TB_FN Words read_quad(const u8* codes, int half) { return load<Words>(codes) >> (4 * half); }

// The permutation reads only the low four bits of a lane.
TB_FN Floats quad_column(Words quad, int j) {
  constexpr Floats kValues = {0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6};
  return _mm512_permutexvar_ps(bit_cast<__m512i>(quad >> (8 * j)), kValues);
}

}  // namespace tilebook::cpu
