// Shared memory, its addresses and tensor maps for GPU kernels. The instruction model replaces this header.
#pragma once

#include <tilebook/kernel.hpp>

#undef TB_UNROLL  // the macro of an axis UNROLL, if the family has one
#define TB_UNROLL _Pragma("unroll")
#define TB_NO_UNROLL _Pragma("unroll 1")

namespace tilebook {

#if defined(__HIP__)

// The block's dynamic shared memory, aligned to 16 bytes.
TB_FN u8* shared_memory() {
  extern __shared__ __attribute__((aligned(16))) u8 tb_shared_memory[];
  return tb_shared_memory;
}

#else

// The driver's CUtensorMap. Take it as `const __grid_constant__ TensorMap`.
struct alignas(64) TensorMap {
  u64 opaque[16];
};

// The block's dynamic shared memory, aligned to 1024 bytes.
TB_FN u8* shared_memory() {
  extern __shared__ __align__(1024) u8 tb_shared_memory[];
  return tb_shared_memory;
}

// The address by which PTX instructions name a place in this block's shared memory.
TB_FN u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

#endif

}  // namespace tilebook
