// Where the shipped book is.
#pragma once

#include <filesystem>
#include <optional>

#include "variants/space/registry.hpp"

namespace tilebook {

/// Nothing if this installation has none.
inline std::optional<std::filesystem::path> find_shipped_book() {
  const std::filesystem::path path = data_folder() / "shipped.db";
  std::error_code ignored;
  return std::filesystem::exists(path, ignored) ? std::optional(path) : std::nullopt;
}

}  // namespace tilebook
