// As much of the CUDA runtime as an export uses, on the mock driver. It serves one thread at a time, and
// needs nvcc's `--no-compress` and `-cudart none`.
#include <cuda_runtime_api.h>

#include <cstring>
#include <map>
#include <stdexcept>

#include "mock.hpp"

namespace {

struct Kernel {
  const void* image;
  std::string name;
  std::map<int, CUfunction> loaded;  // by GPU
};

std::map<const void*, Kernel> kernels;  // by the host's stub

cudaError_t status_of(CUresult result) { return static_cast<cudaError_t>(result); }

// A thread's first real call gives it GPU 0.
int bind_gpu() {
  if (tilebook::mock::current_gpu() < 0) cudaSetDevice(0);
  return tilebook::mock::current_gpu();
}

CUfunction function_of(const void* stub) {
  Kernel& kernel = kernels.at(stub);
  CUfunction& function = kernel.loaded[bind_gpu()];
  CUmodule module = nullptr;
  if (function == nullptr && (cuModuleLoadData(&module, kernel.image) != CUDA_SUCCESS ||
                              cuModuleGetFunction(&function, module, kernel.name.c_str()) != CUDA_SUCCESS)) {
    throw std::runtime_error("the device code lacks " + kernel.name);
  }
  return function;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): nvcc calls these names
extern "C" {

// Its handle is the address of the one ELF image in it.
void** __cudaRegisterFatBinary(void* wrapper) {
  const auto* const header = static_cast<const std::uint64_t* const*>(wrapper)[1];
  return static_cast<void**>(memmem(header, header[1], "\177ELF", 4));
}

void __cudaRegisterFunction(void** image, const char* stub, char*, const char* name) {
  kernels[stub] = {image, name};
}
void __cudaRegisterVar() {}
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}

const char* cudaGetErrorString(cudaError_t) { return "the mock refuses"; }

cudaError_t cudaGetDevice(int* gpu) {
  *gpu = std::max(tilebook::mock::current_gpu(), 0);
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  CUcontext context = nullptr;
  cuDevicePrimaryCtxRetain(&context, gpu);
  return status_of(cuCtxSetCurrent(context));
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int gpu) {
  return status_of(cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(which), gpu));
}

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult*) {
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long,
                                    cudaDriverEntryPointQueryResult*) {
#endif
  *function = std::strcmp(name, "cuTensorMapEncodeTiled") == 0
                  ? reinterpret_cast<void*>(&cuTensorMapEncodeTiled)
                  : nullptr;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  *attributes = {};
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute which, int value) {
  return status_of(cuFuncSetAttribute(function_of(stub), static_cast<CUfunction_attribute>(which), value));
}

cudaError_t cudaMemsetAsync(void* memory, int byte, size_t bytes, cudaStream_t stream) {
  bind_gpu();
  return status_of(cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(memory), byte, bytes, stream));
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub, void** args) {
  static_assert(sizeof(cudaLaunchAttribute) == sizeof(CUlaunchAttribute));
  const auto& [grid, block, smem, stream, attributes, count] = *config;
  const CUlaunchConfig same{grid.x,
                            grid.y,
                            grid.z,
                            block.x,
                            block.y,
                            block.z,
                            static_cast<unsigned>(smem),
                            stream,
                            reinterpret_cast<CUlaunchAttribute*>(attributes),
                            count};
  return status_of(cuLaunchKernelEx(&same, function_of(stub), args, nullptr));
}
}
// NOLINTEND(bugprone-reserved-identifier)
