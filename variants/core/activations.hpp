#pragma once

#include "variants/core/recipe.hpp"

namespace tilebook {

/// The names of a packer's outputs that change from call to call, and so are never weights: those whose size
/// follows the dimension `dynamic`, and those that share a step with an input that is no weight, or with
/// another such output.
std::vector<std::string> packed_activations(const Recipe& packer, std::size_t dynamic);

}  // namespace tilebook
