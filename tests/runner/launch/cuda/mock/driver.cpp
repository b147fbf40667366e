// The driver's functions. They take no lock, which would hide the caller's races from ThreadSanitizer.
#include <elf.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "mock.hpp"

struct CUctx_st {
  int gpu;
};
struct CUstream_st {
  CUcontext context;
  bool capturing = false;
};
struct CUfunc_st {
  CUcontext context;
  std::vector<unsigned> parameter_bytes;
  unsigned smem = 48 << 10;
};
struct CUmod_st {
  CUcontext context;
  std::string image;
  std::deque<CUfunc_st> functions;
};

namespace {

using tilebook::mock::Work;

constexpr int kSharedBytes = 227 << 10;
std::array<CUctx_st, 2> contexts = {{{0}, {1}}};
std::atomic<int> captures = 0;
thread_local std::vector<CUcontext>& stack = *new std::vector<CUcontext>;  // destructors use it at exit
thread_local std::optional<std::vector<Work>> noted;

CUcontext current() { return stack.empty() ? nullptr : stack.back(); }

template <class T, class Value>
CUresult give(T* out, Value value) {
  *out = value;
  return CUDA_SUCCESS;
}

CUresult in_context() { return current() != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }

// For what allocates, loads or waits.
CUresult outside_capture() { return captures > 0 ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : in_context(); }

CUresult check_stream(CUstream stream) {
  if (stream == nullptr) return captures > 0 ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : in_context();
  return stream->context == current() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult enqueue(Work work) {
  if (const CUresult fault = check_stream(work.stream)) return fault;
  if (noted) noted->push_back(std::move(work));
  return CUDA_SUCCESS;
}

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
T read(std::string_view bytes, std::size_t at) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value, at);
  return value;
}

std::optional<std::string_view> section_of(std::string_view image, const std::string& name) {
  const auto file = read<Elf64_Ehdr>(image, 0);
  const auto header = [&](int index) {
    return read<Elf64_Shdr>(image, file.e_shoff + (index * sizeof(Elf64_Shdr)));
  };
  for (int i = 0; i < file.e_shnum; ++i) {
    if (name == &image[header(file.e_shstrndx).sh_offset + header(i).sh_name])
      return image.substr(header(i).sh_offset, header(i).sh_size);
  }
  return std::nullopt;
}

// A kernel's attributes are each a format, a kind, and a value or the length of what follows.
std::vector<unsigned> parameter_bytes(std::string_view info) {
  constexpr char kWithLength = 4;
  constexpr char kParameter = 0x17;
  std::vector<unsigned> sizes;
  for (std::size_t at = 0; at < info.size();
       at += 4 + (info[at] == kWithLength ? read<std::uint16_t>(info, at + 2) : 0)) {
    if (info[at + 1] != kParameter) continue;
    const std::size_t place = read<std::uint16_t>(info, at + 8);
    sizes.resize(std::max(sizes.size(), place + 1));
    sizes[place] = read<std::uint32_t>(info, at + 12) >> 18;
  }
  return sizes;
}

bool is_launchable(const Work& work) {
  const auto product = [](const std::array<unsigned, 3>& dims) {
    return std::uint64_t{dims[0]} * dims[1] * dims[2];
  };
  for (int i = 0; i < 3; ++i) {
    if (work.cluster[i] == 0 || work.grid[i] % work.cluster[i] != 0) return false;
  }
  return product(work.grid) != 0 && std::max(work.grid[1], work.grid[2]) <= 65535 &&
         product(work.block) != 0 && product(work.block) <= 1024 && product(work.cluster) <= 8;
}

}  // namespace

std::vector<Work> tilebook::mock::take_work() {
  return std::exchange(noted, std::vector<Work>()).value_or(std::vector<Work>());
}

int tilebook::mock::current_gpu() { return current() != nullptr ? current()->gpu : -1; }

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuGetErrorName(CUresult, const char** name) { return give(name, nullptr); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "the mock refuses"); }
CUresult cuDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }
CUresult cuDeviceGetCount(int* count) { return give(count, 2); }
CUresult cuDeviceGet(CUdevice* device, int index) { return give(device, index); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, size_t{1} << 32); }
CUresult cuDeviceGetPCIBusId(char* id, int, CUdevice) { return give(id, '\0'); }

CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  std::strncpy(name, "Mock GPU", length);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  constexpr std::pair<CUdevice_attribute, int> kLimits[] = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, kSharedBytes},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, kSharedBytes + 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, 1},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 50 << 20}};
  for (const auto& [name, limit] : kLimits) {
    if (name == which) return give(value, limit);
  }
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return give(context, &contexts.at(device));
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, current()); }

CUresult cuCtxPushCurrent(CUcontext context) {
  stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *context = stack.back();
  stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (!stack.empty()) stack.pop_back();
  return context != nullptr ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* memory, size_t bytes) {
  if (const CUresult fault = outside_capture()) return fault;
  return give(memory, reinterpret_cast<CUdeviceptr>(std::aligned_alloc(256, (bytes + 255) / 256 * 256)));
}

