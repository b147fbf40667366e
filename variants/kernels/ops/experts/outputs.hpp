// Where the two products' results go on a GPU, if they are kept in the order of the slots. Each `store` takes
// those of one pair of weight rows, with their scales and biases applied.
#pragma once

#include <tilebook/gpu.hpp>

#include "../../parts/element.hpp"
#include "activation.hpp"

namespace tilebook::experts {

struct HiddenOutput {
  u16* hidden;
  int width;
  float limit;

  TB_FN void store(i64 slot, int pair, float x, float y) const {
    if constexpr (kGated) {
      hidden[slot * width + pair] = float_to_element(gated(x, y, limit));
    } else {
      reinterpret_cast<u32*>(hidden + slot * width)[pair] =
          float_to_element(ungated(x)) | u32{float_to_element(ungated(y))} << 16;
    }
  }
};

struct PartsOutput {
  float* parts;
  int width;

  TB_FN void store(i64 slot, int pair, float x, float y) const {
    reinterpret_cast<float2*>(parts + slot * width)[pair] = make_float2(x, y);
  }
};

}  // namespace tilebook::experts
