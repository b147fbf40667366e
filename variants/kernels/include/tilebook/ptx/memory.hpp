// Loads and copies that every GPU from sm_80 up has. A `u32` address is one in shared memory.
#pragma once

#include <tilebook/gpu.hpp>

namespace tilebook::ptx {

// L2 policies for the instructions that take one.
constexpr u64 kEvictNormal = 0x1000000000000000ULL;
constexpr u64 kEvictFirst = 0x12F0000000000000ULL;
constexpr u64 kEvictLast = 0x14F0000000000000ULL;

// Loads that leave L1 alone. Without `.nc`, the assembler does not move them past a barrier.
TB_FN uint4 ld_stream_v4(const void* source, u64 policy) {
  uint4 v;
  asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(source), "l"(policy));
  return v;
}

TB_FN uint2 ld_stream_v2(const void* source, u64 policy) {
  uint2 v;
  asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v2.u32 {%0, %1}, [%2], %3;"
               : "=r"(v.x), "=r"(v.y)
               : "l"(source), "l"(policy));
  return v;
}

TB_FN u32 ld_stream(const void* source, u64 policy) {
  u32 v;
  asm volatile("ld.global.L1::no_allocate.L2::cache_hint.u32 %0, [%1], %2;"
               : "=r"(v)
               : "l"(source), "l"(policy));
  return v;
}

// A load through L2 alone, which may read what an overlapping earlier step wrote.
TB_FN uint4 ld_cg_v4(const void* source) {
  uint4 v;
  asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(source)
               : "memory");
  return v;
}

// A flag between blocks. What a thread wrote before it stored the flag is seen by one that has loaded it.
TB_FN void st_release(u32* flag, u32 value) {
  asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(flag), "r"(value) : "memory");
}

TB_FN u32 ld_acquire(u32* flag) {
  u32 value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
  return value;
}

TB_FN void prefetch_l2(const void* source) { asm volatile("prefetch.global.L2 [%0];" ::"l"(source)); }

// Copies `bytes` (0 or 16) and fills the rest of 16 with zeros.
TB_FN void cp_async_16(u32 target, const void* source, u32 bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(bytes)
               : "memory");
}

TB_FN void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PENDING>
TB_FN void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

}  // namespace tilebook::ptx
