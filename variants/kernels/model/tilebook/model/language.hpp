// The keywords and built-in names that CUDA and HIP share, for a host compiler.
#pragma once

#define __device__
#define __host__
#define __constant__
#define __global__ __attribute__((noinline))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

// With -femulated-tls each use of the variable asks __emutls_get_address for it, which answers for the block.
#define __shared__ thread_local

#define TB_NO_ASSEMBLY _Pragma("GCC error \"the instruction model cannot run raw assembly; use a wrapper\"")
#define asm TB_NO_ASSEMBLY asm
#define __asm TB_NO_ASSEMBLY __asm
#define __asm__ TB_NO_ASSEMBLY __asm__

#include <tilebook/model/entry.hpp>

#define threadIdx (::tilebook::isa::index(::tilebook::isa::Index::thread))
#define blockIdx (::tilebook::isa::index(::tilebook::isa::Index::block))
#define blockDim (::tilebook::isa::index(::tilebook::isa::Index::block_size))
#define gridDim (::tilebook::isa::index(::tilebook::isa::Index::grid_size))

TB_FN int2 make_int2(int x, int y) { return {x, y}; }
TB_FN uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
TB_FN float2 make_float2(float x, float y) { return {x, y}; }
TB_FN int4 make_int4(int x, int y, int z, int w) { return {x, y, z, w}; }
TB_FN uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
TB_FN float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

TB_FN void __syncthreads() { tilebook::isa::sync_block(); }

namespace tilebook::isa {

// Threads change places only inside the engine, so nothing can come between the read and the write.
template <class T, class Update>
TB_UNCHECKED T atomic_update(T* address, Update update) {
  access(address, sizeof(T), Access::poll, __builtin_return_address(0));
  const T before = *address;
  const T after = update(before);
  if (after != before) {
    access(address, sizeof(T), Access::write, __builtin_return_address(0));
    *address = after;
  }
  return before;
}

}  // namespace tilebook::isa
