#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tilebook {

/// A user's file, as UTF-8 with `\n` for line ends.
struct TextFile {
  std::string name;
  std::string text;

  /// Undoes what editors and terminals add: odd spaces, full-width forms and colour codes.
  TextFile(std::string file_name, std::string_view saved);

  static TextFile read(const std::filesystem::path& path, std::size_t limit_mib);

  /// Throws an Error that names the file, and the line unless it is 0.
  [[noreturn]] void fail(std::size_t line, const std::string& cause) const;
};

std::string lower_case(std::string_view text);

/// Whether it starts with a `#` that is no spreadsheet's error, such as #N/A or #REF!, in any language.
bool starts_comment(std::string_view text);

/// A line that carries nothing: empty, a `#` comment, a rule or a Markdown fence.
bool is_filler(std::string_view line);

/// A positive integer as people and spreadsheets write it: `4096`, `4096.0`, `4,096`, `4.096e+03`. Throws on
/// anything else, and on `1.000`, which has two readings.
std::int64_t parse_size(std::string_view text);

/// A finite number, perhaps with thousands marks, whose decimal mark is `.` or `,` as given; or nothing.
std::optional<double> parse_real(std::string_view text, char decimal_mark);

/// The same with either decimal mark. Throws on `1,250` and `1.250`, which have two readings.
std::optional<double> parse_real(std::string_view text);

/// Whether it can be read as a whole number in groups of three digits, such as `1,152,512`.
bool has_thousands_marks(std::string_view text);

}  // namespace tilebook
