#include "tuner/shapes/shapes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "tuner/commands/shape_options.hpp"
#include "tuner/text/output.hpp"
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

ModelLayers read_counted_layers(const std::string& path, const Arguments& arguments) {
  std::error_code error;
  const TextFile file = TextFile::read(std::filesystem::is_directory(path, error)
                                           ? (std::filesystem::path(path) / "config.json").string()
                                           : path,
                                       kMaxShapeFileMib);
  ModelLayers model = read_model_layers(file, arguments.integer("tp", 1, 1));
  if (!model.has_depth) file.fail(0, "to count its layers, this model's config needs 'num_hidden_layers'");
  return model;
}

namespace {

int print_layers(const Arguments& arguments) {
  for (const char* other : {"m", "op", "json"}) {
    if (arguments.has(other)) throw Error(fmt::format("--{} does not go with --layers", other));
  }
  if (arguments.all("").size() > 1) throw Error("--layers takes one model");
  std::vector<std::vector<std::string>> rows = {{">count", ">N", ">K", "layer"}};
  for (const ModelLayer& layer : read_counted_layers(arguments.text(""), arguments).layers)
    rows.push_back(
        {std::to_string(layer.count), std::to_string(layer.n), std::to_string(layer.k), layer.name});
  fmt::print("{}", format_table(rows));
  return kDone;
}

int run(const Arguments& arguments) {
  if (arguments.all("").empty()) throw Error("shapes needs a file to read");
  if (arguments.has("layers")) return print_layers(arguments);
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
                             common_options({"m", "tp", "op", "kernels", "json"},
                                            {{"layers", "",
                                              "print a model's layers, and how many it has of each"}}),
                             run, true});

}  // namespace
}  // namespace tilebook
