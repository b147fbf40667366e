// The options that name many shapes.
#pragma once

#include "tuner/commands/command.hpp"
#include "tuner/shapes/model_layers.hpp"
#include "variants/core/traits.hpp"

namespace tilebook {

/// The shapes in a file, for `op` or else as MxNxK. Those that the op cannot take are listed on standard
/// error.
std::vector<Shape> shapes_in_file(const std::string& path, const Arguments& arguments, const Op* op);

/// The shapes of one op, with one set of traits.
struct OpShapes {
  OpName name;
  std::vector<Shape> shapes;
};

/// What serves the FP4 layers of a model's folder or .safetensors file, for `--m` and `--tp`. With `--op`, it
/// is only that op's.
std::vector<OpShapes> shapes_in_checkpoint(const std::string& path, const Arguments& arguments);

/// The layers of a model's folder or config.json, on one of `--tp` devices. Throws if they cannot be counted.
ModelLayers read_counted_layers(const std::string& path, const Arguments& arguments);

}  // namespace tilebook
