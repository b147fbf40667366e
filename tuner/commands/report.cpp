#include "tuner/commands/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "reports/render/csv.hpp"
#include "reports/render/destination.hpp"
#include "reports/render/markdown.hpp"
#include "reports/render/page.hpp"
#include "tuner/commands/shape_options.hpp"
#include "tuner/shapes/shapes.hpp"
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

std::int64_t read_tokens(const Arguments& arguments, const std::string& option, std::int64_t fallback) {
  constexpr std::int64_t kMostTokens = 1 << 24;
  const std::int64_t tokens = arguments.integer(option, fallback, 1);
  if (tokens > kMostTokens) throw Error(fmt::format("--{} is at most {}", option, kMostTokens));
  return tokens;
}

std::optional<reports::Model> read_model(const Arguments& arguments) {
  using Input = reports::Model::Layer::Input;
  if (!arguments.has("model")) {
    for (const std::string option : {"tp", "decode", "prefill"}) {
      if (arguments.has(option)) throw Error("--" + option + " goes with --model");
    }
    return {};
  }
  if (!arguments.has("html") && !arguments.has("markdown"))
    throw Error("--model goes with --html or --markdown");
  const std::string path = arguments.text("model");
  const ModelLayers read = read_counted_layers(path, arguments);
  if (read.experts > 0 && read.experts_per_token == 0)
    throw Error(path + ": to count its experts' calls, this model's config needs 'num_experts_per_tok'");
  // A model goes by the name of its folder.
  std::filesystem::path named = std::filesystem::absolute(path).lexically_normal();
  if (named.filename().empty() || named.filename() == "config.json") named = named.parent_path();
  reports::Model model{named.filename(), {}, read.experts, read.experts_per_token, read.unlisted};
  model.decode_tokens = read_tokens(arguments, "decode", 1);
  model.prefill_tokens = read_tokens(arguments, "prefill", 0);
  for (const ModelLayer& layer : read.layers)
    model.layers.push_back({layer.name, layer.n, layer.k, layer.count,
                            layer.routed ? Input::routed_tokens : Input::every_token});
  model.layers.back().input = Input::last_token;
  return model;
}

int run(const Arguments& arguments) {
  if (read_destinations(arguments, {"html", "markdown", "csv"}).empty()) {
    throw Error("say what to write, with --html FILE, --markdown FILE or --csv FILE");
  }
  for (const std::string option : {"winners", "latest", "family", "status"}) {
    if (arguments.has(option) && !arguments.has("csv")) throw Error("--" + option + " goes with --csv");
  }
  const reports::Scope scope = read_scope(arguments);
  const std::optional<reports::Model> model = read_model(arguments);
  std::string csv;
  std::vector<reports::Group> groups;
  {
    // Sweeps cannot commit while this reads, and must not also wait for a slow pipe.
    Store book(book_path(arguments), Store::Mode::read);
    const auto snapshot = book.snapshot();
    if (arguments.has("csv")) csv = reports::csv_report(book, scope, read_csv_rows(arguments));
    if (arguments.has("html") || arguments.has("markdown")) groups = reports::read_groups(book, scope);
  }
  if (model && std::ranges::none_of(
                   groups, [&](const reports::Group& group) { return count_layers(*model, group) > 0; })) {
    throw Error(
        fmt::format("no result is of a layer of {}; `tuner sweep --shapes` tunes them, with the same --tp",
                    arguments.text("model")));
  }
  if (const std::string path = arguments.text("csv"); !path.empty()) {
    reports::deliver(path, path == "-" ? std::move(csv) : reports::for_spreadsheet(std::move(csv)));
  }
  if (arguments.has("markdown"))
    reports::deliver(arguments.text("markdown"), reports::markdown_report(groups, model));
  if (arguments.has("html"))
    deliver_page(arguments.text("html"), reports::html_report(groups, book_path(arguments), model));
  return kDone;
}

const Registration kCommand(
    {"report", "show a book as a web page, as Markdown or as CSV",
     "[--html FILE] [--markdown FILE] [--csv FILE] [OPTIONS]", "--html report.html --csv results.csv",
     with_scope_options(common_options(
         {"db"}, {{"html", "FILE", "one page that works offline; a FILE of - is standard output"},
                  {"markdown", "FILE", "the winners and the advice, for a pull request"},
                  {"csv", "FILE", "every result, one a row"},
                  {"model", "PATH", "add the time of this model's layers; it is a folder or a config.json"},
                  {"tp", "N", "model: the tensor-parallel degree (default: 1)"},
                  {"decode", "N", "model: the tokens of a decode step (default: 1)"},
                  {"prefill", "N", "model: the tokens of a prefill (default: the most that are tuned)"},
                  {"winners", "", "CSV: only the winners"},
                  {"latest", "", "CSV: only each variant's newest result"},
                  {"family", "FAMILY...", "CSV: only these families"},
                  {"status", "STATUS...", "CSV: only these statuses, such as ok or compile_error"}})),
     run});

}  // namespace

std::vector<Option> with_scope_options(std::vector<Option> options) {
  options.insert(options.end(),
                 {{"op", "OP", "only this op"},
                  {"shape", "SHAPE...", "only these shapes, such as 16x2112x7168 or 1,2,4..64x7168x2048"},
                  {"trait", "NAME=VALUE...", "only results with these traits"},
                  {"inputs", "SET", "only results that were timed on this input set"},
                  {"device", "DEVICE", "only this back end (cpu, cuda), or devices with this in their name"},
                  {"layout", "LAYOUT", "only this layout of the weights"},
                  {"cache", "MODE", "only this cache mode"}});
  return options;
}

reports::Scope read_scope(const Arguments& arguments) {
  reports::Scope scope{
      arguments.text("op"), {}, arguments.text("device"), arguments.text("layout"), arguments.text("cache")};
  scope.inputs = arguments.text("inputs");
  for (const std::string& settings : arguments.all("trait")) {
    for (const std::string_view setting : split(settings, ',')) scope.traits.emplace_back(trim(setting));
  }
  for (const std::string& range : arguments.all("shape"))
    std::ranges::transform(expand_shapes(range), std::back_inserter(scope.shapes.emplace_back()),
                           format_shape);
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
