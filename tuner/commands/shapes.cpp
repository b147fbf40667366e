#include "tuner/shapes/shapes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "tuner/commands/shape_options.hpp"
#include "variants/core/text.hpp"

namespace tilebook {

std::vector<Shape> shapes_in_file(const std::string& path, const Arguments& arguments, const Op* op) {
  ShapeOptions options;
  if (op != nullptr) options.dims = op->dims;
  if (arguments.has("tp")) options.tp = arguments.integer("tp", 1, 1);
  for (const std::string& sizes : arguments.all("m")) {
    try {
      std::ranges::copy(expand_sizes(sizes), std::back_inserter(options.tokens));
      if (options.tokens.size() > kMaxShapes) throw Error(fmt::format("more than {} sizes", kMaxShapes));
    } catch (const Error& error) {
      throw Error(fmt::format("--m {}: {}", quote(sizes), error.what()));
    }
  }
  ShapeList list = read_shapes(TextFile::read(path, kMaxShapeFileMib), options);
  for (const std::string& note : list.notes) fmt::print(stderr, "tuner: {}\n", note);
  if (op == nullptr) return list.shapes;

  const std::size_t refused = std::erase_if(list.shapes, [&](const Shape& shape) {
    const std::string why_invalid = op->why_invalid(shape);
    if (!why_invalid.empty())
      fmt::print(stderr, "tuner: left out {}, which {} cannot take: {}\n", format_shape(shape), op->name,
                 why_invalid);
    return !why_invalid.empty();
  });
  if (list.shapes.empty())
    throw Error(fmt::format("{} takes none of the {} shapes in {}", op->name, refused, path));
  return list.shapes;
}

namespace {

int run(const Arguments& arguments) {
  if (arguments.all("").empty()) throw Error("shapes needs a file to read");
  const auto registry = arguments.has("op") ? load_registry(arguments) : nullptr;
  const Op* op = registry ? &registry->op(arguments.text("op")) : nullptr;
  std::set<Shape> seen;
  std::vector<std::string> shapes;
  for (const std::string& path : arguments.all("")) {
    for (const Shape& shape : shapes_in_file(path, arguments, op)) {
      if (seen.insert(shape).second) shapes.push_back(format_shape(shape));
    }
  }
  if (arguments.has("json")) {
    fmt::print("[\"{}\"]\n", join(shapes, "\", \""));
  } else {
    fmt::print("{}\n", join(shapes, "\n"));
  }
  return kDone;
}

const Registration kCommand({"shapes", "print the shapes in a list, table, log or model's config, one a line",
                             "FILE ... [OPTIONS]", "config.json --tp 8 --m 1,16,256",
                             common_options({"m", "tp", "op", "kernels", "json"}), run, true});

}  // namespace
}  // namespace tilebook
