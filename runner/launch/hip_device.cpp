#include <tilebook/error.hpp>

#include "runner/launch/backends.hpp"

#ifdef TILEBOOK_WITH_HIP
#include <algorithm>

#include "runner/launch/gpu_graph.hpp"
#include "runner/launch/hip_runtime.hpp"
#include "runner/launch/memory.hpp"
#include "runner/launch/nvml.hpp"
#include "runner/launch/rocm.hpp"

namespace tilebook {
namespace {

#ifdef __HIP_PLATFORM_NVIDIA__
constexpr bool kOnNvidia = true;
#else
constexpr bool kOnNvidia = false;
#endif

// A larger clear takes one more copy for each doubling.
constexpr std::size_t kZeroBytes = 8 << 20;

// For a call that frees something, or whose answer may be missing.
void ignore(hipError_t /*result*/) {}

// Makes a device current for a while, and leaves the caller's thread as it was.
class OnDevice {
 public:
  // It is set even if it is current: on the NVIDIA platform, that gives a new thread its context.
  OnDevice(const HipRuntime& hip, int index) : hip_(hip), index_(index), before_(index) {
    ignore(hip.hipGetDevice(&before_));
    ignore(hip.hipSetDevice(index));
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() {
    if (before_ != index_) ignore(hip_.hipSetDevice(before_));
  }

 private:
  const HipRuntime& hip_;
  int index_;
  int before_;
};

int device_count() {
  int count = 0;
  hip_runtime().check(hip_runtime().hipGetDeviceCount(&count), "counting GPUs");
  return count;
}

// The runtime's name has settings after it, as in gfx942:sramecc+:xnack-. Code built for none runs with any.
std::string arch_of(const hipDeviceProp_t& card) {
  if (kOnNvidia) return "sm_" + std::to_string(card.major * 10 + card.minor);
  const std::string_view name = card.gcnArchName;
  return std::string(name.substr(0, name.find(':')));
}

// HIP reports only the L2, behind which most chips after gfx90a have a far larger cache. For a chip that is
// not known, too large a guess costs only time, where too small a one would time warm data as cold.
std::int64_t last_level_cache(const std::string& arch, std::int64_t l2) {
  if (kOnNvidia || arch.starts_with("gfx90")) return l2;
  try {
    return target_for_arch(arch)[Limit::cache];
  } catch (const Error&) {
    return std::max<std::int64_t>(l2, 256 << 20);
  }
}

DeviceInfo describe(int index) {
  const HipRuntime& hip = hip_runtime();
  hipDeviceProp_t card{};
  hip.check(hip.hipGetDeviceProperties(&card, index), "reading a GPU's limits");
  Target target{.backend = "hip", .arch = arch_of(card)};
  target[Limit::sms] = card.multiProcessorCount;
  target[Limit::smem] = static_cast<std::int64_t>(card.sharedMemPerBlock);
  target[Limit::smem_per_sm] = static_cast<std::int64_t>(card.maxSharedMemoryPerMultiProcessor);
  target[Limit::max_block] = card.maxThreadsPerBlock;
  target[Limit::warp] = card.warpSize;
  target[Limit::max_cluster] = 1;
  target[Limit::cache] = last_level_cache(target.arch, card.l2CacheSize);

  // Many cards call themselves AMD Radeon Graphics, or nothing, so the architecture is a part of the name.
  const std::string model = card.name[0] != 0 ? card.name : "AMD GPU";
  return {"hip:" + std::to_string(index),
          model + " " + target.arch + " (" + std::to_string(card.multiProcessorCount) + " CUs)",
          (kOnNvidia ? "HIP on CUDA " : "HIP ") + std::to_string(hip.major) + "." + std::to_string(hip.minor),
          target, static_cast<std::int64_t>(card.totalGlobalMem)};
}

class HipModule final : public Module {
 public:
  HipModule(int device, std::string_view binary) : device_(device), image_(binary) {
    const OnDevice scope(hip_, device_);
    hip_.check(hip_.hipModuleLoadData(&module_, image_.data()), "loading a binary");
  }

