#include "variants/core/dtype.hpp"

#include <array>

namespace tilebook {
namespace {

struct Traits {
  std::string_view name;
  int bits;
};

constexpr std::array<Traits, 16> kTraits = {{{"i8", 8},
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
                                             {"e2m1", 4}}};

}  // namespace

std::string_view dtype_name(DType type) noexcept { return kTraits[static_cast<std::size_t>(type)].name; }

std::optional<DType> parse_dtype(std::string_view name) noexcept {
  for (std::size_t i = 0; i < kTraits.size(); ++i) {
    if (kTraits[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

int dtype_bits(DType type) noexcept { return kTraits[static_cast<std::size_t>(type)].bits; }

bool is_integer(DType type) noexcept { return type <= DType::u64; }

bool fits(DType type, std::int64_t value) noexcept {
  const bool is_signed = dtype_name(type).front() == 'i';
  const int bits = dtype_bits(type);
  if (bits == 64) return is_signed || value >= 0;
  const std::int64_t limit = std::int64_t{1} << (is_signed ? bits - 1 : bits);
  return value < limit && value >= (is_signed ? -limit : 0);
}

}  // namespace tilebook
