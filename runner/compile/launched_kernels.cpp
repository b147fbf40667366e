#include "runner/compile/launched_kernels.hpp"

#include <algorithm>
#include <iterator>

namespace tilebook {
namespace {

template <class Kernel>
std::vector<Kernel> kernels_in(const std::string& binary, std::vector<Kernel> (*read)(const std::string&)) {
  std::vector<Kernel> kernels;
  for (const std::string_view module : modules_of(binary))
    std::ranges::copy(read(std::string(module)), std::back_inserter(kernels));
  return kernels;
}

}  // namespace

std::vector<KernelNotes> launched_amd_kernels(const ProgramImage& image, ShapeView shape) {
  std::vector<KernelNotes> launched;
  for (const KernelNotes& kernel : kernels_in(image.binary, read_kernel_notes)) {
    for (const Step& step : image.recipe.steps) {
      if (step.symbol == kernel.symbol && step.when.evaluate(shape) != 0)
        launched.emplace_back(kernel).lds_bytes += static_cast<int>(step.smem.evaluate(shape));
    }
  }
  return launched;
}

std::vector<CubinKernel> launched_nvidia_kernels(const ProgramImage& image, ShapeView shape) {
  std::vector<CubinKernel> kernels = kernels_in(image.binary, read_cubin_kernels);
  std::erase_if(kernels, [&](const CubinKernel& kernel) {
    return std::ranges::none_of(image.recipe.steps, [&](const Step& step) {
      return step.symbol == kernel.symbol && step.when.evaluate(shape) != 0;
    });
  });
  std::ranges::copy(read_cubin_kernels(image.host_binary), std::back_inserter(kernels));
  return kernels;
}

}  // namespace tilebook
