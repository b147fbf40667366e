#include "tuner/commands/report.hpp"

#include "db/lookup/book_file.hpp"
#include "reports/csv.hpp"
#include "reports/destination.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

reports::CsvRows read_csv_rows(const Arguments& arguments) {
  reports::CsvRows rows{arguments.has("winners"), arguments.has("latest"), read_filter(arguments).families};
  for (const std::string& names : arguments.all("status")) {
    for (const std::string_view name : split(names, ',')) rows.statuses.emplace_back(name);
  }
  return rows;
}

int run(const Arguments& arguments) {
  if (read_destinations(arguments, {"csv"}).empty()) throw Error("report needs --csv FILE");
  sql::Database book = open_book(book_path(arguments), false);
  const sql::Transaction snapshot(book, sql::Transaction::Kind::read);
  const std::string path = arguments.text("csv");
  std::string csv = reports::csv_report(book, read_scope(arguments), read_csv_rows(arguments));
  reports::deliver(path, path == "-" ? std::move(csv) : reports::for_spreadsheet(std::move(csv)));
  return kDone;
}

const Registration kCommand(
    {"report", "write a book's results as a table", "--csv FILE [OPTIONS]", "--csv results.csv",
     with_scope_options(common_options(
         {"db"}, {{"csv", "FILE", "every result, one a row; - is standard output"},
                  {"winners", "", "CSV: only the winners"},
                  {"latest", "", "CSV: only each variant's newest result"},
                  {"family", "FAMILY...", "CSV: only these families"},
                  {"status", "STATUS...", "CSV: only these statuses, such as ok or compile_error"}})),
     run});

}  // namespace

std::vector<Option> with_scope_options(std::vector<Option> options) {
  options.insert(options.end(),
                 {{"op", "OP", "only this op"},
                  {"shape", "SHAPE...", "only these shapes"},
                  {"device", "DEVICE", "only this back end (cpu, cuda), or devices with this in their name"},
                  {"layout", "LAYOUT", "only this layout of the weights"},
                  {"cache", "MODE", "only this cache mode"}});
  return options;
}

reports::Scope read_scope(const Arguments& arguments) {
  reports::Scope scope{
      arguments.text("op"), {}, arguments.text("device"), arguments.text("layout"), arguments.text("cache")};
  for (const std::string& shape : arguments.all("shape"))
    scope.shapes.push_back(format_shape(parse_shape(shape)));
  return scope;
}

std::vector<std::string> read_destinations(const Arguments& arguments,
                                           const std::vector<std::string>& options) {
  std::vector<std::string> paths;
  for (const std::string& option : options) {
    if (arguments.has(option)) paths.push_back(arguments.text(option));
  }
  reports::check_destinations(paths);
  return paths;
}

}  // namespace tilebook
