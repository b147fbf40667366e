// The arithmetic that LLVM turns into AMD instructions with no device library.
#pragma once

#include <tilebook/hip/language.hpp>

#define TILEBOOK_UNARY(name)                                                 \
  TILEBOOK_BUILTIN float name##f(float x) { return __builtin_##name##f(x); } \
  TILEBOOK_BUILTIN float name(float x) { return name##f(x); }
#define TILEBOOK_UNARY_WIDE(name) \
  TILEBOOK_UNARY(name)            \
  TILEBOOK_BUILTIN double name(double x) { return __builtin_##name(x); }
#define TILEBOOK_BINARY(name)                                                            \
  TILEBOOK_BUILTIN float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
  TILEBOOK_BUILTIN float name(float x, float y) { return name##f(x, y); }                \
  TILEBOOK_BUILTIN double name(double x, double y) { return __builtin_##name(x, y); }
TILEBOOK_UNARY_WIDE(fabs)
TILEBOOK_UNARY_WIDE(sqrt)
TILEBOOK_UNARY_WIDE(floor)
TILEBOOK_UNARY_WIDE(ceil)
TILEBOOK_UNARY_WIDE(trunc)
TILEBOOK_UNARY_WIDE(round)
TILEBOOK_UNARY_WIDE(rint)
TILEBOOK_UNARY_WIDE(nearbyint)
TILEBOOK_UNARY(exp)
TILEBOOK_UNARY(exp2)
TILEBOOK_UNARY(log)
TILEBOOK_UNARY(log2)
TILEBOOK_UNARY(log10)
TILEBOOK_BINARY(fmin)
TILEBOOK_BINARY(fmax)
TILEBOOK_BINARY(copysign)

// These would lose half their digits unseen.
__device__ double exp(double) = delete;
__device__ double exp2(double) = delete;
__device__ double log(double) = delete;
__device__ double log2(double) = delete;
__device__ double log10(double) = delete;

TILEBOOK_BUILTIN float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
TILEBOOK_BUILTIN float fma(float x, float y, float z) { return fmaf(x, y, z); }
TILEBOOK_BUILTIN double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
TILEBOOK_BUILTIN float ldexpf(float x, int power) { return __builtin_ldexpf(x, power); }
TILEBOOK_BUILTIN float rsqrtf(float x) { return 1 / sqrtf(x); }

// Under -ffast-math, clang would warn of these in every source, whether it calls them or not.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wnan-infinity-disabled"
TILEBOOK_BUILTIN bool isnan(float x) { return __builtin_isnan(x); }
TILEBOOK_BUILTIN bool isnan(double x) { return __builtin_isnan(x); }
TILEBOOK_BUILTIN bool isinf(float x) { return __builtin_isinf(x); }
TILEBOOK_BUILTIN bool isinf(double x) { return __builtin_isinf(x); }
TILEBOOK_BUILTIN bool isfinite(float x) { return __builtin_isfinite(x); }
TILEBOOK_BUILTIN bool isfinite(double x) { return __builtin_isfinite(x); }
#pragma clang diagnostic pop

// Near zero, where the closed form cancels, Lambert's continued fraction.
TILEBOOK_BUILTIN float tanhf(float x) {
  const float square = x * x;
  if (square < 1) return x / (1 + square / (3 + square / (5 + square / (7 + square / (9 + square / 11)))));
  return copysignf(1 - 2 / (expf(2 * fabsf(x)) + 1), x);
}

// The fast, approximate forms.
TILEBOOK_BUILTIN float __expf(float x) { return __builtin_amdgcn_exp2f(x * 1.44269504F); }
TILEBOOK_BUILTIN float __log2f(float x) { return __builtin_amdgcn_logf(x); }
TILEBOOK_BUILTIN float __logf(float x) { return __log2f(x) * 0.693147181F; }
TILEBOOK_BUILTIN float __powf(float x, float y) { return __builtin_amdgcn_exp2f(y * __log2f(x)); }
TILEBOOK_BUILTIN float __sinf(float x) { return __builtin_sinf(x); }
TILEBOOK_BUILTIN float __cosf(float x) { return __builtin_cosf(x); }
TILEBOOK_BUILTIN float __fdividef(float x, float y) { return x * __builtin_amdgcn_rcpf(y); }
TILEBOOK_BUILTIN float __frcp_rn(float x) { return 1 / x; }
TILEBOOK_BUILTIN float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
TILEBOOK_BUILTIN float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

#define TILEBOOK_EXTREMES(T)                                 \
  TILEBOOK_BUILTIN T min(T x, T y) { return y < x ? y : x; } \
  TILEBOOK_BUILTIN T max(T x, T y) { return x < y ? y : x; }
TILEBOOK_EXTREMES(int)
TILEBOOK_EXTREMES(unsigned)
TILEBOOK_EXTREMES(long)
TILEBOOK_EXTREMES(unsigned long)
TILEBOOK_EXTREMES(long long)
TILEBOOK_EXTREMES(unsigned long long)
TILEBOOK_BUILTIN unsigned min(int x, unsigned y) { return min(static_cast<unsigned>(x), y); }
TILEBOOK_BUILTIN unsigned min(unsigned x, int y) { return min(y, x); }
TILEBOOK_BUILTIN unsigned max(int x, unsigned y) { return max(static_cast<unsigned>(x), y); }
TILEBOOK_BUILTIN unsigned max(unsigned x, int y) { return max(y, x); }
TILEBOOK_BUILTIN float min(float x, float y) { return fminf(x, y); }
TILEBOOK_BUILTIN float max(float x, float y) { return fmaxf(x, y); }
TILEBOOK_BUILTIN double min(double x, double y) { return fmin(x, y); }
TILEBOOK_BUILTIN double max(double x, double y) { return fmax(x, y); }
TILEBOOK_BUILTIN int abs(int x) { return x < 0 ? -x : x; }
TILEBOOK_BUILTIN long abs(long x) { return x < 0 ? -x : x; }
TILEBOOK_BUILTIN long long abs(long long x) { return x < 0 ? -x : x; }
TILEBOOK_BUILTIN float abs(float x) { return fabsf(x); }
TILEBOOK_BUILTIN double abs(double x) { return fabs(x); }

TILEBOOK_BUILTIN unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
TILEBOOK_BUILTIN int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
TILEBOOK_BUILTIN float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
TILEBOOK_BUILTIN float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
TILEBOOK_BUILTIN long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
TILEBOOK_BUILTIN double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
TILEBOOK_BUILTIN int __float2int_rn(float x) { return static_cast<int>(rintf(x)); }

TILEBOOK_BUILTIN unsigned __popc(unsigned x) { return __builtin_popcount(x); }
TILEBOOK_BUILTIN unsigned __popcll(unsigned long long x) { return __builtin_popcountll(x); }
TILEBOOK_BUILTIN unsigned __ffs(int x) { return __builtin_ffs(x); }
TILEBOOK_BUILTIN unsigned __ffsll(long long x) { return __builtin_ffsll(x); }
TILEBOOK_BUILTIN int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
TILEBOOK_BUILTIN int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
TILEBOOK_BUILTIN unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
TILEBOOK_BUILTIN unsigned __umulhi(unsigned x, unsigned y) {
  return static_cast<unsigned>(uint64_t{x} * y >> 32);
}
