// Packers for the `fragments` layout. An item is one lane's share of one unit.
#include "../parts/element.hpp"
#include "fragments.hpp"

using namespace tilebook;

namespace {

// Row 2g of a slab is at `rows[0]` of `codes[0]`, and row 2g + 1 at `rows[1]` of `codes[1]`.
struct RowPair {
  const u8* codes[2];
  const u8* scales[2];
  i64 rows[2];
};

// Blocks of zeros often have the smallest scale, which does them no harm. A large one could overflow, and
// zero times infinity is NaN.
TB_FN bool is_wide(u32 scale, u32 codes) {
  return scale > fragments::kHeadroom + 128 || (scale < fragments::kHeadroom + 2 && (codes & 0x77) != 0);
}

TB_FN bool is_wide_in_f16(u32 scale, u32 codes) {
  const bool in_range = scale >= fragments::kF16Headroom + 104 && scale <= fragments::kF16Headroom + 128;
  return (codes & 0x77) != 0 ? !in_range : fragments::f16_exponent(scale) == 31;
}

struct Wideness {
  bool in_bf16, in_f16;
};

TB_FN u8 lifted(u8 scale) {
  return static_cast<u8>(float_to_bf16(e4m3_to_float(scale & 0x7F) * power_of_two(118)) >> 4);
}

// Returns whether the lane's share is wide.
template <int BLOCK>
TB_FN Wideness pack_lane(const RowPair& source, u8* units, i64 item, int k) {
  const int lane = static_cast<int>(item % 32);
  const int k0 = static_cast<int>(item / 32 % (k / 64)) * 64;
  u8* const unit = units + item / 32 * fragments::unit_bytes(BLOCK);
  Wideness wide{};
  for (int step = 0; step < 4; ++step) {
    u32 word = 0;
    for (int pair = 0; pair < 4; ++pair) {
      const int column = k0 + 16 * step + 2 * (lane % 4) + pair / 2 * 8;
      const i64 element = source.rows[pair % 2] * k + column;
      const u32 scale = source.scales[pair % 2][element / BLOCK];
      u32 byte = source.codes[pair % 2][element / 2];
      if (BLOCK == 16) byte = (scale & 0x7F) == 0 ? 0 : byte ^ (scale >> 7) * 0x88;
      wide.in_bf16 = wide.in_bf16 || (BLOCK == 32 && is_wide(scale, byte));
      if (kF16 && BLOCK == 32 && is_wide_in_f16(scale, byte)) wide.in_f16 = true;
      for (int bit = 0; bit < 8; ++bit)
        word |= ((byte >> bit) & 1) << fragments::code_bit(pair, bit / 4, bit % 4);
    }
    reinterpret_cast<u32*>(unit)[4 * lane + step] = word;
  }
  constexpr int kBlocks = 64 / BLOCK;
  for (int row = 0; row < 2 && lane % 4 < kBlocks; ++row) {
    const u8 scale = source.scales[row][(source.rows[row] * k + k0) / BLOCK + lane % 4];
    unit[fragments::kCodeBytes + (lane / 4 * kBlocks + lane % 4) * 2 + row] =
        BLOCK == 16 ? lifted(scale) : scale;
  }
  return wide;
}

// Which pair of rows an item has, counted over all slabs.
TB_FN i64 pair_of(i64 item, int k) { return item / 32 / (k / 64) * 8 + item % 32 / 4; }

}  // namespace

TB_KERNEL(pack_mxfp4, const u8* b, const u8* scales, u8* units, int n, int k) {
  TB_FOR_EACH (item, i64{n} * k / 32) {
    const i64 row = 2 * pair_of(item, k);
    const Wideness wide = pack_lane<32>({{b, b}, {scales, scales}, {row, row + 1}}, units, item, k);
    u8* const flags = units + i64{n} * k / 32 * 17;
    if (wide.in_bf16) flags[0] = 1;
    if (kF16 && item == 0) flags[4] = 1;
    if (wide.in_f16) flags[5] = 1;
  }
}

TB_KERNEL(pack_nvfp4, const u8* b, const u8* scales, u8* units, int n, int k) {
  TB_FOR_EACH (item, i64{n} * k / 32) {
    const i64 row = 2 * pair_of(item, k);
    pack_lane<16>({{b, b}, {scales, scales}, {row, row + 1}}, units, item, k);
  }
}

TB_KERNEL(pack_nvfp4_pair, const u8* b1, const u8* scales1, const u8* b2, const u8* scales2, u8* units, int n,
          int k) {
  TB_FOR_EACH (item, i64{n} * k / 16) {
    const i64 row = pair_of(item, k);
    pack_lane<16>({{b1, b2}, {scales1, scales2}, {row, row}}, units, item, k);
  }
}
