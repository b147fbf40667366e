// The HIP runtime, loaded on first use. Include it only where TILEBOOK_WITH_HIP is defined.
#pragma once

#ifdef __HIP_PLATFORM_NVIDIA__
#include "runner/launch/hip_on_nvidia.hpp"
#else
#include <hip/hip_runtime_api.h>
#endif

namespace tilebook {

// ROCm 5, 6 and 7 give these the same arguments, so one build serves them all. hipDeviceGetAttribute is left
// alone, because its numbering has changed.
// clang-format off
#define TILEBOOK_HIP_FUNCTIONS(X) \
  X(hipGetErrorName) X(hipGetErrorString) X(hipGetLastError) X(hipRuntimeGetVersion) X(hipGetDeviceCount) \
  X(hipGetDeviceProperties) X(hipDeviceGetPCIBusId) X(hipGetDevice) X(hipSetDevice) X(hipFree) X(hipMemGetInfo) \
  X(hipMemcpyAsync) X(hipMemsetAsync) X(hipModuleLoadData) X(hipModuleUnload) X(hipModuleGetFunction) \
  X(hipFuncGetAttribute) X(hipModuleLaunchKernel) X(hipStreamCreateWithFlags) X(hipStreamDestroy) \
  X(hipStreamSynchronize) X(hipStreamBeginCapture) X(hipStreamEndCapture) X(hipGraphInstantiateWithFlags) \
  X(hipGraphLaunch) X(hipGraphDestroy) X(hipGraphExecDestroy) X(hipEventCreate) X(hipEventDestroy) X(hipEventRecord) \
  X(hipEventElapsedTime)
// clang-format on

struct HipRuntime {
  // From ROCm 6 on, the header renames hipGetDeviceProperties with its struct, and the member follows it.
#define TILEBOOK_MEMBER(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  TILEBOOK_HIP_FUNCTIONS(TILEBOOK_MEMBER)
#undef TILEBOOK_MEMBER
  hipError_t (*hipMalloc)(void** memory, size_t bytes) = nullptr;  // the header overloads it

  int major = 0;  // of ROCm, or of CUDA on the NVIDIA platform
  int minor = 0;

  /// Throws an Error that starts with `action`.
  void check(hipError_t result, const char* action) const;
};

/// Throws if there is no runtime, or no GPU.
const HipRuntime& hip_runtime();

}  // namespace tilebook
