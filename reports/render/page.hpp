// Reports as one HTML file that needs nothing else.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reports/analysis/diff.hpp"
#include "reports/analysis/model.hpp"
#include "reports/analysis/results.hpp"

namespace tilebook::reports {

/// Whether this build holds the chart libraries. Without them a page has its tables and advice, and says what
/// is missing.
bool has_charts();

/// `book` is the book's path. The page's commands are for the current folder.
std::string html_report(const std::vector<Group>& groups, const std::string& book,
                        const std::optional<Model>& model = {});

std::string html_diff(const Diff& diff, const std::string& old_book, const std::string& new_book);

}  // namespace tilebook::reports