  ~HipModule() override {
    const OnDevice scope(hip_, device_);
    ignore(hip_.hipModuleUnload(module_));
  }

  void* function(const std::string& symbol) override {
    const OnDevice scope(hip_, device_);
    hipFunction_t kernel = nullptr;
    hip_.check(hip_.hipModuleGetFunction(&kernel, module_, symbol.c_str()), "finding a kernel");
    return kernel;
  }

  Resources resources(void* function) override {
    const OnDevice scope(hip_, device_);
    auto* const kernel = static_cast<hipFunction_t>(function);
    Resources used;
    ignore(hip_.hipFuncGetAttribute(&used.registers, HIP_FUNC_ATTRIBUTE_NUM_REGS, kernel));
    ignore(hip_.hipFuncGetAttribute(&used.shared_bytes, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel));
    ignore(hip_.hipFuncGetAttribute(&used.spill_bytes, HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, kernel));
    return used;
  }

 private:
  const HipRuntime& hip_ = hip_runtime();
  int device_;
  std::string image_;  // the runtime goes on pointing at it
  hipModule_t module_ = nullptr;
};

using HipGraph =
    GpuGraph<hipError_t, hipStream_t, hipEvent_t, hipGraph_t, hipGraphExec_t, hipStreamCaptureMode>;

// With no upload: AMD's does nothing.
HipGraph::Calls graph_calls(const HipRuntime& hip) {
  return {.check = [](hipError_t result, const char* action) { hip_runtime().check(result, action); },
          .relaxed = hipStreamCaptureModeRelaxed,
          .begin_capture = hip.hipStreamBeginCapture,
          .end_capture = hip.hipStreamEndCapture,
          .instantiate = hip.hipGraphInstantiateWithFlags,
          .destroy = hip.hipGraphDestroy,
          .launch = hip.hipGraphLaunch,
          .destroy_executable = hip.hipGraphExecDestroy,
          .record = hip.hipEventRecord,
          .synchronize = hip.hipStreamSynchronize,
          .elapsed = hip.hipEventElapsedTime};
}

class HipDevice final : public Device {
 public:
  explicit HipDevice(int index) : info_(describe(index)), index_(index) {
    const OnDevice scope(hip_, index_);
    hip_.check(hip_.hipSetDevice(index_), "opening a GPU");
    hip_.check(hip_.hipStreamCreateWithFlags(&stream_, hipStreamNonBlocking), "creating a stream");
    for (hipEvent_t& event : events_) hip_.check(hip_.hipEventCreate(&event), "creating an event");
    zeros_ = Memory(*this, kZeroBytes);
    fill(zeros_.data(), 0, zeros_.size(), stream_);
    synchronize();
  }

  ~HipDevice() override {
    const OnDevice scope(hip_, index_);
    zeros_ = {};
    for (hipEvent_t event : events_) ignore(hip_.hipEventDestroy(event));
    ignore(hip_.hipStreamDestroy(stream_));
  }

  const DeviceInfo& info() const override { return info_; }

  DeviceHealth health() override {
    std::array<char, 32> bus{};
    ignore(hip_.hipDeviceGetPCIBusId(bus.data(), bus.size(), index_));
    return kOnNvidia ? nvidia_health(bus.data()) : amd_health(bus.data());
  }

  void make_current() override { hip_.check(hip_.hipSetDevice(index_), "opening a GPU"); }

  void* allocate(std::size_t bytes) override {
    const OnDevice scope(hip_, index_);
    void* memory = nullptr;
    const std::string action = "allocating " + std::to_string(bytes) + " bytes";
    hip_.check(hip_.hipMalloc(&memory, std::max<std::size_t>(bytes, 1)), action.c_str());
    return memory;
  }

  void release(void* memory) noexcept override {
    const OnDevice scope(hip_, index_);
    ignore(hip_.hipFree(memory));
  }

