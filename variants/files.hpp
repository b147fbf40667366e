#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace tilebook {

/// A whole file. One longer than `limit` bytes is refused unread.
std::string read_file(const std::filesystem::path& path, std::uintmax_t limit = UINTMAX_MAX);

/// A text file as UTF-8 with \n line ends, whether it was saved with a byte-order mark, as UTF-16 or on
/// Windows.
std::string read_text(const std::filesystem::path& path, std::uintmax_t limit);

/// Replaces the file in one step, so that a reader or a failure never sees a part of it.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace tilebook
