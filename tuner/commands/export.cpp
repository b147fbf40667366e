#include <fmt/core.h>

#include <algorithm>

#include "tuner/commands/exchange.hpp"
#include "variants/core/text.hpp"
#include "variants/files.hpp"

namespace tilebook {
namespace {

struct Format {
  std::string_view name;
  std::string (*make)(const Arguments&);  // the file's content
};

constexpr Format kFormats[] = {{"t4", export_t4}};

std::string format_names() {
  std::vector<std::string_view> names;
  for (const Format& format : kFormats) names.push_back(format.name);
  return join(names, "|");
}

int run(const Arguments& arguments) {
  const std::string name = arguments.required("format"), out = arguments.required("out");
  const auto* format = std::ranges::find(kFormats, name, &Format::name);
  if (format == std::end(kFormats))
    throw Error(fmt::format("--format is {}, not {}", format_names(), quote(name)));
  if (std::error_code missing; std::filesystem::equivalent(out, book_path(arguments), missing))
    throw Error("--out would replace the book " + out);
  write_file(out, format->make(arguments));
  return kDone;
}

const Registration kCommand({"export", "write a book's results in another format",
                             "--format " + format_names() + " --out FILE [OPTIONS]",
                             "--format t4 --out results.json",
                             common_options({"db", "op", "shape", "layout"},
                                            {{"format", "FORMAT", format_names()},
                                             {"out", "FILE", "the file to write"},
                                             {"device", "NAME", "only this device, as the book names it"},
                                             {"cache", "MODE", "only cold, warm or flush"}}),
                             run});

}  // namespace
}  // namespace tilebook
