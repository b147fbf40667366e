#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "variants/core/recipe.hpp"
#include "variants/manifest/npy.hpp"

namespace tilebook {

struct Tolerance {
  double rtol = 0;
  double atol = 0;
};

/// The same numbers as in <tilebook/support.hpp>.
enum class Fill { none, normal, uniform, bits, zeros, ones, iota };

/// Kernels that an op brings for every back end. The slots after the recipe's dimensions are the device's
/// limits.
struct Routine {
  std::filesystem::path source;  // empty if there are no steps
  Recipe recipe;
};

/// The op's fills, then a routine over its tensors whose last dimension is the seed.
struct InputSet {
  std::string name;
  Routine maker;
};

struct Layout {
  std::string name;
  bool baseline = false;
  std::vector<Buffer> buffers;  // what a family sees: the tensors that stay, then the layout's own
  Routine packer;               // from the tensors that it replaces, as inputs, to its own, as outputs
};

using Lets = std::map<std::string, Expr, std::less<>>;

/// What is computed: an op.toml.
struct Op {
  std::string name;
  std::string description;
  std::filesystem::path manifest;
  std::vector<std::string> dims;
  std::size_t dynamic = 0;  // the dimension that changes from call to call
  Expr flops;
  Tolerance tolerance;
  std::vector<Expr> require;
  Lets lets;
  std::vector<Buffer> tensors;
  std::vector<Fill> fills;               // one for each tensor
  std::map<std::size_t, NpyFile> files;  // by tensor: its data, in place of a fill
  std::vector<InputSet> inputs;
  std::map<std::string, Layout> layouts;
  std::map<std::string, std::vector<Shape>> suites;

  /// Why the op cannot take this shape; empty if it can.
  std::string why_invalid(ShapeView shape) const;

  /// Throws the why_invalid, if there is one.
  void check(ShapeView shape) const;

  /// The bytes that one call must move: each tensor once.
  std::int64_t bytes(ShapeView shape) const;
};

}  // namespace tilebook
