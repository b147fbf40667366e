// wgmma on bytes that are signed in registers and unsigned in shared memory, sm_90a only.
#pragma once

#include <tilebook/ptx/wgmma.hpp>

namespace tilebook::ptx {

// clang-format off
// d (64xN) += a (64x32, signed) times b (Nx32, unsigned). Sums wrap.
#define TB_WGMMA_S8(N, ...)                                                                                    \
  TB_FN void wgmma_s8_u8(int (&d)[(N) / 2], const u32 (&a)[4], u64 b) {                                        \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k32.s32.s8.u8 " TB_WGMMA_NAMES(N, __VA_ARGS__) ", 1;" \
                 : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) TB_FOURS_##N(TB_INTS)                        \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));                                        \
  }
TB_WGMMA_S8(16, 8, 9, 10, 11, 12)
TB_WGMMA_S8(32, 16, 17, 18, 19, 20)
TB_WGMMA_S8(64, 32, 33, 34, 35, 36)
TB_WGMMA_S8(96, 48, 49, 50, 51, 52)
TB_WGMMA_S8(128, 64, 65, 66, 67, 68)
// clang-format on

}  // namespace tilebook::ptx
