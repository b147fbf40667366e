#pragma once

#include <string>
#include <vector>

#include "reports/analysis/scope.hpp"

namespace tilebook::reports {

/// Which rows of the keys in scope. An empty list lets everything through.
struct CsvRows {
  bool winners = false;
  bool latest = false;  // only each variant's newest result
  std::vector<std::string> families;
  std::vector<std::string> statuses;
};

/// The book's view `results` or `winners`, with a header. Its column `stale` also marks old sources.
std::string csv_report(Store& book, const Scope& scope, const CsvRows& rows);

/// Excel reads UTF-8 only after a byte-order mark, which some other readers take for a part of the first
/// column's name. So a file gets the mark only if it is not ASCII.
std::string for_spreadsheet(std::string csv);

}  // namespace tilebook::reports
