#include "tuner/shapes/shapes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "tuner/commands/shape_options.hpp"
#include "tuner/shapes/fp4_layers.hpp"
#include "tuner/shapes/safetensors.hpp"
#include "tuner/text/output.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

std::vector<std::int64_t> read_tokens(const Arguments& arguments) {
  std::vector<std::int64_t> tokens;
  for (const std::string& sizes : arguments.all("m")) {
    try {
      std::ranges::copy(expand_sizes(sizes), std::back_inserter(tokens));
      if (tokens.size() > kMaxShapes) throw Error(fmt::format("more than {} sizes", kMaxShapes));
    } catch (const Error& error) {
      throw Error(fmt::format("--m {}: {}", quote(sizes), error.what()));
    }
  }
  return tokens;
}

std::vector<Fp4Layer> fp4_layers_in(const std::string& path, const Arguments& arguments) {
  Fp4Layers found = read_fp4_layers(path, arguments.integer("tp", 1, 1));
  for (const std::string& note : found.notes) fmt::print(stderr, "tuner: {}\n", note);
  std::set<std::string> ops;
  std::erase_if(found.layers, [&](const Fp4Layer& layer) {
    ops.insert(layer.op);
    return layer.op != arguments.text("op", layer.op);
  });
  if (found.layers.empty())
    throw Error(
        fmt::format("the layers of {} need {}, and not {}", path, join(ops, " and "), arguments.text("op")));
  return found.layers;
}

}  // namespace

std::vector<OpShapes> shapes_in_checkpoint(const std::string& path, const Arguments& arguments) {
  std::vector<std::int64_t> tokens = read_tokens(arguments);
  if (tokens.empty()) tokens.assign(kServedTokens.begin(), kServedTokens.end());
  const std::vector<Fp4Layer> layers = fp4_layers_in(path, arguments);
  if (layers.size() * tokens.size() > kMaxShapes) throw Error(fmt::format("more than {} shapes", kMaxShapes));
  std::vector<OpShapes> all;
  for (const Fp4Layer& layer : layers) {
    if (all.empty() || all.back().name.op != layer.op || all.back().name.traits != layer.traits)
      all.push_back({{layer.op, layer.traits}});
    for (const std::int64_t m : tokens) {
      Shape& shape = all.back().shapes.emplace_back(layer.sizes);
      shape.insert(shape.begin(), m);
    }
  }
  return all;
}

std::vector<Shape> shapes_in_file(const std::string& path, const Arguments& arguments, const Op* op) {
  if (is_checkpoint(path)) {
    std::vector<Shape> shapes;
    for (const OpShapes& each : shapes_in_checkpoint(path, arguments))
      shapes.insert(shapes.end(), each.shapes.begin(), each.shapes.end());
    return shapes;
  }
  ShapeOptions options{.tokens = read_tokens(arguments)};
  if (op != nullptr) options.dims = op->dims;
  if (arguments.has("tp")) options.tp = arguments.integer("tp", 1, 1);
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

int print_fp4_layers(const Arguments& arguments) {
  for (const char* other : {"m", "json", "layers"}) {
    if (arguments.has(other)) throw Error(fmt::format("--{} does not go with --ops", other));
  }
  if (arguments.all("").size() > 1 || !is_checkpoint(arguments.text("")))
    throw Error("--ops takes one model's folder or .safetensors file");
  std::vector<std::vector<std::string>> rows = {{">count", "op", "shape", "first layer"}};
  for (const Fp4Layer& layer : fp4_layers_in(arguments.text(""), arguments)) {
    rows.push_back({std::to_string(layer.count), OpName{layer.op, layer.traits}.text(),
                    "Mx" + format_shape(layer.sizes), layer.name});
  }
  fmt::print("{}", format_table(rows));
  return kDone;
}

int run(const Arguments& arguments) {
  if (arguments.all("").empty()) throw Error("shapes needs a file to read");
  if (arguments.has("ops")) return print_fp4_layers(arguments);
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

const Registration kCommand(
    {"shapes", "print the shapes in a list, table, log or model, one a line", "FILE ... [OPTIONS]",
     "config.json --tp 8 --m 1,16,256",
     common_options({"m", "tp", "op", "kernels", "json"},
                    {{"layers", "", "print a model's layers, and how many it has of each"},
                     {"ops", "", "print the op and shape of each FP4 layer in a model's folder"}}),
     run, true});

}  // namespace
}  // namespace tilebook
