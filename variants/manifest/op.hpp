#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "variants/core/recipe.hpp"
#include "variants/manifest/axis.hpp"
#include "variants/manifest/npy.hpp"
#include "variants/manifest/python_function.hpp"
#include "variants/manifest/scalar_values.hpp"

namespace tilebook {

struct Tolerance {
  double rtol = 0;
  double atol = 0;
};

/// For one output, in place of its op's.
struct OutputTolerance {
  std::string output;
  Tolerance tolerance;
  double mtol = 0;  // this times the answer's magnitude is added to `atol`
};

/// The same numbers as in <tilebook/support.hpp>.
enum class Fill { none, normal, uniform, bits, zeros, ones, iota };

/// Kernels that an op brings for every back end. The slots after the recipe's dimensions are the device's
/// limits.
struct Routine {
  std::filesystem::path source;  // empty if there are no steps
  Recipe recipe;
  std::vector<Trait> traits;
};

/// The op's fills, then a routine over its tensors whose last dimension is the seed, or else a Python
/// function.
struct InputSet {
  std::string name;
  Routine maker;
  PythonFunction python;
  bool typical = false;  // it is like users' data, so a final times it too
};

struct Layout {
  std::string name;
  bool baseline = false;
  std::vector<Buffer> buffers;  // what a family sees: the tensors that stay, then the layout's own
  Routine packer;               // from the tensors that it replaces, as inputs, to its own, as outputs
};

using Lets = std::map<std::string, Expr, std::less<>>;

/// What is computed: an op.toml, read for one value of each trait. Those are constants among its `lets`.
struct Op {
  std::string name;
  std::string description;
  std::filesystem::path manifest;
  std::vector<std::string> dims;
  std::size_t dynamic = 0;  // the dimension that changes from call to call; their number if none does
  std::vector<Trait> traits;
  Expr flops;
  std::optional<Expr> touched;  // the manifest's `bytes`
  Tolerance tolerance;
  std::vector<OutputTolerance> output_tolerances;
  std::vector<Expr> require;
  Lets lets;
  std::vector<Buffer> tensors;
  std::vector<Fill> fills;               // one for each tensor
  std::map<std::size_t, NpyFile> files;  // by tensor: its data, in place of a fill
  std::vector<std::string> absent;       // the tensors that these traits leave out
  std::string tensors_as_written;        // for any traits; empty if the op has none
  std::vector<Recipe::Scalar> scalars;
  std::vector<ScalarValues> scalar_values;  // one for each scalar
  PythonFunction reference;                 // in place of a reference family
  std::map<std::size_t, NpyFile> answers;   // by tensor: likewise, for inputs that never change
  bool equal_nan = false;                   // an answer may hold NaN, and a variant must then give NaN there
  std::vector<InputSet> inputs;
  std::map<std::string, Layout> layouts;
  std::map<std::string, std::vector<Shape>> suites;

  bool has_own_reference() const { return reference || !answers.empty(); }  // and so needs no family for it
  bool is_dynamic() const { return dynamic < dims.size(); }

  /// As a key holds them: the values that it was read for, and the first of each trait.
  std::string chosen_traits() const;
  std::string default_traits() const;

  /// An input set's name as a key holds it, which is empty for the first. Throws if there is no such set.
  std::string inputs_in_key(const std::string& set) const;

  /// The dimensions, tensors and scalars.
  Recipe interface() const { return {.dims = dims, .buffers = tensors, .scalars = scalars}; }

  /// Why the op cannot take this shape; empty if it can.
  std::string why_invalid(ShapeView shape) const;

  /// Throws the why_invalid, if there is one.
  void check(ShapeView shape) const;

  /// The bytes of its tensors, counted twice for one that is read and written.
  std::int64_t tensor_bytes(ShapeView shape) const;

  /// The bytes that one call must move: those, unless the manifest says otherwise.
  std::int64_t bytes(ShapeView shape) const;
};

}  // namespace tilebook
