#pragma once

#include <string>

#include "variants/core/recipe.hpp"

namespace tilebook {

/// All that it takes to launch a variant or a packer, with no compiler.
struct ProgramImage {
  Recipe recipe;
  std::string binary;       // the kernels: a cubin, a code object or a shared object
  std::string host_binary;  // the host steps: a shared object
  std::string needs;        // CPU features that the shared objects use, parted by spaces
};

}  // namespace tilebook
