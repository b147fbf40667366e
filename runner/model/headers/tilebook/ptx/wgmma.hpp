#pragma once

#include <tilebook/gpu.hpp>

namespace tilebook::ptx {

TB_ENGINE void wgmma_fence();
TB_ENGINE void wgmma_commit();
TB_ENGINE void wgmma_wait_group(int pending);
TB_ENGINE void wgmma_mma_async(float* d, int n, const u32 (&a)[4], u64 b);
TB_ENGINE void wgmma_mma_async_f16(float* d, int n, const u32 (&a)[4], u64 b);
TB_ENGINE void wgmma_mma_async_bytes(int* d, int n, const u32 (&a)[4], u64 b);

template <int PENDING>
TB_FN void wgmma_wait() {
  wgmma_wait_group(PENDING);
}

TB_FN void pin(float& /*value*/) {}
TB_FN void pin(int& /*value*/) {}
TB_FN void pin(u32& /*value*/) {}

template <int SUMS>
TB_FN void wgmma_bf16(float (&d)[SUMS], const u32 (&a)[4], u64 b) {
  wgmma_mma_async(d, 2 * SUMS, a, b);
}

template <int SUMS>
TB_FN void wgmma_f16(float (&d)[SUMS], const u32 (&a)[4], u64 b) {
  wgmma_mma_async_f16(d, 2 * SUMS, a, b);
}

template <int SUMS>
TB_FN void wgmma_u8_s8(int (&d)[SUMS], const u32 (&a)[4], u64 b) {
  wgmma_mma_async_bytes(d, 2 * SUMS, a, b);
}

}  // namespace tilebook::ptx
