#include <tilebook/error.hpp>

#include "runner/launch/backends.hpp"

#ifdef TILEBOOK_WITH_CUDA
#include <algorithm>

#include "runner/launch/cuda_driver.hpp"
#include "runner/launch/gpu_graph.hpp"
#include "runner/launch/nvml.hpp"

namespace tilebook {
namespace {

// Makes a context current for a while, and leaves the caller's thread as it was.
class InContext {
 public:
  InContext(const CudaDriver& cuda, CUcontext context) : cuda_(cuda) {
    CUcontext current = nullptr;
    cuda.cuCtxGetCurrent(&current);
    if (current != context) pushed_ = cuda.cuCtxPushCurrent(context) == CUDA_SUCCESS;
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    CUcontext context = nullptr;
    if (pushed_) cuda_.cuCtxPopCurrent(&context);
  }

 private:
  const CudaDriver& cuda_;
  bool pushed_ = false;
};

CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

int device_count() {
  int count = 0;
  cuda_driver().check(cuda_driver().cuDeviceGetCount(&count), "counting GPUs");
  return count;
}

CUdevice device_at(int index) {
  CUdevice device = 0;
  cuda_driver().check(cuda_driver().cuDeviceGet(&device, index), "finding a GPU");
  return device;
}

DeviceInfo describe(int index) {
  const CudaDriver& cuda = cuda_driver();
  const CUdevice device = device_at(index);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    cuda.check(cuda.cuDeviceGetAttribute(&value, which, device), "reading a GPU's limits");
    return value;
  };
  const int cc = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                 attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  Target target{.backend = "cuda", .arch = "sm_" + std::to_string(cc) + (cc >= 90 ? "a" : "")};
  target[Limit::sms] = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  target[Limit::smem] = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  target[Limit::smem_per_sm] = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  target[Limit::max_block] = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  target[Limit::warp] = attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  target[Limit::max_cluster] = attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) != 0 ? 8 : 1;
  target[Limit::cc] = cc;
  target[Limit::cache] = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);

  std::array<char, 256> name{};
  std::size_t memory = 0;
  int version = 0;
  cuda.check(cuda.cuDeviceGetName(name.data(), name.size(), device), "reading a GPU's name");
  cuda.check(cuda.cuDeviceTotalMem(&memory, device), "reading a GPU's memory");
  cuda.cuDriverGetVersion(&version);
  const std::string release = nvidia_driver_version();
  return {"cuda:" + std::to_string(index),
          name.data() + (" (" + std::to_string(target[Limit::sms]) + " SMs)"),
          (release.empty() ? "" : release + ", ") + "CUDA " + std::to_string(version / 1000) + "." +
              std::to_string(version % 1000 / 10),
          target, static_cast<std::int64_t>(memory)};
}

CUtensorMapDataType map_type(DType type) {
  switch (type) {
    case DType::f16:
      return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    case DType::bf16:
      return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    case DType::f32:  // a reduction through the map adds in this type
      return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    case DType::f64:
      return CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
    case DType::i32:
      return CU_TENSOR_MAP_DATA_TYPE_INT32;
    case DType::i64:
      return CU_TENSOR_MAP_DATA_TYPE_INT64;
    case DType::e2m1:
      return static_cast<CUtensorMapDataType>(13);  // 16U4_ALIGN8B, which CUDA 12.8 added
    default:
      break;
  }
  const int bits = dtype_bits(type);
  return bits == 8    ? CU_TENSOR_MAP_DATA_TYPE_UINT8
         : bits == 16 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
         : bits == 32 ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                      : CU_TENSOR_MAP_DATA_TYPE_UINT64;
}

// The driver numbers swizzles 0, 32, 64, 128 and promotions 0, 64, 128, 256 from 0 to 3.
int size_code(unsigned bytes, unsigned smallest, const char* what) {
  for (int code = 0; code < 4; ++code) {
    if (bytes == (code == 0 ? 0 : smallest << (code - 1))) return code;
  }
  throw Error(std::string("a tensor map cannot have a ") + what + " of " + std::to_string(bytes) + " bytes");
}

