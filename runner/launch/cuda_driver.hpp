// The CUDA driver, loaded on first use. Include it only where TILEBOOK_WITH_CUDA is defined.
#pragma once

#include <cuda.h>

namespace tilebook {

// clang-format off
#define TILEBOOK_CUDA_FUNCTIONS(X) \
  X(cuInit) X(cuGetErrorName) X(cuGetErrorString) X(cuDriverGetVersion) X(cuDeviceGetCount) X(cuDeviceGet) \
  X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuDeviceTotalMem) X(cuDeviceGetPCIBusId) X(cuDevicePrimaryCtxRetain) \
  X(cuDevicePrimaryCtxRelease) X(cuCtxGetCurrent) X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuCtxSetCurrent) \
  X(cuMemAlloc) X(cuMemFree) X(cuMemGetInfo) X(cuMemcpyAsync) X(cuMemsetD8Async) X(cuModuleLoadData) X(cuModuleUnload) \
  X(cuModuleGetFunction) X(cuFuncGetAttribute) X(cuFuncSetAttribute) X(cuLaunchKernel) X(cuLaunchKernelEx) \
  X(cuTensorMapEncodeTiled) X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamBeginCapture) \
  X(cuStreamEndCapture) X(cuGraphInstantiateWithFlags) X(cuGraphUpload) X(cuGraphLaunch) X(cuGraphDestroy) \
  X(cuGraphExecDestroy) X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord)
// clang-format on

struct CudaDriver {
  // cuda.h renames many functions to their newest version, and these members follow it.
#define TILEBOOK_MEMBER(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  TILEBOOK_CUDA_FUNCTIONS(TILEBOOK_MEMBER)
#undef TILEBOOK_MEMBER

  // The first version, which drivers from before CUDA 12.8 have too.
  CUresult (*event_elapsed_time)(float*, CUevent, CUevent) = nullptr;

  /// Throws an Error that starts with `action`.
  void check(CUresult result, const char* action) const;
};

/// Throws if there is no driver, or no GPU.
const CudaDriver& cuda_driver();

}  // namespace tilebook
