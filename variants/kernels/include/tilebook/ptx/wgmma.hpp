// Warpgroup-wide matrix instructions, sm_90a only.
#pragma once

#include <tilebook/gpu.hpp>

namespace tilebook::ptx {

TB_FN void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TB_FN void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING>
TB_FN void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// No instruction: keeps the compiler from moving a register's uses across this point.
TB_FN void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
TB_FN void pin(int& value) { asm volatile("" : "+r"(value)::"memory"); }
TB_FN void pin(u32& value) { asm volatile("" : "+r"(value)::"memory"); }

// F of each four accumulators, after the first, that an instruction of this width has.
// clang-format off
#define TB_FOURS_8(F)
#define TB_FOURS_16(F) TB_FOURS_8(F) F(4, 5, 6, 7)
#define TB_FOURS_24(F) TB_FOURS_16(F) F(8, 9, 10, 11)
#define TB_FOURS_32(F) TB_FOURS_24(F) F(12, 13, 14, 15)
#define TB_FOURS_40(F) TB_FOURS_32(F) F(16, 17, 18, 19)
#define TB_FOURS_48(F) TB_FOURS_40(F) F(20, 21, 22, 23)
#define TB_FOURS_56(F) TB_FOURS_48(F) F(24, 25, 26, 27)
#define TB_FOURS_64(F) TB_FOURS_56(F) F(28, 29, 30, 31)
#define TB_FOURS_72(F) TB_FOURS_64(F) F(32, 33, 34, 35)
#define TB_FOURS_80(F) TB_FOURS_72(F) F(36, 37, 38, 39)
#define TB_FOURS_88(F) TB_FOURS_80(F) F(40, 41, 42, 43)
#define TB_FOURS_96(F) TB_FOURS_88(F) F(44, 45, 46, 47)
#define TB_FOURS_104(F) TB_FOURS_96(F) F(48, 49, 50, 51)
#define TB_FOURS_112(F) TB_FOURS_104(F) F(52, 53, 54, 55)
#define TB_FOURS_120(F) TB_FOURS_112(F) F(56, 57, 58, 59)
#define TB_FOURS_128(F) TB_FOURS_120(F) F(60, 61, 62, 63)
#define TB_FOURS_136(F) TB_FOURS_128(F) F(64, 65, 66, 67)
#define TB_FOURS_144(F) TB_FOURS_136(F) F(68, 69, 70, 71)
#define TB_FOURS_152(F) TB_FOURS_144(F) F(72, 73, 74, 75)
#define TB_FOURS_160(F) TB_FOURS_152(F) F(76, 77, 78, 79)
#define TB_FOURS_168(F) TB_FOURS_160(F) F(80, 81, 82, 83)
#define TB_FOURS_176(F) TB_FOURS_168(F) F(84, 85, 86, 87)
#define TB_FOURS_184(F) TB_FOURS_176(F) F(88, 89, 90, 91)
#define TB_FOURS_192(F) TB_FOURS_184(F) F(92, 93, 94, 95)
#define TB_FOURS_200(F) TB_FOURS_192(F) F(96, 97, 98, 99)
#define TB_FOURS_208(F) TB_FOURS_200(F) F(100, 101, 102, 103)
#define TB_FOURS_216(F) TB_FOURS_208(F) F(104, 105, 106, 107)
#define TB_FOURS_224(F) TB_FOURS_216(F) F(108, 109, 110, 111)
#define TB_FOURS_232(F) TB_FOURS_224(F) F(112, 113, 114, 115)
#define TB_FOURS_240(F) TB_FOURS_232(F) F(116, 117, 118, 119)
#define TB_FOURS_248(F) TB_FOURS_240(F) F(120, 121, 122, 123)
#define TB_FOURS_256(F) TB_FOURS_248(F) F(124, 125, 126, 127)
#define TB_NAMES(a, b, c, d) ", %" #a ", %" #b ", %" #c ", %" #d
#define TB_FLOATS(i, j, k, l) , "+f"(d[i]), "+f"(d[j]), "+f"(d[k]), "+f"(d[l])
#define TB_INTS(i, j, k, l) , "+r"(d[i]), "+r"(d[j]), "+r"(d[k]), "+r"(d[l])
// The accumulators, then a and b, whose operand numbers follow theirs.
#define TB_WGMMA_NAMES(N, A0, A1, A2, A3, B) \
  "{%0, %1, %2, %3" TB_FOURS_##N(TB_NAMES) "}, {%" #A0 ", %" #A1 ", %" #A2 ", %" #A3 "}, %" #B

// d (64xN, N / 2 values a thread) += a (64x16, in registers) times b (Nx16 in shared memory, by its descriptor).
#define TB_WGMMA_OF(TYPE, N, ...)                                                         \
  TB_FN void wgmma_##TYPE(float (&d)[(N) / 2], const u32 (&a)[4], u64 b) {                \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." #TYPE "." #TYPE " "    \
                 TB_WGMMA_NAMES(N, __VA_ARGS__) ", 1, 1, 1, 0;"                           \
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) TB_FOURS_##N(TB_FLOATS) \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));                   \
  }
