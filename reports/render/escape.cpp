#include "reports/render/escape.hpp"

#include <algorithm>
#include <boost/locale/utf.hpp>

namespace tilebook::reports {
namespace {

// The length of the well-formed, printable character that `text` starts with, or 0.
std::size_t character_length(std::string_view text) {
  const char* end = text.data();
  const char32_t code = boost::locale::utf::utf_traits<char>::decode(end, text.data() + text.size());
  const bool control = (code < ' ' && code != '\t' && code != '\n') || (code >= 0x7F && code < 0xA0);
  return control || code > 0x10FFFF ? 0 : end - text.data();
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
