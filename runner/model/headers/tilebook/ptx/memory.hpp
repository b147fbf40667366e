#pragma once

#include <tilebook/gpu.hpp>

namespace tilebook::ptx {

constexpr u64 kEvictNormal = 0x1000000000000000ULL;
constexpr u64 kEvictFirst = 0x12F0000000000000ULL;
constexpr u64 kEvictLast = 0x14F0000000000000ULL;

TB_ENGINE uint4 ld_stream_v4(const void* source, u64 policy);
TB_ENGINE uint2 ld_stream_v2(const void* source, u64 policy);
TB_ENGINE u32 ld_stream(const void* source, u64 policy);
TB_ENGINE uint4 ld_cg_v4(const void* source);
TB_ENGINE void prefetch_l2(const void* source);
TB_ENGINE void cp_async_16(u32 target, const void* source, u32 bytes);
TB_ENGINE void cp_async_commit();
TB_ENGINE void cp_async_wait_group(int pending);

// Templates, because the engine reads this header too, and has no atomics.
template <class T>
TB_FN void st_release(T* flag, u32 value) {
  atomicExch(flag, value);
}

template <class T>
TB_FN u32 ld_acquire(T* flag) {
  return atomicAdd(flag, 0);
}

template <int PENDING>
TB_FN void cp_async_wait() {
  cp_async_wait_group(PENDING);
}

}  // namespace tilebook::ptx
