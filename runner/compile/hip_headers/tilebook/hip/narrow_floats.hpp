// What HIP and CUDA offer for a 16-bit float and for a pair of them. Arithmetic is done in floats, which have
// enough bits for each result to round as if it had been rounded once.
#pragma once

#define TILEBOOK_NARROW __device__ inline __attribute__((always_inline))

// clang-format off
#define TILEBOOK_NARROW_ARITHMETIC(One, Two, op, name)                               \
  TILEBOOK_NARROW One name(One a, One b) { return float(a) op float(b); }            \
  TILEBOOK_NARROW One operator op(One a, One b) { return name(a, b); }               \
  TILEBOOK_NARROW Two operator op(Two a, Two b) { return {a.x op b.x, a.y op b.y}; } \
  TILEBOOK_NARROW One& operator op##=(One& a, One b) { return a = a op b; }          \
  TILEBOOK_NARROW Two& operator op##=(Two& a, Two b) { return a = a op b; }

#define TILEBOOK_NARROW_COMPARISON(One, op, name)                          \
  TILEBOOK_NARROW bool name(One a, One b) { return float(a) op float(b); } \
  TILEBOOK_NARROW bool operator op(One a, One b) { return name(a, b); }

#define TILEBOOK_NARROW_UNARY(One, Two, name, pair_name, result)          \
  TILEBOOK_NARROW One name(One a) { const float x = a; return result; }   \
  TILEBOOK_NARROW Two pair_name(Two a) { return {name(a.x), name(a.y)}; }

#define TILEBOOK_NARROW_ON_PAIRS(Two, name, pair_name)                                     \
  TILEBOOK_NARROW Two pair_name(Two a, Two b) { return {name(a.x, b.x), name(a.y, b.y)}; }

