// The `fragments` layout: 4-bit weights in the order in which a tensor core's threads take them.
//
// The matrix is cut into slabs of 16 rows, and each slab along K into units of 64 columns. A slab's units are
// contiguous. A unit is the left operand of four 16x16 matrix steps: 512 bytes of codes, then its scales.
//
// Codes. Lane 4g + t has the 16 bytes from 16 (4g + t), one word for each step j. The word holds four pairs
// of neighbours along K:
//
//     pair  row     columns
//     0     2g      16j + 2t, + 1
//     1     2g + 1  16j + 2t, + 1
//     2     2g      16j + 2t + 8, + 9
//     3     2g + 1  16j + 2t + 8, + 9
//
// So a thread's sums are for two neighbouring rows. An op with two weight matrices interleaves their rows,
// and a thread then has both sums of one output.
//
// A code's sign at bit 15 and its other bits at 8 to 6 make a bf16 worth 2^-126 times the code, 0.5 included.
// The bits lie so that a pair reaches those places in both halves of the word with one shift and one mask:
// see `code_bit`.
//
// Scales. For each g in turn and each block along the unit: the scale of row 2g, then that of row 2g + 1.
// E8M0 is unchanged. E4M3 becomes bits 11 to 4 of the bf16 that is 2^118 times its size, whose other bits are
// always 0x7000; a zero or a sign goes into the codes. As bits 14 to 7 of an fp16, they are 2^6 times its
// size.
//
// After the last unit of MXFP4 come 16 bytes. Their first word is 1 if the matrix is wide: if some block has
// a scale outside the range below, which one multiplication can apply in bf16.
//
// fp16 has a far smaller range. A packer for fp16 sets the second word's first byte to 1, and its next byte
// to 1 if the matrix is wide in fp16. So weights that were packed for either type are right in both.
#pragma once

#include <tilebook/kernel.hpp>

namespace tilebook::fragments {

constexpr int kSlabRows = 16;
constexpr int kUnitColumns = 64;
constexpr int kCodeBytes = 512;
constexpr int kHeadroom = 16;    // E8M0 scales from 2^(kHeadroom - 125) to 2^(kHeadroom + 1) are not wide
constexpr int kF16Headroom = 8;  // in fp16, those from 2^(kF16Headroom - 23) to 2^(kF16Headroom + 1)

// The exponent field of the fp16 factor for an E8M0 scale. It wraps round outside that range.
TB_CONSTEXPR u32 f16_exponent(u32 scale) { return (scale + 30 - kF16Headroom) % 32; }

// With one scale for each `block` columns.
TB_CONSTEXPR int unit_bytes(int block) { return kCodeBytes + kSlabRows * kUnitColumns / block; }

// Where bit `bit` of the pair's code `half` lies in its word. Pair 0 is 2 places below where it is wanted,
// pair 1 is 6 below, and pair 2 is 4 above, round the word. Pair 3 is in place, but for its lowest bit, which
// is 8 above.
TB_CONSTEXPR int code_bit(int pair, int half, int bit) {
  const int wanted = 16 * half + (bit == 3 ? 15 : 6 + bit);
  return (wanted + (pair == 0 ? -2 : pair == 1 ? -6 : pair == 2 ? 4 : bit == 0 ? 8 : 0)) % 32;
}

}  // namespace tilebook::fragments
