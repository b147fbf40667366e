// The ops and shapes that serve a checkpoint's FP4 layers, as tilebook.transformers makes them.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "variants/core/shape.hpp"

namespace tilebook {

/// The token counts that a server needs. No tile is lower than 8 tokens, so none lies between the first two.
inline constexpr std::array<std::int64_t, 11> kServedTokens{1,   8,   16,   32,   64,  128,
                                                            256, 512, 1024, 2048, 4096};

/// The layers that have one op and shape.
struct Fp4Layer {
  std::string op;
  std::string traits;
  Shape sizes;       // the op's dimensions after the tokens, padded as the layer pads them
  std::string name;  // of the first
  std::int64_t count = 0;
};

struct Fp4Layers {
  std::vector<Fp4Layer> layers;    // by op and traits
  std::vector<std::string> notes;  // what was assumed
};

/// Of a model's folder or one .safetensors file, on one of `tp` devices. Throws if there is none.
Fp4Layers read_fp4_layers(const std::filesystem::path& checkpoint, std::int64_t tp);

}  // namespace tilebook
