// nvfp4_linear, for the kernels in common/cuda.
#pragma once

#include "../common/linear/cuda.hpp"

using Problem = tilebook::cuda::LinearProblem<tilebook::cuda::Nvfp4Weights>;
