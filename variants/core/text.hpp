#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilebook {

std::string_view trim(std::string_view text) noexcept;

/// The pieces between separators; none for empty text. They point into `text`.
std::vector<std::string_view> split(std::string_view text, char separator);

/// The whole of `text` as a number, or nothing.
std::optional<std::int64_t> parse_integer(std::string_view text, int base = 10) noexcept;

bool is_identifier(std::string_view text) noexcept;

/// Whether every character is a letter, a digit or among `others`.
bool made_of(std::string_view text, std::string_view others) noexcept;

/// Someone's text for a one-line message: in quotes, without control characters, and cut if it is long.
std::string quote(std::string_view text);

template <class Range>
std::string join(const Range& pieces, std::string_view separator) {
  std::string text;
  bool first = true;
  for (const auto& piece : pieces) {
    if (!first) text += separator;
    text += piece;
    first = false;
  }
  return text;
}

}  // namespace tilebook
