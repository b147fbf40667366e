// A libamdhip64.so whose GPUs are the instruction model, with HIP's documented errors. Its clock counts the
// work that streams are given, and says nothing of any chip. STAND_IN_ARCH, STAND_IN_GPUS and
// STAND_IN_VERSION set it up.
#define __HIP_DISABLE_CPP_FUNCTIONS__  // NOLINT(bugprone-reserved-identifier)
#include <elf.h>
#include <hip/hip_runtime_api.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>
#include <utility>

#include "runner/model/kernel_module.hpp"

using Work = std::function<void()>;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
struct ihipStream_t {
  std::optional<std::vector<Work>> captured;
};
struct ihipGraph {
  std::vector<Work> work;
};
struct hipGraphExec : ihipGraph {};
struct ihipEvent_t {
  double at_ms = -1;
};
struct ihipModuleSymbol_t {
  int gpu;
  void* kernel;
  const unsigned char* argument_sizes;  // up to a zero
};
struct ihipModule_t {
  int gpu;
  std::unique_ptr<tilebook::Module> module;
  std::deque<ihipModuleSymbol_t> functions;
};

namespace {

constexpr std::size_t kMemory = 1ULL << 31;
constexpr std::size_t kLds = 1 << 16;

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

int gpus() { return std::stoi(setting("STAND_IN_GPUS", "2")); }
int version() { return std::stoi(setting("STAND_IN_VERSION", "70051831")); }
std::string arch() { return setting("STAND_IN_ARCH", "gfx90a"); }

thread_local int current = 0;
thread_local hipError_t last_error = hipSuccess;
hipError_t fault = hipSuccess;  // it lasts as long as the process
double clock_ms = 0;
std::map<void*, std::size_t> allocations;
ihipStream_t default_stream;

tilebook::Device& model() {
  static tilebook::Device* const device = tilebook::open_device("model:" + arch()).release();
  return *device;
}

hipError_t fail(hipError_t error) { return last_error = error; }

std::size_t free_memory() {
  std::size_t left = kMemory;
  for (const auto& [start, bytes] : allocations) left -= bytes;
  return left;
}

// A fault shows at the next wait, and not in the call that queued the work.
void perform(const Work& work) try {
  clock_ms += 0.25;
  if (fault == hipSuccess) work();
} catch (const std::exception&) {
  fault = hipErrorIllegalAddress;
}

hipError_t queue(hipStream_t stream, const Work& work) {
  std::optional<std::vector<Work>>& captured = (stream != nullptr ? stream : &default_stream)->captured;
  captured ? captured->push_back(work) : perform(work);
  return hipSuccess;
}

template <class T>
hipError_t destroy(T* object) {
  if (object == nullptr) return fail(hipErrorInvalidValue);
  delete object;
  return hipSuccess;
}

template <class T, class Value>
hipError_t give(T* place, const Value& value) {
  if (place == nullptr) return fail(hipErrorInvalidValue);
  *place = value;
  return hipSuccess;
}

}  // namespace

const char* hipGetErrorName(hipError_t error) {
#define NAME(error) \
  {                 \
    error, #error   \
  }
  static const std::map<hipError_t, const char*> kNames = {NAME(hipSuccess),
                                                           NAME(hipErrorInvalidValue),
                                                           NAME(hipErrorOutOfMemory),
                                                           NAME(hipErrorNoDevice),
                                                           NAME(hipErrorInvalidDevice),
                                                           NAME(hipErrorInvalidImage),
                                                           NAME(hipErrorInvalidHandle),
                                                           NAME(hipErrorNotFound),
                                                           NAME(hipErrorIllegalAddress),
                                                           NAME(hipErrorIllegalState),
                                                           NAME(hipErrorStreamCaptureUnsupported)};
  return kNames.at(error);
}

const char* hipGetErrorString(hipError_t error) { return hipGetErrorName(error); }
hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
hipError_t hipRuntimeGetVersion(int* number) { return give(number, version()); }

hipError_t hipGetDeviceCount(int* count) {
  *count = gpus();
  return *count > 0 ? hipSuccess : fail(hipErrorNoDevice);
}

hipError_t hipGetDevice(int* gpu) { return give(gpu, current); }
hipError_t hipSetDevice(int gpu) {
  return gpu >= 0 && gpu < gpus() ? give(&current, gpu) : fail(hipErrorInvalidDevice);
}

// So small a chip and cache keep the model's work small.
hipError_t hipGetDeviceProperties(hipDeviceProp_t* card, int gpu) {
  if (gpu < 0 || gpu >= gpus()) return fail(hipErrorInvalidDevice);
  *card = {};
  std::snprintf(card->name, sizeof card->name, "Stand-in");
  std::snprintf(card->gcnArchName, sizeof card->gcnArchName, "%s:sramecc+:xnack-", arch().c_str());
  card->multiProcessorCount = 2;
  card->sharedMemPerBlock = card->maxSharedMemoryPerMultiProcessor = kLds;
  card->maxThreadsPerBlock = 1024;
  card->warpSize = 64;
  card->l2CacheSize = 4096;
  card->totalGlobalMem = kMemory;
  return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char* text, int size, int gpu) {
  std::snprintf(text, size, "ffff:%02x:00.0", gpu);
  return hipSuccess;
}

