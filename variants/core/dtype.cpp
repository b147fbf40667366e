#include "variants/core/dtype.hpp"

namespace tilebook {

std::optional<DType> parse_dtype(std::string_view name) noexcept {
  for (std::size_t i = 0; i < detail::kDTypes.size(); ++i) {
    if (detail::kDTypes[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace tilebook
