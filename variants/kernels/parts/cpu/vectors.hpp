// Vectors of any width. They are the compiler's own, so arithmetic on them is written once, with operators.
//
// All that differs between instruction sets is in portable.hpp, avx2.hpp and avx512.hpp. Each defines:
//
//   kLanes, and the vectors of that width: Floats, Ints, Words, Shorts and Halves
//   Weights, Activations   four 8-bit values in every lane
//   Dot                    a running sum for every lane; `Dot{}` is zero, and it holds 32 products
//   unpack(codes, w)       4 bytes a lane to w[0] (the low nibbles) and w[1], as 2 * value + kWeightOffset
//   broadcast(values)      the same four activations in every lane
//   add_products(dot, w, a), total(dot), multiply_add(a, b, c)
//   widen_bytes(bytes)     a byte for every lane
//   load_e4m3(bytes)       a scale for every lane, divided by kE4m3Divisor
//   to_f16(values), from_f16(bits)
//   read_quad(codes, half) the low (0) or high (1) nibbles of 4 bytes a lane, in any form that suits the next
//   quad_column(quad, j)   the value of the jth of them in every lane, times kColumnFactor
#pragma once

#include <tilebook/kernel.hpp>

namespace tilebook::cpu {

template <class T, int kCount>
using Vector [[gnu::vector_size(kCount * sizeof(T))]] = T;

// Dot products want one side unsigned, so a weight is unpacked as twice its value plus this: 0 to 24.
constexpr int kWeightOffset = 12;

// An E4M3 byte moved into the fields of an fp16 reads as its value over this.
constexpr float kE4m3Divisor = 256;

template <class T>
TB_FN T load(const void* source) {
  T value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

template <class T>
TB_FN void store(void* target, T value) {
  __builtin_memcpy(target, &value, sizeof value);
}

// Ties go to even.
template <class Floats, int kLanes = sizeof(Floats) / 4>
TB_FN auto to_bf16(Floats values) {
  using Words = Vector<u32, kLanes>;
  const auto bits = bit_cast<Words>(values);
  const Words rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  return __builtin_convertvector(
      bit_cast<Vector<i32, kLanes>>(bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC0U : rounded, Vector<u16, kLanes>);
}

}  // namespace tilebook::cpu