hipError_t hipMalloc(void** memory, std::size_t bytes) {
  if (bytes > free_memory()) return fail(hipErrorOutOfMemory);
  *memory = model().allocate(bytes);
  allocations[*memory] = bytes;
  return hipSuccess;
}

hipError_t hipFree(void* memory) {
  if (memory == nullptr) return hipSuccess;
  if (allocations.erase(memory) == 0) return fail(hipErrorInvalidValue);
  model().release(memory);
  return hipSuccess;
}

hipError_t hipMemGetInfo(std::size_t* free, std::size_t* total) {
  *total = kMemory;
  return give(free, free_memory());
}

hipError_t hipMemcpyAsync(void* target, const void* source, std::size_t bytes, hipMemcpyKind /*kind*/,
                          hipStream_t stream) {
  return queue(stream, [=] { model().copy(target, source, bytes, nullptr); });
}

hipError_t hipMemsetAsync(void* target, int byte, std::size_t bytes, hipStream_t stream) {
  if (bytes >= kMemory / 2) return hipSuccess;  // it only flushes a cache, and would take long
  // In a graph, ROCm 7.0 writes whatever later kernels have left where it kept the value.
  if (stream != nullptr && stream->captured && version() / 100'000 == 700) byte = 0x7F;
  return queue(stream, [=] { model().fill(target, byte, bytes, nullptr); });
}

// As in the real one, an image's size comes from its header.
hipError_t hipModuleLoadData(hipModule_t* module, const void* image) try {
  if (std::memcmp(image, ELFMAG, SELFMAG) != 0) return fail(hipErrorInvalidImage);
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  const std::size_t bytes = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
  return give(module, new ihipModule_t{current, model().load({static_cast<const char*>(image), bytes})});
} catch (const std::exception&) {
  return fail(hipErrorInvalidImage);
}

hipError_t hipModuleUnload(hipModule_t module) { return destroy(module); }

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) try {
  const auto* sizes =
      static_cast<tilebook::model::Kernel*>(module->module->function(name + std::string("_sizes")));
  module->functions.push_back(
      {module->gpu, module->module->function(name), reinterpret_cast<const unsigned char*>(sizes->entry)});
  return give(function, &module->functions.back());
} catch (const std::exception&) {
  return fail(hipErrorNotFound);
}

// The model has no registers.
hipError_t hipFuncGetAttribute(int* /*value*/, hipFunction_attribute /*attribute*/,
                               hipFunction_t /*function*/) {
  return fail(hipErrorInvalidValue);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned lds,
                                 hipStream_t stream, void** args, void** extra) {
  if (function == nullptr) return fail(hipErrorInvalidHandle);
  if (function->gpu != current) return fail(hipErrorInvalidDevice);
  const unsigned threads = block_x * block_y * block_z;
  if (threads == 0 || threads > 1024 || lds > kLds || (args != nullptr && extra != nullptr))
    return fail(hipErrorInvalidValue);
  std::vector<std::uint64_t> values;
  for (const unsigned char* size = function->argument_sizes; *size != 0; ++size)
    std::memcpy(&values.emplace_back(), *args++, *size);
  return queue(stream, [=]() mutable {
    std::vector<void*> addresses(values.size());
    std::ranges::transform(values, addresses.begin(), [](std::uint64_t& value) { return &value; });
    model().launch({.function = function->kernel,
                    .grid = {grid_x, grid_y, grid_z},
                    .block = {block_x, block_y, block_z},
                    .cluster = {1, 1, 1},
                    .smem = lds,
                    .args = addresses.data()},
                   nullptr);
  });
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned /*flags*/) {
  return give(stream, new ihipStream_t);
}
hipError_t hipStreamDestroy(hipStream_t stream) { return destroy(stream); }

hipError_t hipStreamSynchronize(hipStream_t stream) {
  if (stream != nullptr && stream->captured) return fail(hipErrorStreamCaptureUnsupported);
  return fault == hipSuccess ? hipSuccess : fail(fault);
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode /*mode*/) {
  if (stream == nullptr) return fail(hipErrorStreamCaptureUnsupported);
  return stream->captured ? fail(hipErrorIllegalState) : give(&stream->captured, std::vector<Work>());
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  const std::optional<std::vector<Work>> captured = std::exchange(stream->captured, std::nullopt);
  return captured ? give(graph, new ihipGraph{*captured}) : fail(hipErrorIllegalState);
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* made, hipGraph_t graph,
                                        unsigned long long /*flags*/) {
  return graph != nullptr ? give(made, new hipGraphExec{*graph}) : fail(hipErrorInvalidValue);
}

hipError_t hipGraphLaunch(hipGraphExec_t graph, hipStream_t stream) {
  if (graph == nullptr) return fail(hipErrorInvalidValue);
  for (const Work& work : graph->work) static_cast<void>(queue(stream, work));
  return hipSuccess;
}

hipError_t hipGraphDestroy(hipGraph_t graph) { return destroy(graph); }
hipError_t hipGraphExecDestroy(hipGraphExec_t graph) { return destroy(graph); }
hipError_t hipEventCreate(hipEvent_t* event) { return give(event, new ihipEvent_t); }
hipError_t hipEventDestroy(hipEvent_t event) { return destroy(event); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t /*stream*/) { return give(&event->at_ms, clock_ms); }

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
  if (start->at_ms < 0 || stop->at_ms < 0) return fail(hipErrorInvalidHandle);
  return give(milliseconds, static_cast<float>(stop->at_ms - start->at_ms));
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
