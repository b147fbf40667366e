#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tuner/text/text_file.hpp"

namespace tilebook {

/// The matrices of one size that serve one purpose.
struct ModelLayer {
  std::string name;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t count = 0;  // in the whole model, where the routed experts of one block count as one
  bool routed = false;
};

struct ModelLayers {
  std::vector<std::pair<std::int64_t, std::int64_t>> sizes;  // the N and K of each, without repeats
  std::string unlisted;                                      // the kind of layer that is left out, if any

  std::vector<ModelLayer> layers;      // the output head is the last
  bool has_depth = false;              // without the number of blocks, the layers' counts mean nothing
  std::int64_t experts = 0;            // routed ones, in a block
  std::int64_t experts_per_token = 0;  // 0 if the config does not say
};

/// The linear layers of a config.json on one of `tp` devices.
ModelLayers read_model_layers(const TextFile& file, std::int64_t tp);

}  // namespace tilebook
