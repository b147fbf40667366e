#pragma once

#include <string>
#include <vector>

#include "tuner/shapes/model_keys.hpp"
#include "tuner/shapes/model_layers.hpp"

namespace tilebook {

/// The values of `model_type` that are read. A test compares each with Transformers' own modules.
std::vector<std::string> model_types();

/// The linear layers on one of `tp` devices, fused as serving engines fuse them. Throws for another type.
ModelLayers linear_layers(const std::string& type, ModelKeys keys, std::int64_t tp);

}  // namespace tilebook
