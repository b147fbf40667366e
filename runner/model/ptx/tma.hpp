#pragma once

#include "runner/launch/device.hpp"

namespace tilebook::model {

/// Refuses what cuTensorMapEncodeTiled refuses. The bytes are the model's own: a real map is opaque too.
void encode_tensor_map(const TensorMapCall& map, const Target& target, TensorMapBytes& out);

}  // namespace tilebook::model
