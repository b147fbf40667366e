// The experts' weights in the `fragments` layout, for CUDA.
#pragma once

#include "../../parts/sm80/weights.hpp"

namespace tilebook::experts {

// Those of the family's constant BLOCK, the columns for each scale.
#if TB_BLOCK == 32
using BlockWeights = cuda::Mxfp4Weights;
#else
using BlockWeights = cuda::Nvfp4Weights;
#endif

}  // namespace tilebook::experts
