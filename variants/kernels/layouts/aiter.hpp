// The layouts `aiter` and `aiter_scales`: AITER's shuffles of MXFP4 codes and scales. A row has `groups`
// groups of 32 values, each with 16 bytes of codes and one scale.
#pragma once

#include <tilebook/kernel.hpp>

namespace tilebook::gfx950 {

// 16 rows by 4 groups make 1 KiB, in the order of the lanes that give them to an MFMA.
template <class Index>
TB_CONSTEXPR Index shuffled_codes_offset(Index row, Index group, Index groups) {
  return 256 * (row / 16 * groups + group) + 16 * (row % 16);
}

template <class Index>
TB_CONSTEXPR Index padded_groups(Index groups) {
  return (groups + 7) / 8 * 8;
}

// A word has a lane's scales for two tiles of 16 rows and two steps of 4 groups.
template <class Index>
TB_CONSTEXPR Index shuffled_scale_offset(Index row, Index group, Index groups) {
  const Index block = row / 32 * 32 * padded_groups(groups) + group / 8 * 256;
  return block + 64 * (group % 4) + 4 * (row % 16) + 2 * (group / 4 % 2) + row / 16 % 2;
}

}  // namespace tilebook::gfx950
