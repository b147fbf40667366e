#include "variants/manifest/scalar_values.hpp"

#include <fmt/core.h>

#include <bit>
#include <charconv>
#include <cmath>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

std::uint64_t bits_of(DType type, double value) {
  return type == DType::f32 ? std::bit_cast<std::uint32_t>(static_cast<float>(value))
                            : std::bit_cast<std::uint64_t>(value);
}

double real_of(DType type, std::uint64_t bits) {
  return type == DType::f32 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                            : std::bit_cast<double>(bits);
}

}  // namespace

// A smaller value keeps a probability, a length or an index valid, and the errors within the tolerance. An
// epsilon or a far limit shows in the answer only once it is near the data, which the fallback is.
ScalarValues values_around(DType type, std::uint64_t timed, std::size_t index) {
  if (type == DType::boolean) return {timed, timed ^ 1, timed ^ 1};
  if (is_integer(type)) {
    const auto value = static_cast<std::int64_t>(timed);
    const auto other = static_cast<std::uint64_t>(value == 0 || value == 1 ? value + 1 : value / 2);
    return {timed, other, other};
  }
  const double value = real_of(type, timed);
  const double apart = static_cast<double>(index % 8) / 64;  // so that two equal scalars cannot be swapped
  const double near_data = std::copysign(0.375 - apart, value);
  const double other = value == 0 || !std::isfinite(value) ? near_data : value * (0.625 + apart);
  return {timed, bits_of(type, other), bits_of(type, near_data)};
}

std::uint64_t parse_scalar(DType type, std::string_view text) {
  double real = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), real);
  if (is_real(type) && fault == std::errc() && end == text.data() + text.size()) return bits_of(type, real);
  if (type == DType::boolean && (text == "true" || text == "false")) return text == "true" ? 1 : 0;
  if (const auto whole = parse_integer(text); is_integer(type) && whole && fits(type, *whole))
    return static_cast<std::uint64_t>(*whole);
  throw Error(fmt::format("{} is not a value of the type {}", quote(text), dtype_name(type)));
}

std::string format_scalar(DType type, std::uint64_t bits) {
  if (type == DType::boolean) return bits != 0 ? "true" : "false";
  return is_real(type) ? fmt::format("{}", real_of(type, bits))
                       : std::to_string(static_cast<std::int64_t>(bits));
}

}  // namespace tilebook
