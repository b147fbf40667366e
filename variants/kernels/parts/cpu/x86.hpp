// What the AVX2 and AVX-512 paths share.
#pragma once

#include <immintrin.h>

#include "vectors.hpp"

namespace tilebook::cpu {

// For byte shuffles: twice the value of each E2M1 code, and what it unpacks to.
TB_FN __m128i doubled_table() {
  return _mm_setr_epi8(0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12);
}
TB_FN __m128i weight_table() { return _mm_add_epi8(doubled_table(), _mm_set1_epi8(kWeightOffset)); }

// Keeps a chain of additions a chain. The compiler would make it a tree, and spill the weights to find the
// registers.
template <class Dot>
TB_FN Dot in_order(Dot sum) {
  asm("" : "+v"(sum));
  return sum;
}

// Sign-extended E4M3 bytes to the fp16 bits of their values over kE4m3Divisor, subnormal ones included.
template <class Halves>
TB_FN Halves e4m3_as_f16(Halves bytes) {
  return (bytes << 7) & 0xBFFF;
}

}  // namespace tilebook::cpu
