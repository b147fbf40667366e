// Small kernels with one mistake each when `wrong` is 1. The test finds a mistake's line by the word in its
// comment.
#include <tilebook/gpu.hpp>

using namespace tilebook;

// Each is launched with 128 threads a workgroup, 4096 bytes of LDS and 1024 words of `data`.
#define KERNEL(name) extern "C" __global__ void name(u32* data, int wrong)

using Ints = int __attribute__((ext_vector_type(8)));
using Sums = float __attribute__((ext_vector_type(4)));

TB_FN u32* words() { return reinterpret_cast<u32*>(shared_memory()); }

TB_FN auto buffer_of(u32* data, int bytes) {
  return __builtin_amdgcn_make_buffer_rsrc(data, 0, bytes, 0x20000);
}

TB_FN void fetch(u32* data) {
  using Global = __attribute__((address_space(1))) void*;
  using Local = __attribute__((address_space(3))) void*;
  __builtin_amdgcn_global_load_lds((Global)(data + threadIdx.x), (Local)(words() + threadIdx.x / 64 * 64), 4,
                                   0, 0);
}

KERNEL(no_barrier_before_reading) {
  words()[threadIdx.x] = data[threadIdx.x];
  if (!wrong) __syncthreads();
  data[threadIdx.x] = words()[127 - threadIdx.x];  // no_barrier_before_reading
}

KERNEL(no_barrier_before_reuse) {
  words()[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = words()[127 - threadIdx.x];
  if (!wrong) __syncthreads();
  words()[threadIdx.x] = 0;  // no_barrier_before_reuse
}

KERNEL(barrier_without_a_wait) {
  words()[threadIdx.x] = data[threadIdx.x];
  if (!wrong) __builtin_amdgcn_s_waitcnt(0xC07F);
  __builtin_amdgcn_s_barrier();
  data[threadIdx.x] = words()[127 - threadIdx.x];  // barrier_without_a_wait
}

KERNEL(no_wait_for_a_load) {
  fetch(data);
  if (!wrong) __builtin_amdgcn_s_waitcnt(0x0F70);
  data[threadIdx.x] = words()[threadIdx.x] + 1;  // no_wait_for_a_load
}

KERNEL(barrier_in_a_branch) {
  if (threadIdx.x % 2 == 0 || !wrong) __syncthreads();  // barrier_in_a_branch
  __syncthreads();
}

KERNEL(mfma_in_a_branch) {
  if (wrong && threadIdx.x % 64 == 63) return;
  const Ints a = data[0];
  Sums d = {};
  d = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(a, a, d, 4, 4, 0, 127, 0, 127);  // mfma_in_a_branch
  words()[threadIdx.x] = d[0];
}

KERNEL(lds_write) {
  if (threadIdx.x == 0) words()[1023 + wrong] = data[0];  // lds_write
}

KERNEL(global_read) {
  if (threadIdx.x == 70) words()[0] = __builtin_nontemporal_load(data + 1023 + wrong);  // global_read
}

KERNEL(long_descriptor) {
  const auto buffer = buffer_of(data, 4096 + 4 * wrong);
  words()[0] = __builtin_amdgcn_raw_buffer_load_b32(buffer, 4096, 0, 0);  // long_descriptor
}

KERNEL(scalar_offset) {
  words()[0] = __builtin_amdgcn_raw_buffer_load_b32(buffer_of(data, 64), 60, 4 * wrong, 0);  // scalar_offset
}

KERNEL(split_dword) {
  words()[0] = __builtin_amdgcn_raw_buffer_load_b32(buffer_of(data, 64 - wrong), 60, 0, 0);  // split_dword
}

KERNEL(misaligned) {
  words()[0] = __builtin_amdgcn_raw_buffer_load_b32(buffer_of(data, 64), 2 * wrong, 0, 0);  // misaligned
}

KERNEL(no_flags) {
  const auto buffer = __builtin_amdgcn_make_buffer_rsrc(data, 0, 64, wrong ? 0 : 0x20000);  // no_flags
  words()[0] = __builtin_amdgcn_raw_buffer_load_b32(buffer, 0, 0, 0);
}

// Workgroup 1 hands a word to workgroup 0. `wrong` is 1 for no release, and 2 for no acquire.
KERNEL(hand_off) {
  if (threadIdx.x != 0) return;
  if (blockIdx.x == 1) {
    data[1] = 42;
    if (wrong != 1) __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
    atomicExch(data, 1);
    return;
  }
  while (__hip_atomic_load(data, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) == 0)
    __builtin_amdgcn_s_sleep(1);
  if (wrong != 2) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  data[2] = data[1];
}

// The word is its own flag. `wrong` is 1 for a plain store.
KERNEL(volatile_hand_off) {
  if (threadIdx.x != 0) return;
  volatile u32* const word = data;
  if (blockIdx.x == 0) {
    while (*word == 0) {
    }
  } else if (wrong) {
    data[0] = 42;
  } else {
    *word = 43;
  }
}

KERNEL(grid_barrier) {
  if (threadIdx.x != 0) return;
  atomicAdd(data, 1);
  while (__hip_atomic_load(data, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) < gridDim.x) {
  }
}

KERNEL(smallest_scale) {
  data[threadIdx.x] = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(0, 1e-38F, 0, wrong ? 0 : 1, 0);
}