CUresult cuMemFree(CUdeviceptr memory) {
  std::free(reinterpret_cast<void*>(memory));
  return outside_capture();
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *free = *total = size_t{1} << 32;
  return in_context();
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
  return enqueue({.stream = stream, .args = {bytes_of(target), bytes_of(source), bytes_of(bytes)}});
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char byte, size_t bytes, CUstream stream) {
  return enqueue({.stream = stream, .args = {bytes_of(target), bytes_of(byte), bytes_of(bytes)}});
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (const CUresult fault = outside_capture()) return fault;
  const auto* const bytes = static_cast<const char*>(image);
  const auto file = read<Elf64_Ehdr>({bytes, sizeof(Elf64_Ehdr)}, 0);
  if (file.e_machine != EM_CUDA) return CUDA_ERROR_INVALID_IMAGE;
  return give(module, new CUmod_st{current(), {bytes, file.e_shoff + (file.e_shnum * sizeof(Elf64_Shdr))}});
}

CUresult cuModuleUnload(CUmodule module) {
  delete module;
  return outside_capture();
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  if (module->context != current()) return CUDA_ERROR_INVALID_CONTEXT;
  const auto info = section_of(module->image, std::string(".nv.info.") + name);
  if (!info) return CUDA_ERROR_NOT_FOUND;
  return give(function, &module->functions.emplace_back(CUfunc_st{current(), parameter_bytes(*info)}));
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction) { return give(value, 0); }

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > kSharedBytes)
    return CUDA_ERROR_INVALID_VALUE;
  return give(&function->smem, value);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** args, void**) {
  Work work{.stream = config->hStream,
            .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
            .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
            .smem = config->sharedMemBytes};
  for (const auto& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      work.cluster = {attribute.value.clusterDim.x, attribute.value.clusterDim.y,
                      attribute.value.clusterDim.z};
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      work.overlap = attribute.value.programmaticStreamSerializationAllowed != 0;
    } else {
      return CUDA_ERROR_NOT_SUPPORTED;
    }
  }
  if (function->context != current()) return CUDA_ERROR_INVALID_HANDLE;
  if (!is_launchable(work) || work.smem > function->smem) return CUDA_ERROR_INVALID_VALUE;
  for (std::size_t i = 0; noted && i < function->parameter_bytes.size(); ++i)
    work.args.emplace_back(static_cast<const char*>(args[i]), function->parameter_bytes[i]);
  return enqueue(std::move(work));
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned smem, CUstream stream, void** args,
                        void** extra) {
  const CUlaunchConfig config{x, y, z, block_x, block_y, block_z, smem, stream};
  return cuLaunchKernelEx(&config, function, args, extra);
}

// The map is a digest of all that describes it.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* base,
                                const cuuint64_t* shape, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) {
  if (const CUresult fault = in_context()) return fault;
  constexpr std::array<unsigned, 10> kElementBytes = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  const auto address = reinterpret_cast<std::uintptr_t>(base);
  const unsigned row = box[0] * kElementBytes.at(type);
  bool sound = reinterpret_cast<std::uintptr_t>(map) % 64 == 0 && address != 0 && address % 16 == 0 &&
               rank - 1 < 5 && row % 16 == 0 &&
               (swizzle == CU_TENSOR_MAP_SWIZZLE_NONE || row <= 16U << swizzle);
  std::uint64_t digest = address;
  const auto add = [&](auto... values) { ((digest = (digest * 1000003) + values), ...); };
  add(type, rank, interleave, swizzle, promotion, fill);
  for (unsigned i = 0; sound && i < rank; ++i) {
    const std::uint64_t stride = i == 0 ? 0 : strides[i - 1];
    sound = (shape[i] - 1) >> 32 == 0 && stride % 16 == 0 && stride >> 40 == 0 && box[i] - 1 < 256 &&
            steps[i] - 1 < 8;
    add(shape[i], stride, box[i], steps[i]);
  }
  *map = {{digest}};
  return sound ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  if (const CUresult fault = in_context()) return fault;
  return give(stream, new CUstream_st{current()});
}

CUresult cuStreamDestroy(CUstream stream) {
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  return captures > 0 ? outside_capture() : check_stream(stream);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  if (std::exchange(stream->capturing, true)) return CUDA_ERROR_ILLEGAL_STATE;
  ++captures;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  if (!std::exchange(stream->capturing, false)) return CUDA_ERROR_ILLEGAL_STATE;
  --captures;
  return give(graph, nullptr);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec*, CUgraph, unsigned long long) { return in_context(); }
CUresult cuGraphUpload(CUgraphExec, CUstream stream) { return check_stream(stream); }
CUresult cuGraphLaunch(CUgraphExec, CUstream stream) { return check_stream(stream); }
CUresult cuGraphDestroy(CUgraph) { return CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec) { return CUDA_SUCCESS; }
CUresult cuEventCreate(CUevent*, unsigned) { return in_context(); }
CUresult cuEventDestroy(CUevent) { return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent, CUstream stream) { return check_stream(stream); }

#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent, CUevent) {
  return give(milliseconds, 1.0F);
}
