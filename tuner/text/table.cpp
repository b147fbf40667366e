#include "tuner/text/table.hpp"

#include <algorithm>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr std::size_t kHeaderWithin = 200;  // lines, comments aside
constexpr std::size_t kLongestHeader = 1 << 16;
constexpr std::size_t kLongestRow = 1 << 20;

std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

void drop_line(std::string_view& text) {
  text.remove_prefix(std::min(text.size(), first_line(text).size() + 1));
}

/// Takes one row off the front; a quoted cell may hold line ends. Nothing if a quote is never closed, or if
/// the row is too long.
std::optional<TextTable::Cells> take_row(std::string_view& text, char delimiter) {
  TextTable::Cells cells(1);
  bool quoted = false, fresh = true;  // fresh: nothing but spaces in this cell so far
  std::size_t at = 0;
  for (; at < text.size() && (quoted || text[at] != '\n'); ++at) {
    if (at >= kLongestRow) return {};
    const char c = text[at];
    if (quoted && text.substr(at, 2) == "\"\"") {
      cells.back() += text[at++];
    } else if (c == '"' && (quoted || fresh)) {
      quoted = !quoted;
      fresh = false;
    } else if (!quoted && c == '#' && at > 0 && text[at - 1] == ' ' && text.substr(at + 1).starts_with(' ')) {
      at += first_line(text.substr(at)).size() - 1;
    } else if (!quoted && c == delimiter) {
      if (delimiter != ' ' || !fresh) cells.emplace_back();
      fresh = true;
    } else {
      cells.back() += c;
      fresh = fresh && c == ' ';
    }
  }
  text.remove_prefix(std::min(text.size(), at + 1));
  if (quoted) return {};
  for (std::string& cell : cells) cell = std::string(trim(cell));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

bool is_total(const TextTable::Cells& cells) {
  const auto label = std::ranges::find_if_not(cells, &std::string::empty);
  const std::string word = label == cells.end() ? "" : lower_case(label->substr(0, label->find(':')));
  return word == "total" || word == "totals" || word == "subtotal" || word == "grand total";
}

/// `Time (ms)`, `time_ms` and `TimeMs` are one name. The option `-m` is not the name `m`.
std::string bare_name(std::string_view name) {
  std::string bare = lower_case(name);
  if (bare.starts_with('-')) return bare;
  std::erase_if(bare, [](char c) { return std::string_view(" _-()[]").find(c) != std::string_view::npos; });
  return bare;
}

/// Whether the line begins with `#` and a digit, as a row that is numbered `#1` does.
bool is_numbered(std::string_view line) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t\""), line.size()));
  return line.size() > 1 && line[0] == '#' && line[1] >= '0' && line[1] <= '9';
}

}  // namespace

bool TextTable::take_header(std::string_view line, bool commented,
                            const std::function<bool(const Cells&)>& is_header) {
  for (const char delimiter : {',', ';', '\t', '|', ' '}) {
    std::string_view rest = line, below = first_line(body_);
    header_ = take_row(rest, delimiter).value_or(Cells{});
    delimiter_ = delimiter;
    if (commented && !header_.empty() && header_[0].starts_with('#') && header_[0] != "#")
      header_[0] = std::string(trim(std::string_view(header_[0]).substr(1)));
    if (!is_header(header_)) continue;
    if (delimiter != ' ' && !commented) return true;
    // Prose splits at spaces too, and a comment may be anything, so these must stand over a row as wide.
    const std::size_t width = take_row(below, delimiter).value_or(Cells{}).size();
    if (header_[0] == "#" && width + 1 == header_.size()) header_.erase(header_.begin());
    if (width == header_.size()) return true;
  }
  return false;
}

std::optional<TextTable> TextTable::find(const TextFile& file,
                                         const std::function<bool(const Cells&)>& is_header) {
  // NumPy writes its header as a comment, and `#` also heads a column of row numbers.
  for (const bool commented : {false, true}) {
    TextTable table;
    table.file_ = &file;
    table.body_ = file.text;
    for (std::size_t tried = 0; tried < kHeaderWithin && !table.body_.empty();) {
      const std::string_view line = first_line(table.body_);
      drop_line(table.body_);
      ++table.header_line_;
      if (line.size() > kLongestHeader || (!commented && is_filler(line))) continue;
      ++tried;
      if (is_filler(line) == commented && table.take_header(line, commented, is_header)) return table;
    }
  }
  return {};
}

std::vector<std::size_t> TextTable::columns_named(const Cells& header, std::string_view name) {
  const std::string wanted = bare_name(name);
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < header.size(); ++i) {
    const std::string_view cell = header[i];
    if (bare_name(cell) == wanted || bare_name(cell.substr(0, cell.find_first_of("(["))) == wanted)
      columns.push_back(i);
  }
  return columns;
}

std::optional<std::size_t> TextTable::column(std::string_view name) const {
  const std::vector<std::size_t> columns = columns_named(header_, name);
  if (columns.empty()) return {};
  if (columns.size() > 1) {
    file_->fail(header_line_, "columns " + std::to_string(columns[0] + 1) + " and " +
                                  std::to_string(columns[1] + 1) + " may both be " + quote(name) +
                                  "; rename one");
  }
  return columns[0];
}

std::vector<std::string> TextTable::for_each_row(const std::function<void(const Row&)>& visit,
                                                 const RowRules& rules) const {
  std::size_t next_line = header_line_ + 1, totals = 0, total_line = 0, numbered_line = 0;
  std::string number;  // of the first row that has one
  bool has_unnumbered = false;
  for (std::string_view rest = body_; !rest.empty();) {
    const std::size_t line = next_line;
    std::string_view alone = first_line(rest);
    const bool numbered = !rules.starts_with_size && is_numbered(alone);
    if (is_filler(alone) && (!numbered || take_row(alone, delimiter_).value_or(Cells{}).size() < 2)) {
      drop_line(rest);
      ++next_line;
      continue;
    }
    const std::string_view before = rest;
    std::optional<Cells> cells = take_row(rest, delimiter_);
    next_line += std::count(before.begin(), before.end() - rest.size(), '\n');
    if (!cells && first_line(before).size() >= kLongestRow) file_->fail(line, "a row may be 1 MiB long");
    if (!cells) file_->fail(line, "a quote is never closed");
    if (*cells == header_) continue;
    if (is_total(*cells)) {
      if (totals++ == 0) total_line = line;
      continue;
    }
    const Row row{std::move(*cells)};
    try {
      if (rules.is_row && !rules.is_row(row)) continue;
      if (row.cells.size() > header_.size()) {
        throw Error(std::to_string(row.cells.size()) + " cells under a header of " +
                    std::to_string(header_.size()));
      }
      if (numbered && numbered_line == 0) std::tie(numbered_line, number) = std::pair(line, row[0]);
      has_unnumbered = has_unnumbered || !numbered;
      if (numbered_line == 0 || !has_unnumbered) visit(row);
    } catch (const Error& error) {
      file_->fail(line, error.what());
    }
    if (numbered_line != 0 && has_unnumbered) {
      file_->fail(numbered_line,
                  quote(number) +
                      " may number a row or start a comment, as other rows have no #; drop the #, "
                      "or put a space after it");
    }
  }
  if (totals == 0) return {};
  return {file_->name + ":" + std::to_string(total_line) + ": passed over a row of totals" +
          (totals > 1 ? ", and " + std::to_string(totals - 1) + " more" : "")};
}

}  // namespace tilebook
