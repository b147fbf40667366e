// The host's part of HIP that an export uses, on top of the device language that Tilebook gives a clang with
// no ROCm.
#pragma once

#include_next <hip/hip_runtime.h>

enum hipError_t { hipSuccess };
using hipStream_t = struct ihipStream_t*;

extern "C" const char* hipGetErrorString(hipError_t error);
extern "C" hipError_t hipLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** args, size_t lds,
                                      hipStream_t stream);
