#pragma once

#include <algorithm>
#include <compare>
#include <string>
#include <string_view>

namespace tilebook {

/// What a variant is called, whether or not any source still has it.
struct VariantName {
  std::string family;
  std::string params;  // AXIS=1,OTHER=2

  /// `family:AXIS=1,OTHER=2`, or the family alone if it has no axes.
  std::string text() const { return params.empty() ? family : family + ":" + params; }

  static VariantName parse(std::string_view text) {
    const std::size_t colon = std::min(text.find(':'), text.size());
    return {std::string(text.substr(0, colon)), std::string(text.substr(std::min(colon + 1, text.size())))};
  }

  auto operator<=>(const VariantName&) const = default;
};

}  // namespace tilebook
