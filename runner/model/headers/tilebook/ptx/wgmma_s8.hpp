#pragma once

#include <tilebook/ptx/wgmma.hpp>

namespace tilebook::ptx {

TB_ENGINE void wgmma_mma_async_s8_u8(int* d, int n, const u32 (&a)[4], u64 b);

template <int SUMS>
TB_FN void wgmma_s8_u8(int (&d)[SUMS], const u32 (&a)[4], u64 b) {
  wgmma_mma_async_s8_u8(d, 2 * SUMS, a, b);
}

}  // namespace tilebook::ptx
