// CUDA's built-in functions on the instruction model. It comes before every CUDA source.
#pragma once

#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

// runner/compile/cluster_dims.cpp finds the section's name in the binary, and then reads the annotation.
#define __cluster_dims__(...) \
  __attribute__((section("tb_cluster_dims"), annotate("cluster_dims", __VA_ARGS__)))

#include <tilebook/model/language.hpp>
#include <tilebook/model/vectors.hpp>

TB_FN dim3 tb_index(tilebook::isa::Index which) {
  using tilebook::isa::index;
  return {index(which, 0), index(which, 1), index(which, 2)};
}

#define threadIdx (tb_index(::tilebook::isa::Index::thread))
#define blockIdx (tb_index(::tilebook::isa::Index::block))
#define blockDim (tb_index(::tilebook::isa::Index::block_size))
#define gridDim (tb_index(::tilebook::isa::Index::grid_size))

TB_FN int2 make_int2(int x, int y) { return {x, y}; }
TB_FN uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
TB_FN float2 make_float2(float x, float y) { return {x, y}; }
TB_FN int4 make_int4(int x, int y, int z, int w) { return {x, y, z, w}; }
TB_FN uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
TB_FN float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

TB_FN void __syncthreads() { tilebook::isa::sync_block(); }

constexpr int warpSize = 32;

TB_FN void __syncwarp(unsigned lanes = ~0U) { tilebook::isa::sync_warp(lanes); }
TB_FN __SIZE_TYPE__ __cvta_generic_to_shared(const void* pointer) {
  return tilebook::isa::shared_address(pointer);
}
TB_FN void __trap() { tilebook::isa::trap(); }

// Every store is seen at once by every thread, and time is not modelled.
TB_FN void __threadfence() {}
TB_FN void __threadfence_block() {}
TB_FN void __nanosleep(unsigned) {}

TB_FN unsigned __ballot_sync(unsigned lanes, int vote) { return tilebook::isa::ballot(lanes, vote != 0); }
TB_FN int __any_sync(unsigned lanes, int vote) { return __ballot_sync(lanes, vote) != 0; }
TB_FN int __all_sync(unsigned lanes, int vote) { return __ballot_sync(lanes, vote == 0) == 0; }

namespace tilebook::isa {

template <class T>
TB_FN T shuffle(unsigned lanes, T value, unsigned source) {
  if constexpr (sizeof(T) == 8) {
    return bit_cast<T>(exchange(lanes, bit_cast<u64>(value), source));
  } else if constexpr (sizeof(T) == 4) {
    return bit_cast<T>(static_cast<u32>(exchange(lanes, bit_cast<u32>(value), source)));
  } else if constexpr (sizeof(T) == 2) {
    return bit_cast<T>(static_cast<u16>(exchange(lanes, bit_cast<u16>(value), source)));
  } else {
    return static_cast<T>(shuffle<int>(lanes, value, source));
  }
}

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

template <class T>
TB_FN T __shfl_sync(unsigned lanes, T value, int source, int width = warpSize) {
  return tilebook::isa::shuffle(lanes, value, (tilebook::isa::lane() & -width) | (source & (width - 1)));
}

template <class T>
TB_FN T __shfl_xor_sync(unsigned lanes, T value, int flip, int width = warpSize) {
  const unsigned lane = tilebook::isa::lane();
  const unsigned source = lane ^ (flip & 31);
  return tilebook::isa::shuffle(lanes, value, source <= (lane | (width - 1)) ? source : lane);
}

// Only for a whole warp.
#define TB_REDUCE(name, result)                            \
  template <class T>                                       \
  TB_FN T name(unsigned lanes, T value) {                  \
    for (int flip = 1; flip < warpSize; flip *= 2) {       \
      const T other = __shfl_xor_sync(lanes, value, flip); \
      value = result;                                      \
    }                                                      \
    return value;                                          \
  }
TB_REDUCE(__reduce_add_sync, value + other)
TB_REDUCE(__reduce_max_sync, other > value ? other : value)
#undef TB_REDUCE

template <class T>
TB_FN T __shfl_down_sync(unsigned lanes, T value, unsigned delta, int width = warpSize) {
  const unsigned lane = tilebook::isa::lane();
  return tilebook::isa::shuffle(lanes, value, lane % width + delta % 32 < width ? lane + delta % 32 : lane);
}

template <class T>
TB_FN T __shfl_up_sync(unsigned lanes, T value, unsigned delta, int width = warpSize) {
  const unsigned lane = tilebook::isa::lane();
  return tilebook::isa::shuffle(lanes, value, lane % width >= delta % 32 ? lane - delta % 32 : lane);
}

#define TB_ATOMIC(name, result)                                                           \
  template <class T, class V>                                                             \
  TB_FN T name(T* address, V operand) {                                                   \
    const T value = static_cast<T>(operand);                                              \
    return tilebook::isa::atomic_update(address, [value](T old) -> T { return result; }); \
  }
TB_ATOMIC(atomicAdd, old + value)
TB_ATOMIC(atomicSub, old - value)
TB_ATOMIC(atomicExch, value)
TB_ATOMIC(atomicMin, tilebook::smaller(old, value))
TB_ATOMIC(atomicMax, tilebook::larger(old, value))
TB_ATOMIC(atomicAnd, (old & value))
TB_ATOMIC(atomicOr, old | value)
TB_ATOMIC(atomicXor, old ^ value)
TB_ATOMIC(atomicInc, old >= value ? 0 : old + 1)

template <class T, class V>
TB_FN T atomicCAS(T* address, V expected, V value) {
  return tilebook::isa::atomic_update(address,
                                      [=](T old) -> T { return old == T(expected) ? T(value) : old; });
}

template <class T>
TB_FN T __ldg(const T* address) {
  return *address;
}

template <class A, class B>
TB_FN auto min(A a, B b) {
  return tilebook::smaller<decltype(a + b)>(a, b);
}

template <class A, class B>
TB_FN auto max(A a, B b) {
  return tilebook::larger<decltype(a + b)>(a, b);
}

TB_FN unsigned __float_as_uint(float x) { return tilebook::bit_cast<unsigned>(x); }
TB_FN int __float_as_int(float x) { return tilebook::bit_cast<int>(x); }
TB_FN float __uint_as_float(unsigned x) { return tilebook::bit_cast<float>(x); }
TB_FN float __int_as_float(int x) { return tilebook::bit_cast<float>(x); }
TB_FN int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<signed char>(a >> shift) * static_cast<signed char>(b >> shift);
  return sum;
}
TB_FN int __popc(unsigned x) { return __builtin_popcount(x); }
TB_FN int __ffs(int x) { return __builtin_ffs(x); }
TB_FN int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }

// The C library's, declared here because its headers hold assembly.
extern "C" {
float fabsf(float), sqrtf(float), expf(float), exp2f(float), logf(float), log2f(float), sinf(float),
    cosf(float);
float tanhf(float), erff(float), floorf(float), ceilf(float), rintf(float);
float fminf(float, float), fmaxf(float, float), powf(float, float), fmaf(float, float, float);
}

TB_FN float rsqrtf(float x) { return 1 / sqrtf(x); }
TB_FN float __expf(float x) { return expf(x); }
TB_FN float __logf(float x) { return logf(x); }
TB_FN float __fdividef(float x, float y) { return x / y; }
