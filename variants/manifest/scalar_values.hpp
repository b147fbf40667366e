#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "variants/core/dtype.hpp"

namespace tilebook {

/// The values that the tuner gives a scalar, each as the bits that a kernel gets.
struct ScalarValues {
  std::uint64_t timed = 0;
  std::uint64_t other = 0;     // verified too, so that a kernel cannot have the first built in
  std::uint64_t fallback = 0;  // in place of `other`, if that does not change the reference's answer
};

/// Chooses the other values for the scalar at `index` among its op's.
ScalarValues values_around(DType type, std::uint64_t timed, std::size_t index);

/// Throws unless the text is a value of that type.
std::uint64_t parse_scalar(DType type, std::string_view text);
std::string format_scalar(DType type, std::uint64_t bits);

}  // namespace tilebook
