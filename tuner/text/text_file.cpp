#include "tuner/text/text_file.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"
#include "variants/files.hpp"

namespace tilebook {
namespace {

constexpr std::string_view kDigits = "0123456789";

/// If `text` begins with something that should read as plain ASCII or as nothing: its length, and that
/// character.
std::pair<std::size_t, char> decoration(std::string_view text) {
  if (text.starts_with("\x1B[")) {
    const std::size_t end = text.find_first_not_of("0123456789;", 2);
    if (end != std::string_view::npos && text[end] == 'm') return {end + 1, 0};
  }
  if (static_cast<unsigned char>(text[0]) < 0x80) return {};
  for (const std::string_view space : {"\u00A0", "\u2009", "\u202F", "\u3000"}) {
    if (text.starts_with(space)) return {space.size(), ' '};
  }
  if (text.starts_with("\uFEFF") || text.starts_with("\u200B")) return {3, 0};
  if (text.size() < 3 || text[0] != '\xEF' || (text[1] != '\xBC' && text[1] != '\xBD')) return {};
  const int narrow = ((text[1] & 1) << 6 | (text[2] & 0x3F)) + ' ';  // of a full-width form
  if (narrow <= ' ' || narrow > '~' || narrow == '"' || narrow == '\\') return {};
  return {3, static_cast<char>(narrow)};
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
  text.reserve(saved.size());
  while (!saved.empty()) {
    if (saved[0] == 0) fail(std::ranges::count(text, '\n') + 1, "a zero byte: this is not a text file");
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
  if (!size && !text.empty()) {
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

std::optional<double> parse_real(std::string_view text) {
  std::string plain(trim(text));
  std::ranges::replace(plain, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  if (error != std::errc{} || end != plain.data() + plain.size() || !std::isfinite(value)) return {};
  return value;
}

}  // namespace tilebook