class CudaModule final : public Module {
 public:
  CudaModule(CUcontext context, std::string_view binary, int smem) : context_(context), smem_(smem) {
    const InContext scope(cuda_, context_);
    cuda_.check(cuda_.cuModuleLoadData(&module_, binary.data()),
                "loading a binary");  // NOLINT(bugprone-suspicious-stringview-data-usage): ELF has its size
  }

  ~CudaModule() override {
    const InContext scope(cuda_, context_);
    cuda_.cuModuleUnload(module_);
  }

  void* function(const std::string& symbol) override {
    const InContext scope(cuda_, context_);
    CUfunction kernel = nullptr;
    cuda_.check(cuda_.cuModuleGetFunction(&kernel, module_, symbol.c_str()), "finding a kernel");
    cuda_.check(cuda_.cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                         smem_ - resources(kernel).shared_bytes),
                "allowing a kernel its shared memory");
    return kernel;
  }

  Resources resources(void* function) override {
    auto* const kernel = static_cast<CUfunction>(function);
    Resources used;
    cuda_.cuFuncGetAttribute(&used.registers, CU_FUNC_ATTRIBUTE_NUM_REGS, kernel);
    cuda_.cuFuncGetAttribute(&used.shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel);
    cuda_.cuFuncGetAttribute(&used.spill_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, kernel);
    return used;
  }

 private:
  const CudaDriver& cuda_ = cuda_driver();
  CUcontext context_;
  CUmodule module_ = nullptr;
  int smem_;
};

using CudaGraph = GpuGraph<CUresult, CUstream, CUevent, CUgraph, CUgraphExec, CUstreamCaptureMode>;

