#include "reports/render/csv.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <tilebook/error.hpp>

#include "reports/analysis/old_sources.hpp"
#include "reports/render/escape.hpp"
#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

void check(Store& book, const CsvRows& rows) {
  for (const std::string& status : rows.statuses) {
    if (std::ranges::find(kStatusNames, status) == std::end(kStatusNames)) {
      throw Error(fmt::format("{} is no status; there are {}", quote(status), join(kStatusNames, ", ")));
    }
  }
  for (const std::string& family : rows.families) {
    if (!book.has_family(family)) {
      throw Error("no result has the family " + quote(family));
    }
  }
}

int column_named(const sql::Statement& row, std::string_view name) {
  int column = 0;
  while (row.name(column) != name) ++column;
  return column;
}

bool allows(const std::vector<std::string>& wanted, std::string_view value) {
  return wanted.empty() || std::ranges::find(wanted, value) != wanted.end();
}

// The cell in the column `raised`, if there is one, becomes 1.
void append_row(std::string& csv, const sql::Statement& row, int raised) {
  for (int column = 0; column < row.columns(); ++column) {
    if (column > 0) csv += ',';
    if (column == raised) {
      csv += '1';
    } else if (!row.is_number(column)) {
      csv += csv_cell(row.view(column));
    } else if (const double value = row.real(column); value == std::trunc(value)) {
      fmt::format_to(std::back_inserter(csv), "{}", row.integer(column));
    } else {
      fmt::format_to(std::back_inserter(csv), "{}", value);
    }
  }
  csv += '\n';
}

}  // namespace

std::string csv_report(Store& book, const Scope& scope, const CsvRows& rows) {
  check(book, rows);
  sql::Statement row = book.view(rows.winners  ? Store::View::winners
                                 : rows.latest ? Store::View::latest
                                               : Store::View::results);
  std::string csv;
  for (int column = 0; column < row.columns(); ++column) {
    csv += fmt::format("{}{}", row.name(column), column + 1 < row.columns() ? ',' : '\n');
  }
  const int family = column_named(row, "family");
  const int status = column_named(row, "status");
  const int stale = column_named(row, "stale");
  const int source_hash = column_named(row, "source_hash");
  const OldSources old_sources(book);
  for (const Key& key : select_keys(book, scope)) {
    for (row.with(key); row.next();) {
      if (allows(rows.families, row.view(family)) && allows(rows.statuses, row.view(status)))
        append_row(csv, row, old_sources.contains(key, row.view(family), row.view(source_hash)) ? stale : -1);
    }
  }
  return csv;
}

std::string for_spreadsheet(std::string csv) {
  if (std::ranges::any_of(csv, [](char c) { return (c & 0x80) != 0; })) csv.insert(0, "\uFEFF");
  return csv;
}

}  // namespace tilebook::reports