  std::size_t free_memory() override {
    const OnDevice scope(hip_, index_);
    std::size_t free = 0;
    std::size_t total = 0;
    hip_.check(hip_.hipMemGetInfo(&free, &total), "reading free memory");
    return free;
  }

  void upload(void* target, const void* source, std::size_t bytes) override {
    copy(target, source, bytes, stream_);
    synchronize();
  }

  void download(void* target, const void* source, std::size_t bytes) override {
    upload(target, source, bytes);
  }

  void copy(void* target, const void* source, std::size_t bytes, Stream stream) override {
    const OnDevice scope(hip_, index_);
    hip_.check(hip_.hipMemcpyAsync(target, source, bytes, hipMemcpyDefault, static_cast<hipStream_t>(stream)),
               "copying");
  }

  void fill(void* target, std::uint8_t byte, std::size_t bytes, Stream stream) override {
    const OnDevice scope(hip_, index_);
    hip_.check(hip_.hipMemsetAsync(target, byte, bytes, static_cast<hipStream_t>(stream)), "filling memory");
  }

  // In a graph, ROCm 7.0 keeps a memset's value in memory that later kernels overwrite. A copy within one GPU
  // is a kernel that the runtime has for every chip, so it needs no compiler and nothing from the book.
  void clear(void* target, std::size_t bytes, Stream stream) override {
    auto* const start = static_cast<std::byte*>(target);
    for (std::size_t done = 0; done < bytes;) {
      const std::size_t part = std::min(bytes - done, std::max(done, kZeroBytes));
      copy(start + done, done == 0 ? zeros_.data() : start, part, stream);
      done += part;
    }
  }

  std::unique_ptr<Module> load(std::string_view binary) override {
    return std::make_unique<HipModule>(index_, binary);
  }

  void launch(const KernelCall& call, Stream stream) override {
    // The hardware counts a grid's threads in 32 bits, and HIP does not check that while it captures.
    for (std::size_t axis = 0; axis < call.grid.size(); ++axis) {
      if (std::uint64_t{call.grid[axis]} * call.block[axis] > UINT32_MAX)
        throw Error("launching: a grid has fewer than 2^32 threads along each axis");
    }
    const OnDevice scope(hip_, index_);
    hip_.check(
        hip_.hipModuleLaunchKernel(static_cast<hipFunction_t>(call.function), call.grid[0], call.grid[1],
                                   call.grid[2], call.block[0], call.block[1], call.block[2], call.smem,
                                   static_cast<hipStream_t>(stream), call.args, nullptr),
        "launching");
  }

  Stream stream() override { return stream_; }
  void synchronize() override { hip_.check(hip_.hipStreamSynchronize(stream_), "running a kernel"); }

  std::unique_ptr<Batch> record(std::function<void(Stream)> launches) override {
    const OnDevice scope(hip_, index_);
    return std::make_unique<HipGraph>(graph_calls(hip_), stream_, events_, launches);
  }

 private:
  const HipRuntime& hip_ = hip_runtime();
  DeviceInfo info_;
  int index_;
  hipStream_t stream_ = nullptr;
  std::array<hipEvent_t, 2> events_{};
  Memory zeros_;  // made with the device, because a capture allows no allocation
};

}  // namespace

Backend hip_backend() {
  return {"hip", [] { return describe_each(device_count(), describe); },
          [](std::string_view suffix) -> std::unique_ptr<Device> {
            return std::make_unique<HipDevice>(device_index("hip", suffix, device_count()));
          }};
}

}  // namespace tilebook
#else

tilebook::Backend tilebook::hip_backend() {
  constexpr const char* kLeftOut =
      "this Tilebook was built without HIP's headers; set ROCM_PATH and build again";
  return {"hip", []() -> std::vector<DeviceInfo> { throw Error(kLeftOut); },
          [](std::string_view) -> std::unique_ptr<Device> { throw Error(kLeftOut); }};
}

#endif