// `word` is the type's part in the functions' names. `Format` has `round`, `widen` and `fma`.
#define TILEBOOK_NARROW_FLOATS(One, Two, word, Format)                                                        \
  struct One {                                                                                                \
    unsigned short bits;                                                                                      \
                                                                                                              \
    One() = default;                                                                                          \
    TILEBOOK_NARROW One(float value) : bits(Format::round(value)) {}                                          \
    TILEBOOK_NARROW operator float() const { return Format::widen(bits); }                                    \
  };                                                                                                          \
  struct alignas(4) Two {                                                                                     \
    One x, y;                                                                                                 \
                                                                                                              \
    Two() = default;                                                                                          \
    TILEBOOK_NARROW Two(One low, One high) : x(low), y(high) {}                                               \
  };                                                                                                          \
                                                                                                              \
  TILEBOOK_NARROW One __float2##word(float a) { return a; }                                                   \
  TILEBOOK_NARROW One __float2##word##_rn(float a) { return a; }                                              \
  TILEBOOK_NARROW One __int2##word##_rn(int a) { return a; }                                                  \
  TILEBOOK_NARROW float __##word##2float(One a) { return a; }                                                 \
  TILEBOOK_NARROW unsigned short __##word##_as_ushort(One a) { return a.bits; }                               \
  TILEBOOK_NARROW short __##word##_as_short(One a) { return a.bits; }                                         \
  TILEBOOK_NARROW One __ushort_as_##word(unsigned short bits) { return __builtin_bit_cast(One, bits); }       \
  TILEBOOK_NARROW One __short_as_##word(short bits) { return __builtin_bit_cast(One, bits); }                 \
                                                                                                              \
  TILEBOOK_NARROW Two make_##word##2(One low, One high) { return {low, high}; }                               \
  TILEBOOK_NARROW Two __halves2##word##2(One low, One high) { return {low, high}; }                           \
  TILEBOOK_NARROW Two __##word##2##word##2(One a) { return {a, a}; }                                          \
  TILEBOOK_NARROW Two __float2##word##2_rn(float a) { return {a, a}; }                                        \
  TILEBOOK_NARROW Two __floats2##word##2_rn(float low, float high) { return {low, high}; }                    \
  TILEBOOK_NARROW Two __float22##word##2_rn(float2 a) { return {float(a.x), float(a.y)}; }                    \
  TILEBOOK_NARROW float2 __##word##22float2(Two a) { return make_float2(a.x, a.y); }                          \
  TILEBOOK_NARROW One __low2##word(Two a) { return a.x; }                                                     \
  TILEBOOK_NARROW One __high2##word(Two a) { return a.y; }                                                    \
  TILEBOOK_NARROW Two __low2##word##2(Two a) { return {a.x, a.x}; }                                           \
  TILEBOOK_NARROW Two __high2##word##2(Two a) { return {a.y, a.y}; }                                          \
  TILEBOOK_NARROW Two __lows2##word##2(Two a, Two b) { return {a.x, b.x}; }                                   \
  TILEBOOK_NARROW Two __highs2##word##2(Two a, Two b) { return {a.y, b.y}; }                                  \
  TILEBOOK_NARROW Two __lowhigh2highlow(Two a) { return {a.y, a.x}; }                                         \
  TILEBOOK_NARROW float __low2float(Two a) { return a.x; }                                                    \
  TILEBOOK_NARROW float __high2float(Two a) { return a.y; }                                                   \
                                                                                                              \
  TILEBOOK_NARROW_ARITHMETIC(One, Two, +, __hadd)                                                             \
  TILEBOOK_NARROW_ARITHMETIC(One, Two, -, __hsub)                                                             \
  TILEBOOK_NARROW_ARITHMETIC(One, Two, *, __hmul)                                                             \
  TILEBOOK_NARROW_ARITHMETIC(One, Two, /, __hdiv)                                                             \
  TILEBOOK_NARROW One __hmax(One a, One b) { return __builtin_fmaxf(a, b); }                                  \
  TILEBOOK_NARROW One __hmin(One a, One b) { return __builtin_fminf(a, b); }                                  \
  TILEBOOK_NARROW One __hfma(One a, One b, One c) { return Format::fma(a, b, c); }                            \
  TILEBOOK_NARROW Two __hfma2(Two a, Two b, Two c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
  TILEBOOK_NARROW_ON_PAIRS(Two, __hadd, __hadd2)                                                              \
  TILEBOOK_NARROW_ON_PAIRS(Two, __hsub, __hsub2)                                                              \
  TILEBOOK_NARROW_ON_PAIRS(Two, __hmul, __hmul2)                                                              \
  TILEBOOK_NARROW_ON_PAIRS(Two, __hdiv, __h2div)                                                              \
  TILEBOOK_NARROW_ON_PAIRS(Two, __hmax, __hmax2)                                                              \
  TILEBOOK_NARROW_ON_PAIRS(Two, __hmin, __hmin2)                                                              \
  TILEBOOK_NARROW_UNARY(One, Two, __hneg, __hneg2, -x)                                                        \
  TILEBOOK_NARROW_UNARY(One, Two, __habs, __habs2, __builtin_fabsf(x))                                        \
  TILEBOOK_NARROW_UNARY(One, Two, hrcp, h2rcp, 1 / x)                                                         \
  TILEBOOK_NARROW_UNARY(One, Two, hsqrt, h2sqrt, __builtin_sqrtf(x))                                          \
  TILEBOOK_NARROW_UNARY(One, Two, hrsqrt, h2rsqrt, 1 / __builtin_sqrtf(x))                                    \
  TILEBOOK_NARROW_UNARY(One, Two, hexp, h2exp, __builtin_expf(x))                                             \
  TILEBOOK_NARROW_UNARY(One, Two, hexp2, h2exp2, __builtin_exp2f(x))                                          \
  TILEBOOK_NARROW_UNARY(One, Two, hlog, h2log, __builtin_logf(x))                                             \
  TILEBOOK_NARROW One operator-(One a) { return __hneg(a); }                                                  \
  TILEBOOK_NARROW Two operator-(Two a) { return __hneg2(a); }                                                 \
  TILEBOOK_NARROW_COMPARISON(One, ==, __heq)                                                                  \
  TILEBOOK_NARROW_COMPARISON(One, <, __hlt)                                                                   \
  TILEBOOK_NARROW_COMPARISON(One, <=, __hle)                                                                  \
  TILEBOOK_NARROW_COMPARISON(One, >, __hgt)                                                                   \
  TILEBOOK_NARROW_COMPARISON(One, >=, __hge)                                                                  \
  TILEBOOK_NARROW_COMPARISON(One, !=, __hneu)                                                                 \
  TILEBOOK_NARROW bool __hne(One a, One b) { return a < b || a > b; }                                         \
                                                                                                              \
  TILEBOOK_NARROW Two atomicAdd(Two* address, Two value) {                                                    \
    auto* const word_address = reinterpret_cast<unsigned*>(address);                                          \
    for (unsigned expected = 0;;) {                                                                           \
      const Two before = __builtin_bit_cast(Two, expected);                                                   \
      const unsigned found = atomicCAS(word_address, expected, __builtin_bit_cast(unsigned, before + value)); \
      if (found == expected) return before;                                                                   \
      expected = found;                                                                                       \
    }                                                                                                         \
  }
// clang-format on
