#include "tuner/text/json.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr std::size_t kMaxNesting = 64;
constexpr std::size_t kMaxValues = 2'000'000;
constexpr std::string_view kFence =
    "```";  // of Markdown, which comes along when a file is copied from a page

/// Rewrites the words and commas that the parser does not take, and keeps every line where it is.
std::string tidy(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  bool quoted = false;
  while (!text.empty()) {
    const char c = text[0];
    std::string_view token = text.substr(0, quoted && c == '\\' ? 2 : 1);
    std::size_t length = token.size();
    quoted = c != '\n' && quoted != (c == '"');
    if (!quoted && c == ',') {
      const std::size_t next = text.find_first_not_of(" \t\n", 1);
      if (next != std::string_view::npos && (text[next] == '}' || text[next] == ']')) token = " ";
    } else if (!quoted && text.starts_with(kFence)) {
      std::tie(token, length) = std::pair("//", kFence.size());
    } else if (!quoted && (c == 'N' || c == 'I' || c == '-')) {
      for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
        if (text.starts_with(word)) std::tie(token, length) = std::pair("null", word.size());
      }
    }
    out += token;
    text.remove_prefix(length);
  }
  return out;
}

/// Builds a document from the parser's events. The library's own way to drop values as they are parsed takes
/// time that grows with the square of an object's size.
class Builder final : public Json::json_sax_t {
 public:
  Builder(const TextFile& file, std::string_view text, const JsonConsumer& consume, Json& top)
      : file_(file), text_(text), consume_(consume), top_(top) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    open_.back().key = name;
    return true;
  }

  bool parse_error(std::size_t byte, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view what = error.what();
    const std::size_t cause = what.find(what.find("parse error") != std::string_view::npos ? ": " : "] ");
    file_.fail(std::ranges::count(text_.substr(0, byte - 1), '\n') + 1,
               "bad JSON: " + quote(what.substr(cause + 2)));
  }

 private:
  struct Container {
    Json value;
    std::size_t held_before = 0;
    std::string key;  // of the member that is being read
  };

  bool add(Json value) {
    if (++held_ > kMaxValues) file_.fail(0, "it has more than " + std::to_string(kMaxValues) + " values");
    if (open_.empty()) {
      top_ = std::move(value);
    } else if (Container& parent = open_.back(); parent.value.is_array()) {
      parent.value.push_back(std::move(value));
    } else {
      parent.value[parent.key] = std::move(value);
    }
    return true;
  }

  bool open(Json empty) {
    if (open_.size() == kMaxNesting)
      file_.fail(0, "nested more than " + std::to_string(kMaxNesting) + " deep");
    open_.push_back({std::move(empty), held_, ""});
    return true;
  }

  bool close() {
    Container done = std::move(open_.back());
    open_.pop_back();
    if (open_.size() != 2 || !done.value.is_object() || !consume_ || !consume_(open_[0].key, done.value))
      return add(std::move(done.value));
    held_ = done.held_before;
    return true;
  }

  const TextFile& file_;
  std::string_view text_;
  const JsonConsumer& consume_;
  Json& top_;
  std::vector<Container> open_;
  std::size_t held_ = 0;
};

}  // namespace

bool looks_like_json(const TextFile& file) {
  const auto is_comment = [](std::string_view text) {
    return text.starts_with("//") || text.starts_with("/*");
  };
  std::string_view text = trim(file.text);
  if (text.starts_with(kFence)) text = trim(text.substr(std::min(text.find('\n'), text.size())));
  if (!text.starts_with('{')) return is_comment(text) && text.find('{') != std::string_view::npos;
  text = trim(text.substr(1));
  return text.empty() || text.starts_with('"') || text.starts_with('}') || is_comment(text);
}

Json parse_json(const TextFile& file, const JsonConsumer& consume) {
  std::string text = tidy(file.text);
  if (consume && trim(text).ends_with(',')) text.replace(text.rfind(','), 1, "}}");
  Json top;
  Builder builder(file, text, consume, top);
  Json::sax_parse(text, &builder, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
  return top;
}

}  // namespace tilebook
