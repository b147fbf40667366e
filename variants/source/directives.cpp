#include "variants/source/directives.hpp"

#include <algorithm>
#include <cstring>

namespace tilebook {
namespace {

constexpr std::string_view kBlanks = " \t\f\v";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool in_word(char c) { return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

std::string_view first_word(std::string_view text) {
  return {text.begin(), std::ranges::find_if_not(text, in_word)};
}

std::string_view word_before(std::string_view text, std::size_t end) {
  std::size_t start = end;
  while (start > 0 && (in_word(text[start - 1]) || text[start - 1] == '\'')) --start;
  return text.substr(start, end - start);
}

std::string_view skip_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\f\v\\\n"), text.size()));
}

// A backslash at the end of a line continues it.
std::size_t end_of_line(std::string_view text, std::size_t start) {
  std::size_t end = text.find('\n', start);
  while (end != std::string_view::npos && end > start && text[end - 1] == '\\')
    end = text.find('\n', end + 1);
  return std::min(end, text.size());
}

// Gives the place after the comment or literal that starts at `at`, or after that character if none does.
std::size_t pass_token(std::string& text, std::size_t at) {
  const auto after = [&](const std::string& close, std::size_t from) {
    return std::min(text.find(close, from), text.size() - std::min(close.size(), text.size())) + close.size();
  };
  const auto place = [&](std::size_t index) { return text.data() + std::min(index, text.size()); };
  const char mark = text[at];
  if (mark == '/' && (text[at + 1] == '/' || text[at + 1] == '*')) {
    const std::size_t end = text[at + 1] == '/' ? end_of_line(text, at) : after("*/", at + 2);
    std::replace_if(place(at), place(end), [](char c) { return c != '\n'; }, ' ');
    return end;
  }
  if (mark != '"' && mark != '\'') return at + 1;
  const std::string_view prefix = word_before(text, at);
  if (mark == '\'' && !prefix.empty() && is_digit(prefix[0])) return at + 1;  // as in 1'000
  if (mark == '"' &&
      (prefix == "R" || prefix == "u8R" || prefix == "uR" || prefix == "UR" || prefix == "LR")) {
    const std::size_t end = after(")" + text.substr(at + 1, text.find('(', at) - at - 1) + '"', at);
    std::replace(place(at), place(end), '#', '\1');
    return end;
  }
  ++at;
  while (at < text.size() && text[at] != mark && text[at] != '\n') at += text[at] == '\\' ? 2 : 1;
  return at + 1;
}

}  // namespace

std::string without_comments(std::string text) {
  for (std::size_t at = 0; at < text.size();) {
    at += std::strcspn(&text[at], "/\"'");
    if (at < text.size()) at = pass_token(text, at);
  }
  return text;
}

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const std::string_view word = first_word(text);
    if (!word.empty()) words.push_back(word);
    text.remove_prefix(std::max<std::size_t>(word.size(), 1));
  }
  return words;
}

std::string_view header_name(std::string_view text) {
  text = skip_space(text);
  if (!text.starts_with('<') && !text.starts_with('"')) return {};
  const std::size_t close = text.find(text[0] == '<' ? '>' : '"', 1);
  return close == std::string_view::npos ? "" : text.substr(0, close + 1);
}

std::string_view Directive::macro() const {
  return name == "define" || name == "undef" ? first_word(rest) : "";
}

std::vector<Directive> directives_of(std::string_view code) {
  std::vector<Directive> directives;
  int line = 1;
  std::size_t counted = 0;
  const auto line_at = [&](std::size_t at) {
    for (; (counted = code.find('\n', counted)) < at; ++counted) ++line;
    return line;
  };
  for (std::size_t at = 0; (at = code.find('#', at)) != std::string_view::npos;) {
    const std::size_t start = code.rfind('\n', at) + 1;
    const std::size_t end = end_of_line(code, at);
    if (code.find_first_not_of(kBlanks, start) == at) {
      const std::string_view text = skip_space(code.substr(at + 1, end - at - 1));
      const std::string_view name = first_word(text);
      directives.push_back(
          {name, skip_space(text.substr(name.size())), start, end, line_at(start), line_at(end)});
    }
    at = end;
  }
  return directives;
}

}  // namespace tilebook
