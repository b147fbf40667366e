#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilebook {

inline constexpr std::size_t kMaxDims = 8;

/// The values of an op's dimensions, in the op's order.
using Shape = std::vector<std::int64_t>;
using ShapeView = std::span<const std::int64_t>;

/// Reads "16x2112x7168": positive integers joined by `x`, `X` or a multiplication sign, spaced in any way.
/// The one shape of an op with no dimension is written `-`.
Shape parse_shape(std::string_view text);

std::string format_shape(ShapeView shape);

}  // namespace tilebook
