#include "reports/export/export.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "reports/render/destination.hpp"
#include "tuner/commands/book_device.hpp"
#include "tuner/commands/exchange.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

reports::ExportPlan plan(const Arguments& arguments, bool launchable) {
  if (arguments.has("shape") && arguments.has("max-variants"))
    throw Error("--shape keeps the variant of each shape, so --max-variants does not go with it");
  if (arguments.has("default-stream") && !launchable)
    throw Error("--default-stream goes with --format source or torch");
  std::vector<Shape> shapes;
  std::ranges::transform(arguments.all("shape"), std::back_inserter(shapes),
                         [](const std::string& text) { return parse_shape(text); });
  const Book book = Book::open(book_path(arguments));
  const std::vector<std::string> ops = book.ops();
  if (ops.empty()) throw NotInBook(book.path() + " has no winners");
  if (!arguments.has("op") && ops.size() > 1)
    throw Error(fmt::format("{} has {}; pick one with --op", book.path(), join(ops, ", ")));
  const std::string op = arguments.text("op", ops.front());
  const BookDevice device = book_device(arguments, book, op);
  TableOptions options = table_options(arguments, device);
  options.launchable = launchable;
  const Table table = book.table(op, device.name, options);
  reports::ExportPlan made = shapes.empty()
                                 ? reports::plan_export(table, arguments.integer("max-variants", 0, 1))
                                 : reports::plan_export(table, shapes);
  made.default_stream = arguments.has("default-stream");
  if (!device.note.empty()) fmt::print(stderr, "{}\n", device.note);
  return made;
}

std::string header(const Arguments& arguments, std::string& summary) {
  const reports::ExportPlan made = plan(arguments, false);
  summary = made.summary;
  return reports::export_header(made);
}

template <bool kTorch>
std::string source(const Arguments& arguments, std::string& summary) {
  const reports::ExportPlan made = plan(arguments, true);
  summary = made.summary;
  return kTorch ? reports::export_torch(made) : reports::export_source(made).text;
}

std::string t4(const Arguments& arguments, std::string& /*summary*/) {
  for (const char* other : {"max-variants", "reproducible", "same-arch", "default-stream"}) {
    if (arguments.has(other))
      throw Error(fmt::format("--format t4 holds every result, so --{} does not go with it", other));
  }
  return export_t4(arguments);
}

struct Format {
  std::string_view name;
  std::string (*write)(const Arguments&, std::string& summary);  // gives the file, and may say what is in it
};

constexpr Format kFormats[] = {
    {"header", header}, {"source", source<false>}, {"torch", source<true>}, {"t4", t4}};

std::string format_names() {
  std::vector<std::string_view> names;
  std::ranges::transform(kFormats, std::back_inserter(names), &Format::name);
  return join(names, ", ");
}

int run(const Arguments& arguments) {
  const std::string name = arguments.required("format");
  const auto* format = std::ranges::find(kFormats, name, &Format::name);
  if (format == std::end(kFormats))
    throw Error(fmt::format("--format is one of {}, not {}", format_names(), quote(name)));
  const std::string out = arguments.required("out");
  reports::check_destinations({out});
  std::string summary;
  reports::deliver(out, format->write(arguments, summary));
  if (!summary.empty()) fmt::print(out == "-" ? stderr : stdout, "{}: {}\n", out, summary);
  return kDone;
}

std::vector<Option> options() {
  std::vector<Option> all = {{"format", "FORMAT", "one of " + format_names()},
                             {"out", "FILE", "where to write; - is standard output"},
                             {"shape", "SHAPE...", "keep only the variants for these shapes; t4 takes one"},
                             {"default-stream", "", "take no stream, and launch on the default one"},
                             {"max-variants", "N", "keep the N variants that together lose the least"}};
  std::ranges::copy(common_options({"op", "db", "layout", "cache"}, lookup_options()),
                    std::back_inserter(all));
  std::erase_if(
      all, [](const Option& option) { return option.name == "exact"; });  // each choice says whether it is
  return all;
}

const Registration kCommand({"export",
                             "write the winners as code that needs no Tilebook, or the results as T4",
                             "--format FORMAT --out FILE [OPTIONS]",
                             "--format source --op mxfp4_gemm --max-variants 4 --out gemm.cu", options(),
                             run});

}  // namespace
}  // namespace tilebook
