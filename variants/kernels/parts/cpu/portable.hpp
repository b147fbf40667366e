// Any little-endian CPU, in 16-byte vectors that become SSE2, NEON or scalars: see vectors.hpp.
#pragma once

#include <tilebook/formats.hpp>

#include "vectors.hpp"

namespace tilebook::cpu {

constexpr int kLanes = 4;
using Floats = Vector<float, kLanes>;
using Ints = Vector<i32, kLanes>;
using Words = Vector<u32, kLanes>;
using Shorts = Vector<i16, 2 * kLanes>;
using Halves = Vector<u16, kLanes>;
using Bytes = Vector<i8, 16>;

// There is no 8-bit multiply to count on, so the four values of a lane are widened to 16 bits.
struct Widened {
  Shorts even, odd;
};

using Weights = Widened;
using Activations = Widened;
using Dot = Shorts;

// Nor is there a byte shuffle: the doubled magnitudes 0 1 2 3 4 6 8 12 are computed.
TB_FN Bytes doubled_low_nibbles(Words words) {
  const auto codes = bit_cast<Bytes>(words & 0x0F0F0F0F);
  const Bytes size = codes & 7;
  const Bytes doubled = size + ((size > 4) & (size - 4)) + ((size == 7) & 2);
  const Bytes negative = codes > 7;
  return (doubled ^ negative) - negative;
}

TB_FN Weights unpack_low_nibbles(Words words) {
  const auto pairs = bit_cast<Shorts>(doubled_low_nibbles(words) + kWeightOffset);
  return {pairs & 0xFF, pairs >> 8};
}

TB_FN void unpack(const u8* codes, Weights* weights) {
  weights[0] = unpack_low_nibbles(load<Words>(codes));
  weights[1] = unpack_low_nibbles(load<Words>(codes) >> 4);
}

TB_FN Activations broadcast(const i8* values) {
  const Words words = Words{} + load<u32>(values);
  return {bit_cast<Shorts>(words << 8) >> 8, bit_cast<Shorts>(words) >> 8};
}

TB_FN Dot add_products(Dot dot, Weights w, Activations a) { return dot + w.even * a.even + w.odd * a.odd; }

TB_FN Floats total(Dot dot) {
  const auto pairs = bit_cast<Words>(dot);
  return __builtin_convertvector(bit_cast<Ints>(pairs + (pairs << 16)) >> 16, Floats);
}

TB_FN Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

TB_FN Ints widen_bytes(const u8* bytes) { return Ints{bytes[0], bytes[1], bytes[2], bytes[3]}; }

TB_FN Floats load_e4m3(const u8* bytes) {
  const auto wide = bit_cast<Words>(widen_bytes(bytes));
  const auto size = bit_cast<Ints>(wide & 0x7F);
  const Floats value =
      size < 8 ? __builtin_convertvector(size, Floats) / 512 : bit_cast<Floats>((size << 20) + (120 << 23));
  return bit_cast<Floats>(bit_cast<Words>(value) | (wide & 0x80) << 24) / kE4m3Divisor;
}

TB_FN Halves to_f16(Floats values) {
  return Halves{float_to_f16(values[0]), float_to_f16(values[1]), float_to_f16(values[2]),
                float_to_f16(values[3])};
}

TB_FN Floats from_f16(Halves bits) {
  return Floats{f16_to_float(bits[0]), f16_to_float(bits[1]), f16_to_float(bits[2]), f16_to_float(bits[3])};
}

constexpr float kColumnFactor = 2;

TB_FN Words read_quad(const u8* codes, int half) {
  return bit_cast<Words>(doubled_low_nibbles(load<Words>(codes) >> (4 * half)));
}

TB_FN Floats quad_column(Words quad, int j) {
  return __builtin_convertvector(bit_cast<Ints>(quad << (24 - 8 * j)) >> 24, Floats);
}

}  // namespace tilebook::cpu
