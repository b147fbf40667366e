#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tilebook {

/// Element types. `e2m1x2` is a byte with two FP4 values; `e2m1` counts single ones, in tensor maps only.
/// Kernels and the C interface use these numbers, so new types go at the end.
enum class DType {
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
  f16,
  bf16,
  f32,
  f64,
  e4m3,
  e8m0,
  e2m1x2,
  e2m1,
  boolean,
  e5m2
};

namespace detail {

struct DTypeTraits {
  std::string_view name;
  int bits;
};

inline constexpr std::array<DTypeTraits, 18> kDTypes = {{{"i8", 8},
                                                         {"u8", 8},
                                                         {"i16", 16},
                                                         {"u16", 16},
                                                         {"i32", 32},
                                                         {"u32", 32},
                                                         {"i64", 64},
                                                         {"u64", 64},
                                                         {"f16", 16},
                                                         {"bf16", 16},
                                                         {"f32", 32},
                                                         {"f64", 64},
                                                         {"e4m3", 8},
                                                         {"e8m0", 8},
                                                         {"e2m1x2", 8},
                                                         {"e2m1", 4},
                                                         {"bool", 8},
                                                         {"e5m2", 8}}};

}  // namespace detail

std::optional<DType> parse_dtype(std::string_view name) noexcept;

constexpr std::string_view dtype_name(DType type) noexcept {
  return detail::kDTypes[static_cast<std::size_t>(type)].name;
}
constexpr int dtype_bits(DType type) noexcept { return detail::kDTypes[static_cast<std::size_t>(type)].bits; }
constexpr bool is_integer(DType type) noexcept { return type <= DType::u64; }
constexpr bool is_real(DType type) noexcept { return type == DType::f32 || type == DType::f64; }

/// Whether an integer type can hold `value`. Inline, since a launch asks it of every number that it passes.
constexpr bool fits(DType type, std::int64_t value) noexcept {
  const bool is_signed = dtype_name(type).front() == 'i';
  const int bits = dtype_bits(type);
  if (bits == 64) return is_signed || value >= 0;
  const std::int64_t limit = std::int64_t{1} << (is_signed ? bits - 1 : bits);
  return value < limit && value >= (is_signed ? -limit : 0);
}

}  // namespace tilebook
