#include "tuner/text/text_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <cctype>
#include <charconv>
#include <cmath>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::size_t kLongestNumber = 128;

/// If `text` begins with something that should read as plain ASCII or as nothing: its length, and that
/// character.
std::pair<std::size_t, char> decoration(std::string_view text) {
  if (text.starts_with("\x1B[")) {
    const std::size_t end = text.find_first_not_of("0123456789;", 2);
    if (end != std::string_view::npos && text[end] == 'm') return {end + 1, 0};
  }
  if (static_cast<unsigned char>(text[0]) < 0x80) return {};
  const char* end = text.data();
  const char32_t code = boost::locale::utf::utf_traits<char>::decode(end, text.data() + text.size());
  const std::size_t length = end - text.data();
  if (std::u32string_view(U"\u00A0\u2009\u202F\u3000").find(code) != std::u32string_view::npos)
    return {length, ' '};
  if (code == U'\uFEFF' || code == U'\u200B') return {length, 0};
  // A full-width quote or backslash is left as it is, because a plain one would end or escape a string.
  const char32_t narrow = code - U'\uFF01' + '!';
  if (narrow < '!' || narrow > '~' || narrow == '"' || narrow == '\\') return {};
  return {length, static_cast<char>(narrow)};
}

bool all_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of(kDigits) == std::string_view::npos;
}

/// `1,234,567`, with any one mark between the groups.
std::optional<std::int64_t> parse_grouped(std::string_view text) {
  const std::size_t first = text.find_first_not_of(kDigits);
  if (first == 0 || first > 3 || text[0] == '0' ||
      std::string_view(",.' _").find(text[first]) == std::string_view::npos)
    return {};
  const std::vector<std::string_view> groups = split(text, text[first]);
  const auto is_group = [](std::string_view group) { return group.size() == 3 && all_digits(group); };
  return std::all_of(groups.begin() + 1, groups.end(), is_group) ? parse_integer(join(groups, ""))
                                                                 : std::nullopt;
}

/// A whole number with a fraction of zeros, or with an exponent if no digit was rounded away.
std::optional<std::int64_t> parse_decimal(std::string_view text) {
  std::int64_t exponent = 0;
  if (const std::size_t e = text.find_first_of("eE"); e != std::string_view::npos) {
    exponent = parse_integer(text.substr(e + (text.substr(e + 1).starts_with('+') ? 2 : 1))).value_or(-1);
    text = text.substr(0, e);
  }
  const std::size_t mark = text.find_last_of(".,");
  if (mark == std::string_view::npos) return exponent == 0 ? parse_integer(text) : std::nullopt;
  const std::string_view whole = text.substr(0, mark);
  const std::string_view fraction = text.substr(mark + 1);
  if (exponent < 0 || exponent > std::ssize(fraction) ||
      fraction.find_first_not_of('0', exponent) != std::string_view::npos)
    return {};
  if (all_digits(whole)) return parse_integer(std::string(whole).append(fraction.substr(0, exponent)));
  return exponent == 0 && whole.find(text[mark]) == std::string_view::npos ? parse_grouped(whole)
                                                                           : std::nullopt;
}

}  // namespace

TextFile::TextFile(std::string file_name, std::string_view saved) : name(std::move(file_name)) {
  if (saved.starts_with("\x1F\x8B")) fail(0, "it is compressed; unpack it with gunzip");
  if (saved.starts_with("PK\x03\x04") || saved.starts_with("\xD0\xCF\x11\xE0"))
    fail(0, "it is a workbook or an archive; save it as CSV");
  if (saved.starts_with("SQLite format 3"))
    fail(0, "it is a database; `tuner merge` reads a book, and `tuner report --csv` makes a table of one");
  if (saved.starts_with("GGUF"))
    fail(0, "it is a GGUF model, which is not read; give the model's config.json");
  text.reserve(saved.size());
  while (!saved.empty()) {
    const auto* const odd = std::find_if(saved.begin(), saved.end(),
                                         [](char c) { return c == 0 || c == '\x1B' || (c & 0x80) != 0; });
    const std::string_view ascii(saved.begin(), odd);
    text += ascii;
    saved.remove_prefix(ascii.size());
    if (saved.empty()) break;
    if (saved[0] == 0)
      fail(std::ranges::count(text, '\n') + 1,
           "a zero byte: this is not a text file, or needs to be saved as UTF-8");
    const auto [length, plain] = decoration(saved);
    if (length == 0 || plain != 0) text += length == 0 ? saved[0] : plain;
    saved.remove_prefix(std::max<std::size_t>(length, 1));
  }
}

