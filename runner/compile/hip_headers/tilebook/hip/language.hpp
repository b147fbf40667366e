// HIP's keywords and built-in variables.
#pragma once

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];

// Unlike CUDA's, the second bound counts waves on a SIMD.
#define TILEBOOK_BOUNDS(threads, waves, ...) \
  __attribute__((amdgpu_flat_work_group_size(1, threads), amdgpu_waves_per_eu(waves)))
#define __launch_bounds__(...) TILEBOOK_BOUNDS(__VA_ARGS__, 1, )

#define TILEBOOK_BUILTIN __device__ __forceinline__

using size_t = __SIZE_TYPE__;
using int8_t = __INT8_TYPE__;
using uint8_t = __UINT8_TYPE__;
using int16_t = __INT16_TYPE__;
using uint16_t = __UINT16_TYPE__;
using int32_t = __INT32_TYPE__;
using uint32_t = __UINT32_TYPE__;
using int64_t = __INT64_TYPE__;
using uint64_t = __UINT64_TYPE__;

#if defined(__GFX8__) || defined(__GFX9__) || defined(TILEBOOK_WAVE64)
constexpr int warpSize = 64;
#else
constexpr int warpSize = 32;
#endif

struct dim3 {
  unsigned x, y, z;

  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

// Properties, so that a kernel asks only for the coordinates that it reads.
#define TILEBOOK_COORDINATE(axis, value)                \
  __declspec(property(get = get_##axis)) unsigned axis; \
  static TILEBOOK_BUILTIN unsigned get_##axis() { return value(axis); }
#define TILEBOOK_COORDINATES(name, value)                                          \
  struct tb_##name {                                                               \
    TILEBOOK_COORDINATE(x, value)                                                  \
    TILEBOOK_COORDINATE(y, value)                                                  \
    TILEBOOK_COORDINATE(z, value)                                                  \
    TILEBOOK_BUILTIN operator dim3() const { return {get_x(), get_y(), get_z()}; } \
  };                                                                               \
  constexpr tb_##name name {}
#define TILEBOOK_THREAD(axis) __builtin_amdgcn_workitem_id_##axis()
#define TILEBOOK_GROUP(axis) __builtin_amdgcn_workgroup_id_##axis()
#define TILEBOOK_GROUP_SIZE(axis) __builtin_amdgcn_workgroup_size_##axis()
#define TILEBOOK_GROUPS(axis) (__builtin_amdgcn_grid_size_##axis() / TILEBOOK_GROUP_SIZE(axis))
TILEBOOK_COORDINATES(threadIdx, TILEBOOK_THREAD);
TILEBOOK_COORDINATES(blockIdx, TILEBOOK_GROUP);
TILEBOOK_COORDINATES(blockDim, TILEBOOK_GROUP_SIZE);
TILEBOOK_COORDINATES(gridDim, TILEBOOK_GROUPS);

#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z

TILEBOOK_BUILTIN void __trap() { __builtin_trap(); }
TILEBOOK_BUILTIN void* memcpy(void* to, const void* from, size_t bytes) {
  return __builtin_memcpy(to, from, bytes);
}
TILEBOOK_BUILTIN void* memset(void* to, int byte, size_t bytes) { return __builtin_memset(to, byte, bytes); }

// For assert().
TILEBOOK_BUILTIN void __assert_fail(const char*, const char*, unsigned, const char*) { __builtin_trap(); }

// clang's <new> refers to these. There is no heap, so a kernel that calls them does not link.
extern "C" __device__ void* malloc(size_t bytes);
extern "C" __device__ void free(void* memory);

template <class T>
TILEBOOK_BUILTIN T __ldg(const T* address) {
  return *address;
}
