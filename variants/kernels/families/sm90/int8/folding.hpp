// Folds MXFP4 block scales into 8-bit integers, which tensor cores multiply twice as fast as bf16, and
// exactly.
//
// A row fits if its scales lie within a factor of 8. With the largest of them, its `top`, as 16, its values
// are then whole numbers up to 96, times one factor for the row. Weights are kept 128 too high, which saves
// an instruction; each token's sum undoes that. Within a block of 32, both operands are in the order in which
// a thread has its weights: 0, 16, 1, 17, then 2, 18, 3, 19, and so on.
#pragma once

#include "../../../parts/sm80/activations.hpp"

namespace tilebook::cuda {

// The tops that fit, as E8M0: a sum times two rows' factors is then a normal float.
constexpr u32 kLowestTop = 127 - 48;
constexpr u32 kHighestTop = 127 + 48;
constexpr int kWeightOffset = 128;

constexpr int kRowUnits = TB_K / 64;
constexpr int kTokenWarps = ceil_div(TB_K, 512);  // that fold one token

TB_FN bool fits(u32 top, u32 scale) { return top >= kLowestTop && top <= kHighestTop && scale + 3 >= top; }

TB_FN float factor_of(u32 top) { return bit_cast<float>((top - 4) << 23); }

// Four bytes, each 128 too high, from two pairs that `factors` make whole multiples of 2^-133. Up to 255 of
// those, a bf16's bits are that number.
TB_FN u32 to_bytes(u32 first, u32 second, u32 factors) {
  return ptx::fma_bf16x2(first, factors, both(kWeightOffset)) +
         ptx::fma_bf16x2(second, factors, both(kWeightOffset)) * 256;
}

// The operand for one of a unit's two blocks. `tops` has those of the lane's two rows, one in each half.
// Codes come as 2^-126 times their value.
TB_FN void unpack_folded(uint4 codes, u32 scales, u32 tops, int block, u32 (&out)[4]) {
  const u32 factors = byte_pair(scales, block) * 128 + (both(124) - tops) * 128;
  u32 pairs[2][4];
  spread_codes(codes, 2 * block, pairs[0]);
  spread_codes(codes, 2 * block + 1, pairs[1]);
  TB_UNROLL
  for (int i = 0; i < 4; ++i)
    out[i] = to_bytes(pairs[0][i], pairs[1][i], i % 2 == 0 ? both_low(factors) : both_high(factors));
}

// By a whole warp: the tops of the lane's two rows of a slab, or 0 if one does not fit. As bf16, numbers
// below 256 keep their order.
TB_FN u32 tops_of(const u8* slab, int lane) {
  constexpr int kInFlight = smaller(ceil_div(kRowUnits, 4), 16);
  u32 tops = 0;
  u32 bottoms = both(255);
  for (int first = 0; first < kRowUnits; first += 4 * kInFlight) {
    u32 scales[kInFlight];
    TB_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const u8* const unit =
          slab + smaller(first + 4 * i + lane % 4, kRowUnits - 1) * Mxfp4Weights::kUnitBytes;
      scales[i] = ptx::ld_stream(unit + scales_offset<Mxfp4Weights>(lane), ptx::kEvictNormal);
    }
    TB_UNROLL
    for (int i = 0; i < 2 * kInFlight; ++i) {
      tops = ptx::max_bf16x2(tops, byte_pair(scales[i / 2], i % 2));
      bottoms = ptx::min_bf16x2(bottoms, byte_pair(scales[i / 2], i % 2));
    }
  }
  TB_UNROLL
  for (int lanes = 1; lanes < 4; lanes *= 2) {
    tops = ptx::max_bf16x2(tops, __shfl_xor_sync(kAllLanes, tops, lanes));
    bottoms = ptx::min_bf16x2(bottoms, __shfl_xor_sync(kAllLanes, bottoms, lanes));
  }
  return fits(tops & 0xFFFF, bottoms & 0xFFFF) && fits(tops >> 16, bottoms >> 16) ? tops : 0;
}

// What the GEMM must know of a token. Each of its warps leaves a note: 256 times its sum, plus the top if its
// values fit.
struct FoldedToken {
  float factor;
  int excess;  // of its products with the weights
  bool fits = true;

  TB_FN FoldedToken(const int* notes, int token) : excess(0) {
    TB_UNROLL
    for (int warp = 0; warp < kTokenWarps; ++warp) {
      const int note = notes[i64{token} * kTokenWarps + warp];
      factor = factor_of(note & 255);
      excess += (note >> 8) * kWeightOffset;
      fits &= (note & 255) != 0;
    }
  }
};

// By a whole block, whose threads have two chunks each: two lanes share a block of 32. Gives its warp's note.
TB_FN int fold_token(const uint4* values, uint4* converted, uint4* folded) {
  const auto scale_of = [](u32 largest) { return larger(((largest & 0x7FFF) + 32) >> 7, 2U) - 2; };
  const bool inside = TB_K % 512 == 0 || threadIdx.x < TB_K / 16;
  const u32 chunk = threadIdx.x / 2 * 4 + threadIdx.x % 2;
  u32 pairs[1][8] = {};
  if (inside) {
    to_pairs(values[chunk], pairs[0]);
    to_pairs(values[chunk + 2], pairs[0] + 4);
  }
  const u32 mine = largest_of(pairs[0]);
  u32* const of_warps = reinterpret_cast<u32*>(shared_memory());
  of_warps[threadIdx.x / 32] = __reduce_max_sync(kAllLanes, mine & 0x7FFF);
  const u32 largest[1] = {larger_size(mine, __shfl_xor_sync(kAllLanes, mine, 1))};
  round_to_mxfp4(pairs, largest);
  if (inside) {
    converted[chunk] = to_chunk(pairs[0]);
    converted[chunk + 2] = to_chunk(pairs[0] + 4);
  }
  __syncthreads();

  u32 of_token = 0;
  TB_UNROLL
  for (int warp = 0; warp < kTokenWarps; ++warp) of_token = larger(of_token, of_warps[warp]);
  const u32 top = larger(scale_of(of_token), kLowestTop);
  const u32 to_whole = both((258 - top) << 7);
  u32 bytes[4];
  int sum = 0;
  TB_UNROLL
  for (int i = 0; i < 4; ++i) {
    bytes[i] =
        to_bytes(multiply(pairs[0][i], to_whole), multiply(pairs[0][i + 4], to_whole), both(1)) ^ 0x80808080;
    sum = __dp4a(static_cast<int>(bytes[i]), 0x01010101, sum);
  }
  if (inside) folded[threadIdx.x] = to_chunk(bytes);
  const bool zeros = (largest[0] & 0x7FFF) == 0;
  const bool fit = __all_sync(kAllLanes, zeros || fits(top, scale_of(largest[0])));
  return __reduce_add_sync(kAllLanes, sum) * 256 + (fit ? top : 0);
}

}  // namespace tilebook::cuda
