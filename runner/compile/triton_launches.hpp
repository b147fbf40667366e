#pragma once

#include <string>

#include "runner/compile/builder.hpp"

namespace tilebook {

/// Completes a program's recipe with what only compiling it has shown, or says that it does not fit the
/// target. `launches` is a JSON array with an object for each kernel step, as
/// python/tilebook/_triton/adapter.py describes.
void apply_launches(const std::string& launches, const Target& target, Built& built);

}  // namespace tilebook
