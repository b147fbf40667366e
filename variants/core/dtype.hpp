#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilebook {

/// Element types. `e2m1x2` is a byte with two FP4 values; `e2m1` counts single ones, in tensor maps only.
/// Kernels and the C interface use these numbers, so new types go at the end.
enum class DType { i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64, e4m3, e8m0, e2m1x2, e2m1 };

std::string_view dtype_name(DType type) noexcept;
std::optional<DType> parse_dtype(std::string_view name) noexcept;
int dtype_bits(DType type) noexcept;
bool is_integer(DType type) noexcept;

/// Whether an integer type can hold `value`.
bool fits(DType type, std::int64_t value) noexcept;

}  // namespace tilebook
