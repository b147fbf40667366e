#include "tuner/text/json.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr std::size_t kMaxNesting = 64;
constexpr std::size_t kMaxMembers = 20'000;  // the parser's time grows with the square of this

std::size_t line_at(std::string_view text, std::size_t at) {
  return std::ranges::count(text.substr(0, at), '\n') + 1;
}

/// The length of the comment or Markdown fence at the front, 0 if there is none.
std::size_t comment_length(std::string_view text) {
  if (text.starts_with("/*")) return std::min(text.find("*/", 2), text.size() - 2) + 2;
  const bool to_line_end = text.starts_with("//") || text.starts_with('#') || text.starts_with("```");
  return to_line_end ? std::min(text.find('\n'), text.size()) : 0;
}

/// Strict JSON with the same lines.
std::string tidy(const TextFile& file) {
  const std::string_view text = file.text;
  std::string out, closers;
  out.reserve(text.size() + kMaxNesting);
  std::size_t comma = std::string::npos;  // in `out`, while only spaces have followed it
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    const char c = rest[0];
    std::size_t length = comment_length(rest);
    if (length > 0 || c == ' ' || c == '\n' || c == '\t') {
      out.append(length > 0 ? line_at(rest, length) - 1 : 1, length > 0 ? '\n' : c);
      at += std::max<std::size_t>(length, 1);
      continue;
    }
    length = 1;
    if (c == '"') {
      while (length < rest.size() && rest[length] != '"') length += rest[length] == '\\' ? 2 : 1;
      ++length;
    } else if (c == '{' || c == '[') {
      closers.insert(closers.begin(), c == '{' ? '}' : ']');
      if (closers.size() > kMaxNesting)
        file.fail(line_at(text, at), "nested more than " + std::to_string(kMaxNesting) + " deep");
    } else if (c == '}' || c == ']') {
      closers.erase(0, 1);
      if (comma != std::string::npos) out[comma] = ' ';
    }
    comma = c == ',' ? out.size() : std::string::npos;
    std::string_view token = rest.substr(0, length);
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (rest.starts_with(word)) std::tie(token, length) = std::pair("null", word.size());
    }
    out += token;
    at += length;
  }
  return out;
}

}  // namespace

bool looks_like_json(const TextFile& file) {
  std::string_view text = trim(file.text);
  while (comment_length(text) > 0) text = trim(text.substr(comment_length(text)));
  if (!text.starts_with('{')) return false;
  text = trim(text.substr(1));
  return text.empty() || text.starts_with('"') || text.starts_with('}') || comment_length(text) > 0;
}

Json parse_json(const TextFile& file, const JsonConsumer& consume) {
  std::string text = tidy(file);
  if (consume && trim(text).ends_with(',')) text.replace(text.rfind(','), 1, "}}");

  std::string member;
  std::vector<std::size_t> members(kMaxNesting + 2);  // so far, in the open container at each depth
  const auto watch = [&](int depth, Json::parse_event_t event, Json& value) {
    using Event = Json::parse_event_t;
    if (event == Event::object_start || event == Event::array_start) members[depth + 1] = 0;
    if (event == Event::key && depth == 1) member = value.get<std::string>();
    if (event == Event::object_end && depth == 2 && consume && consume(member, value)) {
      members[depth] -= members[depth] > 0 ? 1 : 0;
      return false;
    }
    if ((event == Event::key || event == Event::object_end) && ++members[depth] > kMaxMembers) {
      file.fail(0, "an object or list has more than " + std::to_string(kMaxMembers) + " members");
    }
    return true;
  };
  try {
    return Json::parse(text, watch);
  } catch (const Json::exception& error) {
    const auto* syntax = dynamic_cast<const Json::parse_error*>(&error);
    const std::string_view what = error.what();
    const std::size_t cause = what.find(syntax != nullptr ? ": " : "] ");
    file.fail(syntax != nullptr ? line_at(text, syntax->byte - 1) : 0,
              "bad JSON: " + quote(what.substr(cause + 2)));
  }
}

}  // namespace tilebook
