// The activations of each op, as bf16 operands. They come in chunks of 8 along K, counted over the whole
// matrix: `load` only starts the reads, and `convert` must be called by a whole warp, with each block of 32
// in four lanes.
#pragma once

#include "weights.hpp"

namespace tilebook::cuda {

// The largest magnitude among some pairs, in both halves and with any sign.
template <int COUNT>
TB_FN u32 largest_of(const u32 (&pairs)[COUNT]) {
  u32 largest[2] = {pairs[0], pairs[1]};
  TB_UNROLL
  for (int i = 2; i < COUNT; ++i) largest[i % 2] = larger_size(largest[i % 2], pairs[i]);
  const u32 halves = larger_size(largest[0], largest[1]);
  return larger_size(both_low(halves), both_high(halves));
}

// Rounds to the nearest multiples that E2M1 has of `scale`, ties to even, and keeps them as bf16. With p the
// larger of the scale and a value's own power of two, those lie p / 2 apart, as bf16 numbers near 96 p do.
template <int COUNT>
TB_FN void round_to_codes(u32 (&pairs)[COUNT], u32 scale) {
  const u32 limit = multiply(scale, both(0x40C0));  // 6
  TB_UNROLL
  for (u32& pair : pairs) {
    const u32 power = ptx::max_bf16x2(pair & both(0x7F80), scale);
    const u32 rounded = ptx::fma_bf16x2(power, both(0x42C0), pair);  // 96
    pair = clamp(ptx::fma_bf16x2(power, both(0xC2C0), rounded), limit);
  }
}

// Quantizes to MXFP4 and back: pieces of BLOCKS blocks, given the largest magnitude in each. For a whole
// warp.
template <int BLOCKS, int COUNT>
TB_FN void round_to_mxfp4(u32 (&pairs)[BLOCKS][COUNT], const u32 (&largest)[BLOCKS]) {
  u32 scales[BLOCKS];
  u32 top = 0;
  TB_UNROLL
  for (int block = 0; block < BLOCKS; ++block) {
    const u32 power = (largest[block] + both(32)) & both(0x7F80);
    scales[block] = ptx::max_bf16x2(multiply(power, both_powers(-2)), both(0x0040));  // at least 2^-127
    top = larger(top, power);
  }
  // Near the top of bf16's range 96 p would overflow, so such blocks are rounded at a smaller size.
  const auto resize = [&](int block, int exponent) {
    const u32 factor =
        (largest[block] & both(0x7FFF)) >= both_powers(100) ? both_powers(exponent) : both_powers(0);
    scales[block] = multiply(scales[block], factor);
    TB_UNROLL
    for (u32& pair : pairs[block]) pair = multiply(pair, factor);
  };
  const bool huge = __any_sync(kAllLanes, top >= both_powers(120));
  if (huge) {
    TB_UNROLL
    for (int block = 0; block < BLOCKS; ++block) resize(block, -16);
  }
  TB_UNROLL
  for (int block = 0; block < BLOCKS; ++block) round_to_codes(pairs[block], scales[block]);
  if (huge) {
    TB_UNROLL
    for (int block = 0; block < BLOCKS; ++block) resize(block, 16);
  }
}

TB_FN void to_pairs(uint4 chunk, u32* pairs) {
  pairs[0] = chunk.x;
  pairs[1] = chunk.y;
  pairs[2] = chunk.z;
  pairs[3] = chunk.w;
}

TB_FN uint4 to_chunk(const u32* pairs) { return make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]); }

// As they are, or as an earlier step has left them.
struct Bf16Activations {
  using Chunk = uint4;
  static constexpr float kUndo = 1;
  const u16* values;

  TB_FN Chunk load(i64 chunk) const { return ptx::ld_cg_v4(values + 8 * chunk); }

  template <int COUNT>
  static TB_FN void convert(const Chunk (&chunks)[COUNT], u32 (&pairs)[COUNT][4]) {
    TB_UNROLL
    for (int i = 0; i < COUNT; ++i) to_pairs(chunks[i], pairs[i]);
  }
};

// bf16, quantized to MXFP4 in the call.
struct QuantizedActivations : Bf16Activations {
  template <int COUNT>
  static TB_FN void convert(const Chunk (&chunks)[COUNT], u32 (&pairs)[COUNT][4]) {
    Bf16Activations::convert(chunks, pairs);
    u32 largest[COUNT];
    TB_UNROLL
    for (int i = 0; i < COUNT; ++i) {
      largest[i] = largest_of(pairs[i]);
      largest[i] = larger_size(largest[i], __shfl_xor_sync(kAllLanes, largest[i], 1));
      largest[i] = larger_size(largest[i], __shfl_xor_sync(kAllLanes, largest[i], 2));
    }
    round_to_mxfp4(pairs, largest);
  }
};

// A pair of E4M3 bytes, one in each half, times 2^118: the most that 448 allows. Shifted, they read as 2^-120
// times their value.
TB_FN u32 lifted_e4m3(u32 bytes) {
  return multiply(multiply(bytes << 4, both_powers(119)), both_powers(119));
}

struct Nvfp4Activations {
  using Chunk = uint2;  // the codes, and their scale
  static constexpr float kUndo = 256;
  const u8* codes;
  const u8* scales;

  TB_FN Chunk load(i64 chunk) const {
    return make_uint2(reinterpret_cast<const u32*>(codes)[chunk], scales[chunk / 2]);
  }

  template <int COUNT>
  static TB_FN void convert(const Chunk (&chunks)[COUNT], u32 (&pairs)[COUNT][4]) {
    TB_UNROLL
    for (int i = 0; i < 4 * COUNT; ++i) {
      // A code in each half; copies of it 6 and 12 places up put its bits and its sign where a bf16 wants
      // them.
      const Chunk chunk = chunks[i / 4];
      const u32 two = ptx::prmt(chunk.x, chunk.x >> 4, 0x0400 + 0x0101 * (i % 4)) & both(15);
      pairs[i / 4][i % 4] = multiply((two * 0x1040) & both(0x81C0), lifted_e4m3(both(chunk.y)));
    }
  }
};

}  // namespace tilebook::cuda
