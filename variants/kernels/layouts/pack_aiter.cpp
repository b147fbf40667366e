#include "aiter.hpp"

using namespace tilebook;
using namespace tilebook::gfx950;

TB_KERNEL(shuffle_codes, const u64* plain, u8* shuffled, int rows, int groups) {
  TB_FOR_EACH (i, i64{rows} * groups) {
    auto* place =
        reinterpret_cast<u64*>(shuffled + shuffled_codes_offset<i64>(i / groups, i % groups, groups));
    place[0] = plain[2 * i];
    place[1] = plain[2 * i + 1];
  }
}

// AITER leaves the padding undefined. Here it is the scale 1.
TB_KERNEL(shuffle_scales, const u8* plain, u8* shuffled, int rows, int groups) {
  constexpr u8 kPadding = 127;
  const int padded = padded_groups(groups);
  TB_FOR_EACH (i, ceil_div<i64>(rows, 256) * 256 * padded) {
    const i64 row = i / padded;
    const i64 group = i % padded;
    shuffled[shuffled_scale_offset<i64>(row, group, groups)] =
        row < rows && group < groups ? plain[row * groups + group] : kPadding;
  }
}
