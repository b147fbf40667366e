// Keeps a book's text as text in each format that a report is written in.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tilebook::reports {

/// Valid UTF-8 with no control character but tab and line feed: others, and stray bytes, become U+FFFD, and
/// carriage returns line feeds. Past `limit` bytes it is cut, and ends in an ellipsis.
std::string clean_text(std::string_view text, std::size_t limit = std::string::npos);

/// One CSV cell. What a spreadsheet would run as a formula gets an apostrophe in front.
std::string csv_cell(std::string_view text);

/// A code span on one line, in which nothing links, mentions or renders.
std::string markdown_code(std::string_view text);

}  // namespace tilebook::reports
