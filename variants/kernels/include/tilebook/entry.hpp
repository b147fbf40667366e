// Compares a kernel's parameters with its step's `args`, when it is compiled. The tuner appends the checks.
#pragma once

#include <tilebook/kernel.hpp>

namespace tilebook::entry {

// An integer's kind is its size, and a struct's 100 more.
enum Kinds : int {
  int8 = 1,
  int16 = 2,
  int32 = 4,
  int64 = 8,
  pointer = 50,
  float32,
  float64,
  block = 128,
  tensor_map = 228
};

template <class T>
constexpr int kind_of = static_cast<int>(sizeof(T)) + (__is_class(T) || __is_union(T) ? 100 : 0);
template <class T>
constexpr int kind_of<T*> = pointer;
template <class T>
constexpr int kind_of<const T&> = kind_of<T>;
template <>
inline constexpr int kind_of<float> = float32;
template <>
inline constexpr int kind_of<double> = float64;

template <class... Parameters>
struct Signature {
  template <int... KINDS>
  static TB_CONSTEXPR bool are() {
    if constexpr (sizeof...(KINDS) == sizeof...(Parameters)) {
      return ((kind_of<Parameters> == KINDS) && ...);
    } else {
      return false;
    }
  }
};

template <class... Parameters>
TB_CONSTEXPR Signature<Parameters...> parameters_of(void (* /*kernel*/)(Parameters...)) {
  return {};
}

template <class Class, class... Parameters>
TB_CONSTEXPR Signature<Parameters...> parameters_of(void (Class::* /*method*/)(Parameters...)) {
  return {};
}

template <class Class, class... Parameters>
TB_CONSTEXPR Signature<Parameters...> parameters_of(void (Class::* /*method*/)(Parameters...) const) {
  return {};
}

}  // namespace tilebook::entry