TextFile TextFile::read(const std::filesystem::path& path, std::size_t limit_mib) {
  return {path.string(), read_text(path, limit_mib << 20)};
}

void TextFile::fail(std::size_t line, const std::string& cause) const {
  throw Error(name + (line > 0 ? ":" + std::to_string(line) : "") + ": " + cause);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

bool starts_comment(std::string_view text) {
  if (!text.starts_with('#')) return false;
  const std::size_t end = std::min(text.find_first_of(" \t\r\n,;|\"xX"), text.size());
  const std::string_view cell = text.substr(1, end - 1), rest = trim(text.substr(end));
  const bool capitals = std::ranges::none_of(cell, [](char c) { return c >= 'a' && c <= 'z'; });
  const bool marked = cell.size() > 3 && (cell.ends_with('!') || cell.ends_with('?'));
  const bool prose =
      text.substr(end).starts_with(' ') && rest.size() > 1 &&
      std::ranges::all_of(rest.substr(0, 2), [](unsigned char c) { return std::isalpha(c) != 0; });
  return prose || !(capitals && (marked || cell == "NV" || (cell.size() == 3 && cell.starts_with("N/"))));
}

bool is_filler(std::string_view line) {
  const std::size_t first = line.find_first_not_of(" \t,;|:\"-=+");
  return first == std::string_view::npos || line.substr(first).starts_with("```") ||
         starts_comment(trim(line).substr(trim(line).starts_with('"') ? 1 : 0));
}

std::int64_t parse_size(std::string_view text) {
  text = trim(text);
  std::optional<std::int64_t> size = parse_integer(text);
  if (!size && !text.empty() && text.size() <= kLongestNumber) {
    const auto grouped = parse_grouped(text), decimal = parse_decimal(text);
    if (grouped && decimal) {
      throw Error(quote(text) + " may mean " + std::to_string(*decimal) + " or " + std::to_string(*grouped) +
                  "; write digits only");
    }
    size = grouped ? grouped : decimal;
  }
  if (!size || *size < 1) throw Error(quote(text) + " is not a positive 64-bit integer");
  return *size;
}

std::optional<double> parse_real(std::string_view text, char decimal_mark) {
  text = trim(text);
  if (text.size() > kLongestNumber) return {};
  const std::size_t mark = std::min(text.find(decimal_mark), text.size());
  const std::string_view whole = text.substr(0, mark);
  std::string plain(whole);
  if (whole.find_first_of(",.' ") != std::string_view::npos) {
    const std::optional<std::int64_t> grouped = parse_grouped(whole);
    if (!grouped) return {};
    plain = std::to_string(*grouped);
  }
  if (mark < text.size()) plain.append(".").append(text.substr(mark + 1));
  double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  if (error != std::errc{} || end != plain.data() + plain.size() || !std::isfinite(value)) return {};
  return value;
}

std::optional<double> parse_real(std::string_view text) {
  const std::optional<double> by_point = parse_real(text, '.'), by_comma = parse_real(text, ',');
  if (by_point && by_comma && by_point != by_comma) {
    throw Error(fmt::format("{} may mean {} or {}; drop a thousands mark, or add a zero to a fraction",
                            quote(text), std::min(*by_point, *by_comma), std::max(*by_point, *by_comma)));
  }
  return by_point ? by_point : by_comma;
}

bool has_thousands_marks(std::string_view text) {
  return text.size() <= kLongestNumber && !all_digits(text) && !text.empty() && parse_grouped(text);
}

}  // namespace tilebook
