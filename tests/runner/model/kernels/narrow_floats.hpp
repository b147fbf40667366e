// The 16-bit floats, for CUDA and HIP. `out` gets the bits of each result. One warp or wave runs it.
#pragma once

#if defined(__HIP__)
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
using Brain = __hip_bfloat16;
using Brains = __hip_bfloat162;
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>
using Brain = __nv_bfloat16;
using Brains = __nv_bfloat162;
#endif

template <class Pair>
__device__ unsigned bits_of(Pair pair) {
  return *reinterpret_cast<unsigned*>(&pair);
}

// `one` is 1, so that the compiler works nothing out.
extern "C" __global__ void narrow_floats(float one, unsigned* out) {
#if defined(__HIP__)
  const half2 neighbours = __halves2half2(__shfl_xor(one * threadIdx.x + 0.5F, 1), one);
#else
  const half2 neighbours =
      __halves2half2(__shfl_xor_sync(~0U, __float2half(one * threadIdx.x + 0.5F), 1), one);
#endif
  if (threadIdx.x != 0) return;
  out[0] = bits_of(neighbours);

  // Ties go to even.
  out[1] = bits_of(__floats2half2_rn(one + 0x1p-11F, one + 0x3p-11F));
  out[2] = bits_of(__halves2bfloat162(__float2bfloat16(one + 0x1p-8F), __float2bfloat16(one + 0x3p-8F)));

  // The range ends in infinity and in subnormals.
  out[3] = bits_of(__floats2half2_rn(65520 * one, 0x1p-24F * one));

  // The product is a tie, which only a fused addition breaks.
  const half2 a = __float2half2_rn(one + 0x3p-10F), b = __float2half2_rn(1.5F * one);
  out[4] = bits_of(__hfma2(a, b, __floats2half2_rn(0x1p-24F, 0)));

  const Brains three = __float22bfloat162_rn(make_float2(3 * one, -3 * one));
  out[5] = bits_of(__hmul2(three, three) - three);
  const Brain least = __hmin(__low2bfloat16(three), __high2bfloat16(three));
  out[6] = __float_as_uint(__bfloat162float(least) + __half22float2(b).y);
}
