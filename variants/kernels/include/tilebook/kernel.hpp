// What every kernel source sees, on every back end. It includes nothing, because NVRTC has no standard
// library.
#pragma once

#if defined(__CUDACC__) || defined(__HIP__) || defined(TILEBOOK_MODEL)
#define TB_GPU 1
#else
#define TB_GPU 0
#endif

namespace tilebook {

// A namespace of their own, or GCC warns in host code that DType's names shadow them.
inline namespace integers {
using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;
}  // namespace integers

// The grid point that one call of a CPU kernel works on.
struct Block {
  int x, y, z;
  int grid_x, grid_y, grid_z;
  int thread;  // which of the pool's threads makes the call, from 0
};

}  // namespace tilebook

#if TB_GPU
#define TB_FN __device__ inline __attribute__((always_inline))
#define TB_CONSTEXPR __host__ __device__ constexpr
#define TB_KERNEL(name, ...) extern "C" __global__ void name(__VA_ARGS__)
#define TB_FOR_EACH(i, count)                                                                     \
  for (::tilebook::i64 i = ::tilebook::i64{blockIdx.x} * blockDim.x + threadIdx.x; (i) < (count); \
       (i) += ::tilebook::i64{gridDim.x} * blockDim.x)
#else
#define TB_FN inline __attribute__((always_inline))
#define TB_CONSTEXPR constexpr
#define TB_KERNEL(name, ...) extern "C" void name(::tilebook::Block tb_block, __VA_ARGS__)
#define TB_FOR_EACH(i, count)                                                                \
  for (::tilebook::i64 i = ::tilebook::i64{count} * tb_block.x / tb_block.grid_x,            \
                       tb_end = ::tilebook::i64{count} * (tb_block.x + 1) / tb_block.grid_x; \
       (i) < tb_end; ++(i))
#endif

namespace tilebook {

// The value of an axis of names: `if constexpr (MODE == "fast")`.
struct Name {
  const char* text;

  TB_CONSTEXPR bool operator==(const char* other) const {
    int i = 0;
    while (text[i] != 0 && text[i] == other[i]) ++i;
    return text[i] == other[i];
  }
};

template <class T>
TB_CONSTEXPR T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

template <class T>
TB_CONSTEXPR T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TB_CONSTEXPR T larger(T a, T b) {
  return a < b ? b : a;
}

template <class To, class From>
TB_FN To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From), "bit_cast needs two types of one size");
  union {
    From from;
    To to;
  } both{from};
  return both.to;
}

}  // namespace tilebook
