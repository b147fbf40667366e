// Folds 512 columns of a token into signed bytes, exactly, although their scales lie far apart.
//
// The blocks are sorted into bands of four scales each, from the lowest scale up. A block's values are whole
// numbers up to 96, times the token's factor, times 16 for each band above the first. Three bands keep the
// sums within 32 bits.
#pragma once

#include "../int8/folding.hpp"

namespace tilebook::cuda {

constexpr int kTeams = kTokenWarps;  // one for each 512 columns
constexpr int kTeamSteps = 16;       // of one block each
constexpr int kBands = 3;

// What the GEMM must know of those columns.
struct alignas(16) Note {
  u32 bands;     // two bits for each block
  u32 excess;    // of its products with the weights, which are kept too high
  float factor;  // 0 if they do not fit
  u32 unused;
};

// By a whole warp. Two lanes share a block, and have every other chunk of it.
TB_FN Note fold_bands(const uint4 (&chunks)[2], int lane, u32 (&bytes)[4]) {
  u32 pairs[1][8];
  to_pairs(chunks[0], pairs[0]);
  to_pairs(chunks[1], pairs[0] + 4);
  const u32 mine = largest_of(pairs[0]);
  const u32 largest[1] = {larger_size(mine, __shfl_xor_sync(kAllLanes, mine, 1))};
  const bool zeros = (largest[0] & 0x7FFF) == 0;
  const u32 scale = larger(((largest[0] & 0x7FFF) + 32) >> 7, 2U) - 2;
  const u32 bottom = __reduce_min_sync(kAllLanes, zeros ? kHighestTop - 3 : smaller(scale, kHighestTop - 3));
  const u32 band = zeros ? 0 : (scale - bottom) / 4;
  round_to_mxfp4(pairs, largest);

  const u32 to_whole = both((258 - (bottom + 4 * band + 3)) << 7);
  int sum = 0;
  TB_UNROLL
  for (int i = 0; i < 4; ++i) {
    bytes[i] =
        to_bytes(multiply(pairs[0][i], to_whole), multiply(pairs[0][i + 4], to_whole), both(1)) ^ 0x80808080;
    sum = __dp4a(static_cast<int>(bytes[i]), 0x01010101, sum);
  }
  const bool fit = __all_sync(kAllLanes, band < kBands) != 0 && bottom + 3 >= kLowestTop;
  return {__ballot_sync(kAllLanes, band >> lane % 2 & 1),
          __reduce_add_sync(kAllLanes, static_cast<u32>(sum) << 4 * (band % 4)) * kWeightOffset,
          fit ? factor_of(bottom + 3) : 0, 0};
}

// The folded tokens lie as wgmma's registers want them. This is the place of a lane's operand for the first
// step, with tokens counted in sixteens. Each further step is a warp's width on.
TB_FN i64 operand_index(int sixteen, int team, int lane) {
  return (i64{sixteen} * kTeams + team) * kTeamSteps * 32 + lane;
}

}  // namespace tilebook::cuda
