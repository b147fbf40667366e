#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "variants/core/program.hpp"
#include "variants/manifest/op.hpp"

namespace tilebook {

/// An op, compiled: all that makes inputs and tells right from wrong. Books keep these for rechecks.
struct Fixture {
  struct Inputs {
    std::string name;
    ProgramImage maker;
    PythonFunction python;
    bool typical = false;
  };

  Recipe tensors;  // the op's dimensions, requirements, tensors and scalars
  std::vector<Fill> fills;
  std::vector<Inputs> inputs;
  ProgramImage reference;
  bool reference_on_cpu = false;
  ProgramImage support;
  int support_version = 0;         // SupportKernel::kVersion when that kernel was built
  std::vector<std::string> files;  // for each tensor, the .npy file with its data, if it has one
  std::string traits;
  std::vector<std::string> absent;
  std::vector<ScalarValues> scalar_values;
  std::vector<OutputTolerance> output_tolerances;
  PythonFunction python_reference;   // in place of `reference`
  std::int64_t touched = 0;          // the bytes of one call, if the op states them
  std::vector<std::string> answers;  // as `files`, for the results; in place of a reference, if there are any
  bool equal_nan = false;

  /// The form that a book stores: MessagePack with named fields. `parse` also reads format 1's.
  std::string format() const;
  static Fixture parse(std::string_view bytes);
};

}  // namespace tilebook
