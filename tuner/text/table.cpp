#include "tuner/text/table.hpp"

#include <algorithm>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr std::size_t kHeaderWithin = 200;  // lines, comments aside
constexpr std::size_t kLongestHeader = 1 << 16;

std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

void drop_line(std::string_view& text) {
  text.remove_prefix(std::min(text.size(), first_line(text).size() + 1));
}

/// Takes one row off the front; a quoted cell may hold line ends. Nothing if a quote is never closed.
std::optional<TextTable::Cells> take_row(std::string_view& text, char delimiter) {
  TextTable::Cells cells(1);
  bool quoted = false, fresh = true;  // fresh: nothing but spaces in this cell so far
  std::size_t at = 0;
  for (; at < text.size() && (quoted || text[at] != '\n'); ++at) {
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

}  // namespace

std::optional<TextTable> TextTable::find(const TextFile& file,
                                         const std::function<bool(const Cells&)>& is_header) {
  TextTable table;
  table.file_ = &file;
  table.body_ = file.text;
  for (std::size_t tried = 0; tried < kHeaderWithin && !table.body_.empty();) {
    const std::string_view line = first_line(table.body_);
    drop_line(table.body_);
    ++table.header_line_;
    if (is_filler(line) || line.size() > kLongestHeader) continue;
    ++tried;
    for (const char delimiter : {',', ';', '\t', '|', ' '}) {
      std::string_view rest = line;
      table.header_ = take_row(rest, delimiter).value_or(Cells{});
      table.delimiter_ = delimiter;
      // Prose splits at spaces too, so such a header must stand over a row of its own width.
      std::string_view below = first_line(table.body_);
      if (delimiter == ' ' && take_row(below, ' ').value_or(Cells{}).size() != table.header_.size()) continue;
      if (is_header(table.header_)) return table;
    }
  }
  return {};
}

std::vector<std::size_t> TextTable::columns_named(const Cells& header, std::string_view name) {
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < header.size(); ++i) {
    const std::string_view cell = header[i];
    if (lower_case(trim(cell.substr(0, cell.find_first_of("([")))) == lower_case(name)) columns.push_back(i);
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

std::vector<std::string> TextTable::for_each_row(const std::function<void(const Cells&)>& visit) const {
  std::vector<std::string> notes;
  std::size_t next_line = header_line_ + 1;
  for (std::string_view rest = body_; !rest.empty();) {
    const std::size_t line = next_line;
    if (is_filler(first_line(rest))) {
      drop_line(rest);
      ++next_line;
      continue;
    }
    const std::string_view before = rest;
    std::optional<Cells> cells = take_row(rest, delimiter_);
    next_line += std::count(before.begin(), before.end() - rest.size(), '\n');
    if (!cells) file_->fail(line, "a quote is never closed");
    if (*cells == header_) continue;
    if (is_total(*cells)) {
      notes.push_back(file_->name + ":" + std::to_string(line) + ": passed over a row of totals");
      continue;
    }
    if (cells->size() > header_.size()) {
      file_->fail(
          line, std::to_string(cells->size()) + " cells under a header of " + std::to_string(header_.size()));
    }
    cells->resize(header_.size());
    try {
      visit(*cells);
    } catch (const Error& error) {
      file_->fail(line, error.what());
    }
  }
  return notes;
}

}  // namespace tilebook