#define TB_WGMMA(...) TB_WGMMA_OF(bf16, __VA_ARGS__) TB_WGMMA_OF(f16, __VA_ARGS__)
TB_WGMMA(8, 4, 5, 6, 7, 8) TB_WGMMA(16, 8, 9, 10, 11, 12)
TB_WGMMA(24, 12, 13, 14, 15, 16) TB_WGMMA(32, 16, 17, 18, 19, 20)
TB_WGMMA(40, 20, 21, 22, 23, 24) TB_WGMMA(48, 24, 25, 26, 27, 28)
TB_WGMMA(56, 28, 29, 30, 31, 32) TB_WGMMA(64, 32, 33, 34, 35, 36)
TB_WGMMA(72, 36, 37, 38, 39, 40) TB_WGMMA(80, 40, 41, 42, 43, 44)
TB_WGMMA(88, 44, 45, 46, 47, 48) TB_WGMMA(96, 48, 49, 50, 51, 52)
TB_WGMMA(104, 52, 53, 54, 55, 56) TB_WGMMA(112, 56, 57, 58, 59, 60)
TB_WGMMA(120, 60, 61, 62, 63, 64) TB_WGMMA(128, 64, 65, 66, 67, 68)
TB_WGMMA(136, 68, 69, 70, 71, 72) TB_WGMMA(144, 72, 73, 74, 75, 76)
TB_WGMMA(152, 76, 77, 78, 79, 80) TB_WGMMA(160, 80, 81, 82, 83, 84)
TB_WGMMA(168, 84, 85, 86, 87, 88) TB_WGMMA(176, 88, 89, 90, 91, 92)
TB_WGMMA(184, 92, 93, 94, 95, 96) TB_WGMMA(192, 96, 97, 98, 99, 100)
TB_WGMMA(200, 100, 101, 102, 103, 104) TB_WGMMA(208, 104, 105, 106, 107, 108)
TB_WGMMA(216, 108, 109, 110, 111, 112) TB_WGMMA(224, 112, 113, 114, 115, 116)
TB_WGMMA(232, 116, 117, 118, 119, 120) TB_WGMMA(240, 120, 121, 122, 123, 124)
TB_WGMMA(248, 124, 125, 126, 127, 128) TB_WGMMA(256, 128, 129, 130, 131, 132)

// The same for bytes, 32 along K: unsigned in a, and signed in b.
#define TB_WGMMA_BYTES(N, ...)                                                                                 \
  TB_FN void wgmma_u8_s8(int (&d)[(N) / 2], const u32 (&a)[4], u64 b) {                                        \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k32.s32.u8.s8 " TB_WGMMA_NAMES(N, __VA_ARGS__) ", 1;" \
                 : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) TB_FOURS_##N(TB_INTS)                        \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));                                        \
  }
TB_WGMMA_BYTES(16, 8, 9, 10, 11, 12)
TB_WGMMA_BYTES(64, 32, 33, 34, 35, 36)
TB_WGMMA_BYTES(128, 64, 65, 66, 67, 68)
TB_WGMMA_BYTES(256, 128, 129, 130, 131, 132)
// clang-format on

}  // namespace tilebook::ptx
