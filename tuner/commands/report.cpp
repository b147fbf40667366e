#include "tuner/commands/report.hpp"

#include <cstdio>

#include "reports/render/csv.hpp"
#include "reports/render/destination.hpp"
#include "reports/render/markdown.hpp"
#include "reports/render/page.hpp"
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
  if (read_destinations(arguments, {"html", "markdown", "csv"}).empty()) {
    throw Error("say what to write, with --html FILE, --markdown FILE or --csv FILE");
  }
  for (const std::string option : {"winners", "latest", "family", "status"}) {
    if (arguments.has(option) && !arguments.has("csv")) throw Error("--" + option + " goes with --csv");
  }
  const reports::Scope scope = read_scope(arguments);
  std::string csv;
  std::vector<reports::Group> groups;
  {
    // Sweeps cannot commit while this reads, and must not also wait for a slow pipe.
    Store book(book_path(arguments), Store::Mode::read);
    const auto snapshot = book.snapshot();
    if (arguments.has("csv")) csv = reports::csv_report(book, scope, read_csv_rows(arguments));
    if (arguments.has("html") || arguments.has("markdown")) groups = reports::read_groups(book, scope);
  }
  if (const std::string path = arguments.text("csv"); !path.empty()) {
    reports::deliver(path, path == "-" ? std::move(csv) : reports::for_spreadsheet(std::move(csv)));
  }
  if (arguments.has("markdown"))
    reports::deliver(arguments.text("markdown"), reports::markdown_report(groups));
  if (arguments.has("html"))
    deliver_page(arguments.text("html"), reports::html_report(groups, book_path(arguments)));
  return kDone;
}

const Registration kCommand(
    {"report", "show a book as a web page, as Markdown or as CSV",
     "[--html FILE] [--markdown FILE] [--csv FILE] [OPTIONS]", "--html report.html --csv results.csv",
     with_scope_options(common_options(
         {"db"}, {{"html", "FILE", "one page that works offline; a FILE of - is standard output"},
                  {"markdown", "FILE", "the winners and the advice, for a pull request"},
                  {"csv", "FILE", "every result, one a row"},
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

void deliver_page(const std::string& path, std::string_view html) {
  reports::deliver(path, html);
  if (reports::has_charts()) return;
  std::fputs(
      "tuner: the page has no charts, as this build lacks their libraries; run scripts/setup and build "
      "again\n",
      stderr);
}

}  // namespace tilebook
