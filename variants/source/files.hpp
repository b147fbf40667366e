#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace tilebook {

/// A whole file. One longer than `limit` bytes is refused unread.
std::string read_file(const std::filesystem::path& path, std::uintmax_t limit = UINTMAX_MAX);

/// A text file as UTF-8 with \n line ends, whether it was saved on Windows or with the byte-order mark of
/// UTF-8 or UTF-16.
std::string read_text(const std::filesystem::path& path, std::uintmax_t limit);

/// Replaces the file in one step, so that a reader or a failure never sees a part of it. The file keeps its
/// mode, and a link to it stays a link. A pipe or a device is written through.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace tilebook
