// What the installed CUDA toolkit can compile.
#pragma once

#include <string>

#include "variants/space/selection.hpp"

namespace tilebook {

/// Throws if the compiler is too old for the architecture, and says which release to install. `version` is
/// what NVRTC or nvcc says of itself.
void require_toolkit_for(const std::string& arch, const std::string& version);

/// Why that compiler is too old for the family; empty if it is not.
std::string why_too_old(const Family& family, const std::string& version);

/// Gives a test for `Filter::buildable`. It names each family that it rejects on standard error, once.
Buildable toolkit_filter();

}  // namespace tilebook
