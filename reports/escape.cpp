#include "reports/escape.hpp"

#include <algorithm>

namespace tilebook::reports {
namespace {

// The length of the well-formed character that `text` starts with, or 0.
std::size_t character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return (lead >= ' ' && lead != 0x7F) || lead == '\t' || lead == '\n' ? 1 : 0;
  const std::size_t length = lead >= 0xF8 ? 0 : lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : lead >= 0xC0 ? 2 : 0;
  if (length == 0 || text.size() < length) return 0;
  char32_t code = lead & (0x7F >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  constexpr char32_t kLowest[] = {0, 0, 0xA0, 0x800, 0x10000};
  return code >= kLowest[length] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF) ? length : 0;
}

}  // namespace

std::string clean_text(std::string_view text, std::size_t limit) {
  std::string clean;
  clean.reserve(std::min(text.size(), limit));
  while (!text.empty()) {
    if (clean.size() >= limit) return clean + "…";
    const std::size_t length = character_length(text);
    if (length == 1) {
      clean += text.front();
    } else if (length > 1) {
      clean += text.substr(0, length);
    } else if (!text.starts_with("\r\n")) {
      clean += text.front() == '\r' ? "\n" : "\uFFFD";
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return clean;
}

std::string csv_cell(std::string_view text) {
  constexpr std::size_t kLongest = 32000;  // a cell of Excel holds 32,767 characters
  std::string cell = clean_text(text, kLongest);
  const std::size_t first = cell.find_first_not_of(" \t\n");
  if (first != std::string::npos && std::string_view("=+-@").find(cell[first]) != std::string_view::npos) {
    cell.insert(0, 1, '\'');
  }
  // Some spreadsheets also split at semicolons and tabs.
  if (std::ranges::none_of(
          cell, [](char c) { return c == ',' || c == '"' || c == ';' || c == '\t' || c == '\n'; })) {
    return cell;
  }
  std::string quoted = "\"";
  for (const char c : cell) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string script_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : clean_text(text)) {
    switch (c) {
      case '"':
        quoted += "\\\"";
        break;
      case '\\':
        quoted += "\\\\";
        break;
      case '\n':
        quoted += "\\n";
        break;
      case '\t':
        quoted += "\\t";
        break;
      case '<':
        quoted += "\\u003c";
        break;
      default:
        quoted += c;
    }
  }
  return quoted + '"';
}

std::string markdown_code(std::string_view text) {
  std::string code;
  std::size_t run = 0;
  std::size_t longest_run = 0;
  for (const char c : clean_text(text)) {
    run = c == '`' ? run + 1 : 0;
    longest_run = std::max(longest_run, run);
    code += c == '\n' || c == '\t' ? ' ' : c;
  }
  if (code.empty()) return code;
  const std::string fence(longest_run + 1, '`');
  const std::string padding = longest_run > 0 ? " " : "";
  return fence + padding + code + padding + fence;
}

}  // namespace tilebook::reports
