// As much of the CUDA and HIP runtimes as an export calls, with the instruction model for a GPU. It takes
// work on the default stream only. call_submission.py gives it the model's build of each kernel, and the
// buffers.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstring>
#include <map>
#include <tilebook/error.hpp>

#include "runner/launch/device.hpp"
#include "runner/model/model.hpp"
#include "variants/source/files.hpp"

namespace {

using namespace tilebook;

struct Gpu {
  std::unique_ptr<Device> device;
  std::vector<std::unique_ptr<Module>> modules;
  std::map<const void*, void*> kernels;  // by the host's stub
  std::vector<std::span<std::byte>> buffers;
  std::string error;
};

Gpu& gpu() {
  static Gpu& only = *new Gpu;
  return only;
}

template <class Action>
cudaError_t attempt(const void* stream, const Action& action) try {
  if (stream != nullptr) throw Error("this work is not on the default stream");
  action();
  return cudaSuccess;
} catch (const std::exception& error) {
  gpu().error = error.what();
  return cudaErrorLaunchFailure;
}

cudaError_t launch(const void* stub, dim3 grid, dim3 block, std::array<unsigned, 3> cluster, std::size_t smem,
                   void** args, const void* stream) {
  return attempt(stream, [&] {
    gpu().device->launch({.function = gpu().kernels.at(stub),
                          .grid = {grid.x, grid.y, grid.z},
                          .block = {block.x, block.y, block.z},
                          .cluster = cluster,
                          .smem = static_cast<unsigned>(smem),
                          .args = args},
                         nullptr);
  });
}

CUresult encode(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* base,
                const cuuint64_t* shape, const cuuint64_t* strides, const cuuint32_t* box,
                const cuuint32_t* /*steps*/, CUtensorMapInterleave /*interleave*/, CUtensorMapSwizzle swizzle,
                CUtensorMapL2promotion /*promotion*/, CUtensorMapFloatOOBfill /*fill*/) {
  const cudaError_t status = attempt(nullptr, [&] {
    TensorMapCall call{.base = base,
                       .dtype = std::array{DType::u8, DType::u16, DType::u32}.at(type),
                       .rank = rank,
                       .swizzle = swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ? 0 : 16U << swizzle};
    for (unsigned i = 0; i < rank; ++i) {
      call.shape.at(i) = shape[i];
      call.box.at(i) = box[i];
      if (i > 0) call.strides.at(i - 1) = strides[i - 1];
    }
    TensorMapBytes bytes{};
    gpu().device->encode(call, bytes);
    std::memcpy(map, &bytes, sizeof *map);
  });
  return status == cudaSuccess ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)
extern "C" {

void stand_in_load(const char* arch, const char* binary, const void* const* stubs, int count) {
  model::register_backend();
  if (!gpu().device) gpu().device = open_device(std::string("model:") + arch);
  Module& module = *gpu().modules.emplace_back(gpu().device->load(read_file(binary)));
  for (int i = 0; i < count; ++i) gpu().kernels[stubs[i]] = module.function("tb_entry_" + std::to_string(i));
}

// Kernels may touch only what has been added since the last `stand_in_forget_buffers`.
void stand_in_add_buffer(std::byte* start, std::size_t bytes) {
  gpu().buffers.emplace_back(start, bytes);
  gpu().device->begin_check(gpu().buffers, gpu().buffers.size());
}
void stand_in_forget_buffers() { gpu().buffers.clear(); }

// The binaries for the real chip are not run.
void* __hipRegisterFatBinary(void* wrapper) { return wrapper; }
void __hipRegisterFunction() {}
void __hipUnregisterFatBinary() {}
void* __cudaRegisterFatBinary(void* wrapper) { return wrapper; }
void __cudaRegisterFunction() {}
void __cudaRegisterVar() {}
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}

const char* hipGetErrorString(int /*error*/) { return gpu().error.c_str(); }
const char* cudaGetErrorString(cudaError_t /*error*/) { return gpu().error.c_str(); }

int hipLaunchKernel(const void* stub, dim3 grid, dim3 block, void** args, std::size_t lds, void* stream) {
  return launch(stub, grid, block, {1, 1, 1}, lds, args, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub, void** args) {
  std::array<unsigned, 3> cluster = {1, 1, 1};
  for (const cudaLaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id != cudaLaunchAttributeClusterDimension) return cudaErrorNotSupported;
    cluster = {attribute.val.clusterDim.x, attribute.val.clusterDim.y, attribute.val.clusterDim.z};
  }
  return launch(stub, config->gridDim, config->blockDim, cluster, config->dynamicSmemBytes, args,
                config->stream);
}

// A family for sm_100a needs CUDA 12.8, whose exports ask in this way.
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned /*version*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*found*/) {
  *function = std::strcmp(name, "cuTensorMapEncodeTiled") == 0 ? reinterpret_cast<void*>(&encode) : nullptr;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int /*device*/) {
  *value = static_cast<int>(gpu().device->info().target[Limit::smem]);
  return which == cudaDevAttrMaxSharedMemoryPerBlockOptin ? cudaSuccess : cudaErrorNotSupported;
}

// The model checks a block's shared memory by itself.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*stub*/) {
  *attributes = {};
  return cudaSuccess;
}
cudaError_t cudaFuncSetAttribute(const void* /*stub*/, cudaFuncAttribute /*which*/, int /*value*/) {
  return cudaSuccess;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)
