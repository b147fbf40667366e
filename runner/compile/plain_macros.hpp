// A family's `macros`: axes that reach the source as -DNAME=VALUE would bring them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilebook {

/// Adds `#define NAME VALUE` for each name, with the value that `prelude` gives TB_NAME. They come last, so
/// that no header of the prelude sees them.
std::string with_plain_macros(std::string prelude, const std::vector<std::string>& names);

/// Keeps the prelude's plain macros from the header that `epilogue` includes on its first line, which has a
/// `T` of its own.
std::string shield_from_macros(const std::string& epilogue, std::string_view prelude);

/// `#define NAME TB_NAME` for each plain macro of a prelude, which says what it follows in every variant.
std::string plain_macro_links(std::string_view prelude);

}  // namespace tilebook
