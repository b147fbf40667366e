// The activations of each op, as bf16 operands. They come in chunks of 8 along K, counted over the whole
// matrix: `load` only starts the reads, and `convert` must be called by a whole warp, with each block of 32
// in four lanes.
#pragma once

#include "weights.hpp"

namespace tilebook::cuda {

// The largest magnitude among some pairs, in both halves and with any sign.
template <int kCount>
TB_FN u32 largest_of(const u32 (&pairs)[kCount]) {
  u32 largest[2] = {pairs[0], pairs[1]};
  TB_UNROLL
  for (int i = 2; i < kCount; ++i) largest[i % 2] = larger_size(largest[i % 2], pairs[i]);
  const u32 halves = larger_size(largest[0], largest[1]);
  return larger_size(both_low(halves), both_high(halves));
}

// Rounds to the nearest multiples that E2M1 has of a scale, ties to even, and keeps them as bf16. `least`
// is 1.5 times the scale. With p a value, or `least` if that is larger, those multiples lie as far apart as
// the bf16 numbers near 63 p do. Nothing needs clamping: the scale keeps every value under 7 times itself.
template <int kCount>
TB_FN void round_to_codes(u32 (&pairs)[kCount], u32 least) {
  TB_UNROLL
  for (u32& pair : pairs) {
    const u32 p = at_least(pair, least);
    pair = ptx::fma_bf16x2(p, both(0x4280), ptx::fma_bf16x2(p, both(0xC280), pair));  // 64 and -64
  }
}

// Quantizes to MXFP4 and back: pieces of kBlocks blocks, given the largest magnitude in each. For a whole
// warp.
template <int kBlocks, int kCount>
TB_FN void round_to_mxfp4(u32 (&pairs)[kBlocks][kCount], const u32 (&largest)[kBlocks]) {
  u32 least[kBlocks];
  u32 top = 0;
  TB_UNROLL
  for (int block = 0; block < kBlocks; ++block) {
    // The scale is a quarter of this power, and at least 2^-127.
    const u32 power = (largest[block] + both(32)) & both(0x7F80);
    least[block] = ptx::max_bf16x2(multiply(power, both(0x3EC0)), both(0x0060));  // 0.375
    top = larger(top, power);
  }
  // Near the top of bf16's range 63 p would overflow, so such blocks are rounded at a smaller size.
  const auto resize = [&](int block, int exponent) {
    const u32 factor =
        (largest[block] & both(0x7FFF)) >= both_powers(100) ? both_powers(exponent) : both_powers(0);
    least[block] = multiply(least[block], factor);
    TB_UNROLL
    for (u32& pair : pairs[block]) pair = multiply(pair, factor);
  };
  const bool huge = __any_sync(kAllLanes, top >= both_powers(120));
  if (huge) {
    TB_UNROLL
    for (int block = 0; block < kBlocks; ++block) resize(block, -16);
  }
  TB_UNROLL
  for (int block = 0; block < kBlocks; ++block) round_to_codes(pairs[block], least[block]);
  if (huge) {
    TB_UNROLL
    for (int block = 0; block < kBlocks; ++block) resize(block, 16);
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

  template <int kCount>
  static TB_FN void convert(const Chunk (&chunks)[kCount], u32 (&pairs)[kCount][4]) {
    TB_UNROLL
    for (int i = 0; i < kCount; ++i) to_pairs(chunks[i], pairs[i]);
  }
};

// bf16, quantized to MXFP4 in the call.
struct QuantizedActivations : Bf16Activations {
  // With kRun above 1, a lane's chunks come in runs that each lie in one block, and 4 / kRun lanes share it.
  template <int kRun = 1, int kCount>
  static TB_FN void convert(const Chunk (&chunks)[kCount], u32 (&pairs)[kCount][4]) {
    u32 runs[kCount / kRun][4 * kRun];
    u32 largest[kCount / kRun];
    TB_UNROLL
    for (int i = 0; i < kCount; ++i) to_pairs(chunks[i], &runs[i / kRun][i % kRun * 4]);
    TB_UNROLL
    for (int i = 0; i < kCount / kRun; ++i) {
      largest[i] = largest_of(runs[i]);
      TB_UNROLL
      for (int lanes = 1; lanes < 4 / kRun; lanes *= 2)
        largest[i] = larger_size(largest[i], __shfl_xor_sync(kAllLanes, largest[i], lanes));
    }
    round_to_mxfp4(runs, largest);
    TB_UNROLL
    for (int i = 0; i < 4 * kCount; ++i) pairs[i / 4][i % 4] = runs[i / (4 * kRun)][i % (4 * kRun)];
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

  template <int kCount>
  static TB_FN void convert(const Chunk (&chunks)[kCount], u32 (&pairs)[kCount][4]) {
    TB_UNROLL
    for (int i = 0; i < 4 * kCount; ++i) {
      // A code in each half; copies of it 6 and 12 places up put its bits and its sign where a bf16 wants
      // them.
      const Chunk chunk = chunks[i / 4];
      const u32 two = ptx::prmt(chunk.x, chunk.x >> 4, 0x0400 + 0x0101 * (i % 4)) & both(15);
      pairs[i / 4][i % 4] = multiply((two * 0x1040) & both(0x81C0), lifted_e4m3(both(chunk.y)));
    }
  }
};

}  // namespace tilebook::cuda
