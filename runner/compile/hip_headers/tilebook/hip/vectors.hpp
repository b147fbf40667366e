// HIP's short vectors, float4 and its kin, with their arithmetic by element.
#pragma once

#include <tilebook/hip/language.hpp>

template <class T, int SIZE>
struct HIP_vector_type;

template <class T>
struct alignas(2 * sizeof(T)) HIP_vector_type<T, 2> {
  T x, y;
};

template <class T>
struct HIP_vector_type<T, 3> {
  T x, y, z;
};

template <class T>
struct alignas(4 * sizeof(T)) HIP_vector_type<T, 4> {
  T x, y, z, w;
};

#define TILEBOOK_VECTOR_OPERATOR(op)                                                                       \
  template <class T, int SIZE>                                                                             \
  constexpr auto& operator op## = (HIP_vector_type<T, SIZE> & a, const HIP_vector_type<T, SIZE>& b) {      \
    a.x op## = b.x, a.y op## = b.y;                                                                        \
    if constexpr (SIZE > 2) a.z op## = b.z;                                                                \
    if constexpr (SIZE > 3) a.w op## = b.w;                                                                \
    return a;                                                                                              \
  }                                                                                                        \
  template <class T, int SIZE>                                                                             \
  constexpr auto& operator op## = (HIP_vector_type<T, SIZE> & a, decltype(a.x) b) {                        \
    return a op## = tilebook::hip::spread<T, SIZE>(b);                                                     \
  }                                                                                                        \
  template <class T, int SIZE, class Other>                                                                \
  constexpr auto operator op(HIP_vector_type<T, SIZE> a, const Other& b) {                                 \
    return a op## = b;                                                                                     \
  }                                                                                                        \
  template <class T, int SIZE>                                                                             \
  constexpr auto operator op(decltype(HIP_vector_type<T, SIZE>::x) a, const HIP_vector_type<T, SIZE>& b) { \
    return tilebook::hip::spread<T, SIZE>(a) op b;                                                         \
  }

namespace tilebook::hip {

template <class T, int SIZE>
constexpr HIP_vector_type<T, SIZE> spread(T value) {
  HIP_vector_type<T, SIZE> all{value, value};
  if constexpr (SIZE > 2) all.z = value;
  if constexpr (SIZE > 3) all.w = value;
  return all;
}

}  // namespace tilebook::hip

TILEBOOK_VECTOR_OPERATOR(+)
TILEBOOK_VECTOR_OPERATOR(-)
TILEBOOK_VECTOR_OPERATOR(*)
TILEBOOK_VECTOR_OPERATOR(/)

#define TILEBOOK_VECTORS(name, T)                                       \
  using name##2 = HIP_vector_type<T, 2>;                                \
  using name##3 = HIP_vector_type<T, 3>;                                \
  using name##4 = HIP_vector_type<T, 4>;                                \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
TILEBOOK_VECTORS(char, char)
TILEBOOK_VECTORS(uchar, unsigned char)
TILEBOOK_VECTORS(short, short)
TILEBOOK_VECTORS(ushort, unsigned short)
TILEBOOK_VECTORS(int, int)
TILEBOOK_VECTORS(uint, unsigned)
TILEBOOK_VECTORS(long, long)
TILEBOOK_VECTORS(ulong, unsigned long)
TILEBOOK_VECTORS(longlong, long long)
TILEBOOK_VECTORS(ulonglong, unsigned long long)
TILEBOOK_VECTORS(float, float)
TILEBOOK_VECTORS(double, double)
