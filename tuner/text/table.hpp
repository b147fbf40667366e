#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tuner/text/text_file.hpp"

namespace tilebook {

/// Delimited text with a header row. The delimiter is a comma, a semicolon, a tab, a bar or spaces.
class TextTable {
 public:
  using Cells = std::vector<std::string>;

  /// Cells past the end of a short row read as empty.
  struct Row {
    Cells cells;
    std::string_view operator[](std::size_t column) const {
      return column < cells.size() ? cells[column] : std::string_view();
    }
  };

  struct RowRules {
    bool starts_with_size = false;           // so that `#16,64,64` can only be a row that is commented out
    std::function<bool(const Row&)> is_row;  // for a table amid a program's other output
  };

  /// The table under the first row that `is_header` accepts, or else under such a comment. It refers to
  /// `file`.
  static std::optional<TextTable> find(const TextFile& file,
                                       const std::function<bool(const Cells&)>& is_header);

  /// The columns of `header` with this name, whatever their case, spacing or bracketed remark.
  static std::vector<std::size_t> columns_named(const Cells& header, std::string_view name);

  const Cells& header() const { return header_; }
  char delimiter() const { return delimiter_; }
  std::size_t header_line() const { return header_line_; }

  /// The one column with this name, if any. Two are an error.
  std::optional<std::size_t> column(std::string_view name) const;

  /// Gives each row, and adds the line to any Error that `visit` throws. Empty rows, comments and repeats of
  /// the header are left out. So are rows of totals, and the result says so.
  std::vector<std::string> for_each_row(const std::function<void(const Row&)>& visit,
                                        const RowRules& rules) const;

 private:
  bool take_header(std::string_view line, bool commented, const std::function<bool(const Cells&)>& is_header);

  const TextFile* file_ = nullptr;
  char delimiter_ = ',';
  Cells header_;
  std::size_t header_line_ = 0;
  std::string_view body_;
};

}  // namespace tilebook
