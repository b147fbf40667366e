// HIP's API on its NVIDIA platform, where each call is an inline wrapper of CUDA's. Older releases of those
// wrappers use what CUDA has since dropped, none of which Tilebook needs, and they lack the graph calls.
#pragma once
#pragma GCC system_header

#include <cuda.h>
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>
#include <hip/hip_version.h>

#if CUDA_VERSION >= 13000 && HIP_VERSION_MAJOR < 7
struct CudaPropertiesBefore13 : cudaDeviceProp {
  int clockRate = 0, memoryClockRate = 0, computeMode = 0, cooperativeMultiDeviceLaunch = 0,
      kernelExecTimeoutEnabled = 0;
};
#define cudaDeviceProp CudaPropertiesBefore13
#define cudaDevAttrCooperativeMultiDeviceLaunch cudaDevAttrCooperativeLaunch
#define cudaMemAdvise(...) cudaErrorNotSupported
#define cudaMemPrefetchAsync(...) cudaErrorNotSupported
#define cudaLaunchCooperativeKernelMultiDevice(...) cudaErrorNotSupported
#undef cuCtxCreate
#define cuCtxCreate(context, flags, device) cuCtxCreate_v4(context, nullptr, flags, device)
#endif
#define cudaBindTexture(...) cudaErrorNotSupported
#define cudaBindTexture2D(...) cudaErrorNotSupported
#define cudaGetTextureAlignmentOffset(...) cudaErrorNotSupported

#include <hip/hip_runtime_api.h>
#undef cudaDeviceProp

#if HIP_VERSION_MAJOR == 5 && HIP_VERSION_MINOR < 3
static inline hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  return hipCUDAErrorTohipError(cudaStreamBeginCapture(stream, mode));
}
static inline hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  return hipCUDAErrorTohipError(cudaStreamEndCapture(stream, graph));
}
static inline hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* made, hipGraph_t graph,
                                                      unsigned long long flags) {
  return hipCUDAErrorTohipError(cudaGraphInstantiateWithFlags(made, graph, flags));
}
static inline hipError_t hipGraphLaunch(hipGraphExec_t graph, hipStream_t stream) {
  return hipCUDAErrorTohipError(cudaGraphLaunch(graph, stream));
}
static inline hipError_t hipGraphDestroy(hipGraph_t graph) {
  return hipCUDAErrorTohipError(cudaGraphDestroy(graph));
}
static inline hipError_t hipGraphExecDestroy(hipGraphExec_t graph) {
  return hipCUDAErrorTohipError(cudaGraphExecDestroy(graph));
}
#endif
