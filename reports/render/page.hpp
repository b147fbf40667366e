// Reports as one HTML file that needs nothing else.
#pragma once

#include <string>
#include <vector>

#include "reports/analysis/diff.hpp"
#include "reports/analysis/results.hpp"

namespace tilebook::reports {

/// Whether this build holds the chart libraries. Without them a page has its tables and advice, and says what
/// is missing.
bool has_charts();

/// `book` is the path that the page shows, and that its commands use.
std::string html_report(const std::vector<Group>& groups, const std::string& book);

std::string html_diff(const Diff& diff, const std::string& old_book, const std::string& new_book);

}  // namespace tilebook::reports
