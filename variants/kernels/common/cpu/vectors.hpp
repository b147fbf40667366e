// The vector types of the instruction set that the axis ISA names. They are the compiler's own, so arithmetic
// on them is written once, with operators.
#pragma once

#include <tilebook/kernel.hpp>

namespace tilebook::cpu {

constexpr int kLanes = ISA == "portable" ? 4 : ISA == "avx2" ? 8 : 16;

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = i32 __attribute__((vector_size(4 * kLanes)));
using Words = u32 __attribute__((vector_size(4 * kLanes)));
using Shorts = i16 __attribute__((vector_size(4 * kLanes)));
using Halves = u16 __attribute__((vector_size(2 * kLanes)));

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

// Subtracting zero, unlike adding it, changes no value and so costs nothing.
TB_FN Floats splat(float value) { return value - Floats{}; }

// Ties go to even.
TB_FN Halves to_bf16(Floats values) {
  const auto bits = bit_cast<Words>(values);
  const Words rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  return __builtin_convertvector(bit_cast<Ints>(bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC0U : rounded, Halves);
}

}  // namespace tilebook::cpu
