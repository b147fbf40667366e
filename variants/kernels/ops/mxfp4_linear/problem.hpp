// mxfp4_linear, for the kernels on mma.sync and wgmma.
#pragma once

#include "../linear/problem.hpp"

using OpProblem = tilebook::cuda::LinearProblem<tilebook::cuda::Mxfp4Weights>;