CudaGraph::Calls graph_calls(const CudaDriver& cuda) {
  return {.check = [](CUresult result, const char* action) { cuda_driver().check(result, action); },
          .relaxed = CU_STREAM_CAPTURE_MODE_RELAXED,
          .begin_capture = cuda.cuStreamBeginCapture,
          .end_capture = cuda.cuStreamEndCapture,
          .instantiate = cuda.cuGraphInstantiateWithFlags,
          .destroy = cuda.cuGraphDestroy,
          .upload = cuda.cuGraphUpload,
          .launch = cuda.cuGraphLaunch,
          .destroy_executable = cuda.cuGraphExecDestroy,
          .record = cuda.cuEventRecord,
          .synchronize = cuda.cuStreamSynchronize,
          .elapsed = cuda.event_elapsed_time};
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int index) : info_(describe(index)), device_(device_at(index)) {
    cuda_.check(cuda_.cuDevicePrimaryCtxRetain(&context_, device_), "opening a GPU");
    // The CUDA runtime takes a thread's context for its device, so only the default one may be left there.
    CUcontext current = nullptr;
    cuda_.cuCtxGetCurrent(&current);
    if (current == nullptr && index == 0) cuda_.cuCtxSetCurrent(context_);
    const InContext scope(cuda_, context_);
    cuda_.check(cuda_.cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "creating a stream");
    for (CUevent& event : events_)
      cuda_.check(cuda_.cuEventCreate(&event, CU_EVENT_DEFAULT), "creating an event");
  }

  ~CudaDevice() override {
    {
      const InContext scope(cuda_, context_);
      for (CUevent event : events_) cuda_.cuEventDestroy(event);
      cuda_.cuStreamDestroy(stream_);
    }
    cuda_.cuDevicePrimaryCtxRelease(device_);
  }

  const DeviceInfo& info() const override { return info_; }

  DeviceHealth health() override {
    std::array<char, 32> bus{};
    cuda_.cuDeviceGetPCIBusId(bus.data(), bus.size(), device_);
    return nvidia_health(bus.data());
  }

  void* allocate(std::size_t bytes) override {
    const InContext scope(cuda_, context_);
    CUdeviceptr memory = 0;
    const std::string action = "allocating " + std::to_string(bytes) + " bytes";
    cuda_.check(cuda_.cuMemAlloc(&memory, std::max<std::size_t>(bytes, 1)), action.c_str());
    return reinterpret_cast<void*>(memory);
  }

  void release(void* memory) noexcept override {
    const InContext scope(cuda_, context_);
    cuda_.cuMemFree(address(memory));
  }

  std::size_t free_memory() override {
    const InContext scope(cuda_, context_);
    std::size_t free = 0;
    std::size_t total = 0;
    cuda_.check(cuda_.cuMemGetInfo(&free, &total), "reading free memory");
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
    const InContext scope(cuda_, context_);
    cuda_.check(cuda_.cuMemcpyAsync(address(target), address(source), bytes, static_cast<CUstream>(stream)),
                "copying");
  }

  void fill(void* target, std::uint8_t byte, std::size_t bytes, Stream stream) override {
    const InContext scope(cuda_, context_);
    cuda_.check(cuda_.cuMemsetD8Async(address(target), byte, bytes, static_cast<CUstream>(stream)),
                "filling memory");
  }

  std::unique_ptr<Module> load(std::string_view binary) override {
    return std::make_unique<CudaModule>(context_, binary, static_cast<int>(info_.target[Limit::smem]));
  }

  void encode(const TensorMapCall& map, TensorMapBytes& out) override {
    constexpr std::array<unsigned, kMaxMapRank> kDense = {1, 1, 1, 1, 1};
    const InContext scope(cuda_, context_);
    cuda_.check(
        cuda_.cuTensorMapEncodeTiled(
            reinterpret_cast<CUtensorMap*>(&out), map_type(map.dtype), map.rank, map.base, map.shape.data(),
            map.strides.data(), map.box.data(), kDense.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
            static_cast<CUtensorMapSwizzle>(size_code(map.swizzle, 32, "swizzle")),
            static_cast<CUtensorMapL2promotion>(size_code(map.l2_promotion, 64, "promotion")),
            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "encoding a tensor map");
  }

  void launch(const KernelCall& call, Stream stream) override {
    std::array<CUlaunchAttribute, 2> attributes;
    CUlaunchConfig config{call.grid[0],      call.grid[1],
                          call.grid[2],      call.block[0],
                          call.block[1],     call.block[2],
                          call.smem,         static_cast<CUstream>(stream),
                          attributes.data(), 0};
    if (call.cluster[0] * call.cluster[1] * call.cluster[2] != 1) {
      CUlaunchAttribute& attribute =
          attributes[config.numAttrs++] = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
      attribute.value.clusterDim = {call.cluster[0], call.cluster[1], call.cluster[2]};
    }
    if (call.overlap) {
      CUlaunchAttribute& attribute =
          attributes[config.numAttrs++] = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
      attribute.value.programmaticStreamSerializationAllowed = 1;
    }
    const InContext scope(cuda_, context_);
    cuda_.check(cuda_.cuLaunchKernelEx(&config, static_cast<CUfunction>(call.function), call.args, nullptr),
                "launching");
  }

  void make_current() override { cuda_.check(cuda_.cuCtxSetCurrent(context_), "choosing a GPU"); }

  void as_current(const std::function<void()>& action) override {
    const InContext scope(cuda_, context_);
    action();
  }

  Stream stream() override { return stream_; }

  void synchronize() override {
    const InContext scope(cuda_, context_);
    cuda_.check(cuda_.cuStreamSynchronize(stream_), "running a kernel");
  }

  std::unique_ptr<Batch> record(std::function<void(Stream)> launches) override {
    const InContext scope(cuda_, context_);
    return std::make_unique<CudaGraph>(graph_calls(cuda_), stream_, events_, launches);
  }

 private:
  const CudaDriver& cuda_ = cuda_driver();
  DeviceInfo info_;
  CUdevice device_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  std::array<CUevent, 2> events_{};
};

}  // namespace

Backend cuda_backend() {
  return {"cuda", [] { return describe_each(device_count(), describe); },
          [](std::string_view suffix) -> std::unique_ptr<Device> {
            return std::make_unique<CudaDevice>(device_index("cuda", suffix, device_count()));
          }};
}

}  // namespace tilebook
#else

tilebook::Backend tilebook::cuda_backend() {
  constexpr const char* kLeftOut =
      "this Tilebook was built without CUDA's headers; set CUDA_HOME and build again";
  return {"cuda", []() -> std::vector<DeviceInfo> { throw Error(kLeftOut); },
          [](std::string_view) -> std::unique_ptr<Device> { throw Error(kLeftOut); }};
}

#endif
