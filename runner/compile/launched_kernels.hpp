// The kernels that a GPU program launches at a shape, with what each takes. No device is needed.
#pragma once

#include <vector>

#include "runner/compile/code_object.hpp"
#include "variants/core/program.hpp"

namespace tilebook {

/// One for each launch, with its dynamic LDS.
std::vector<KernelNotes> launched_amd_kernels(const ProgramImage& image, ShapeView shape);

/// Which of its kernels a host step launches is not known, so they all count.
std::vector<CubinKernel> launched_nvidia_kernels(const ProgramImage& image, ShapeView shape);

}  // namespace tilebook
