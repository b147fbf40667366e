#include "variants/core/text.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace tilebook {

std::string_view trim(std::string_view text) noexcept {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    pieces.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return pieces;
}

std::optional<std::int64_t> parse_integer(std::string_view text, int base) noexcept {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

bool is_identifier(std::string_view text) noexcept {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text.front())) == 0 && made_of(text, "_");
}

bool made_of(std::string_view text, std::string_view others) noexcept {
  return std::ranges::all_of(text, [&](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || others.find(static_cast<char>(c)) != std::string_view::npos);
  });
}

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  std::size_t length = std::min(text.size(), kLongest);
  while (length < text.size() && length > 0 && (text[length] & 0xC0) == 0x80) --length;  // whole characters
  std::string quoted = "'";
  for (const char c : text.substr(0, length)) quoted += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  return quoted + (length < text.size() ? "...'" : "'");
}

}  // namespace tilebook
