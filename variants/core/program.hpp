#pragma once

#include <string>

#include "variants/core/recipe.hpp"

namespace tilebook {

/// All that it takes to launch a variant or a packer, with no compiler.
struct ProgramImage {
  Recipe recipe;
  std::string binary;       // the kernels: a cubin, a code object, a shared object, or a bundle of those
  std::string host_binary;  // the host steps: a shared object
  std::string needs;        // CPU features that the shared objects use, parted by spaces
};

/// One binary made of a module for each kernel step. A single module stays as it is.
std::string bundle(const std::vector<std::string>& modules);

/// The reverse. The modules point into `binary`.
std::vector<std::string_view> modules_of(std::string_view binary);

}  // namespace tilebook
