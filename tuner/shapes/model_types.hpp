#pragma once

#include <string>
#include <vector>

#include "tuner/shapes/model_keys.hpp"

namespace tilebook {

struct ModelLayers {
  std::vector<std::pair<std::int64_t, std::int64_t>> sizes;  // the N and K of each, without repeats
  std::string unlisted;                                      // the kind of layer that is left out, if any
};

/// The values of `model_type` that are read. A test compares each with Transformers' own modules.
std::vector<std::string> model_types();

/// The linear layers on one of `tp` devices, fused as serving engines fuse them. Throws for another type.
ModelLayers linear_layers(const std::string& type, ModelKeys keys, std::int64_t tp);

}  // namespace tilebook
