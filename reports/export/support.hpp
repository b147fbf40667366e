// The launch code that a source export carries, for each language. Each has a class `Steps`, with `clear` and
// `launch`.
#pragma once

#include <string_view>

namespace tilebook::reports {

inline constexpr std::string_view kCpuSupport = R"code(// Runs the steps of one call.
class Steps {
 public:
  void clear(void* memory, Size bytes) { std::memset(memory, 0, std::size_t(bytes)); }

  // A workspace may have a part for each of the @THREADS@ threads that the kernels were tuned with, so no more run.
  template <class Block, class... Parameters, class... Args>
  void launch(void (*kernel)(Block, Parameters...), Dims grid, [[maybe_unused]] Size threads, Args... args) {
    const int x = int(grid.x), y = int(grid.y), z = int(grid.z), points = x * y * z;
#ifdef _OPENMP
    const int team = int(max(1, min(min(either(threads, @THREADS@), @THREADS@), min(points, omp_get_max_threads()))));
#pragma omp parallel for schedule(guided) num_threads(team)
#endif
    for (int i = 0; i < points; ++i) {
      int thread = 0;
#ifdef _OPENMP
      thread = omp_get_thread_num();
#endif
      kernel({i % x, i / x % y, i / x / y, x, y, z, thread}, as<std::decay_t<Parameters>>(args)...);
    }
  }

 private:
  template <class Parameter, class Arg>
  static Parameter as(Arg arg) {
    static_assert(sizeof(Parameter) == sizeof(Arg));
    Parameter value;
    std::memcpy(static_cast<void*>(&value), &arg, sizeof value);
    return value;
  }
};
)code";

// These come before the kernels, which had their like built in under NVRTC.
inline constexpr std::string_view kCudaIncludes =
    "#include <cuda.h>\n#include <cuda_runtime.h>\n#include <atomic>\n#include <cassert>\n#include <cmath>\n"
    "#include <cstdint>\n#include <cstdio>\n#include <cstring>\n#include <type_traits>\n\n";

inline constexpr std::string_view kCudaSupport = R"code(inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("@OP@: ") + cudaGetErrorString(status));
}

// Extents count elements, innermost first, and strides bytes. The driver is reached through the runtime, so that
// nothing more needs linking.
inline CUtensorMap tensor_map(const void* base, int type, unsigned rank, std::array<Size, 5> shape,
                              std::array<Size, 5> strides, std::array<Size, 5> box, Size swizzle, Size promotion) {
  static const auto encode = [] {
    void* function = nullptr;
    cudaDriverEntryPointQueryResult found;
#if CUDART_VERSION >= 12050
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault, &found));
#else
    check(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault, &found));
#endif
    if (function == nullptr) throw std::runtime_error("@OP@: this driver has no tensor maps");
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  }();
  cuuint64_t extents[5], steps[5];
  cuuint32_t tile[5], dense[5] = {1, 1, 1, 1, 1};
  for (int i = 0; i < 5; ++i) extents[i] = shape[i], steps[i] = strides[i], tile[i] = cuuint32_t(box[i]);
  CUtensorMap map;
  const auto attempt = [&] {
    return encode(&map, CUtensorMapDataType(type), rank, const_cast<void*>(base), extents, steps, tile, dense,
                  CU_TENSOR_MAP_INTERLEAVE_NONE, CUtensorMapSwizzle(min(swizzle / 32, 3)),
                  CUtensorMapL2promotion(min(promotion / 64, 3)), CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  CUresult result = attempt();
  if (int device = 0; result == CUDA_ERROR_INVALID_CONTEXT) {  // this is the thread's first call
    check(cudaGetDevice(&device));
    check(cudaSetDevice(device));
    result = attempt();
  }
  if (result != CUDA_SUCCESS) throw std::runtime_error("@OP@: a tensor map fails with error " + std::to_string(result));
  return map;
}

// Runs the steps of one call. It is hidden, so that no other export in the process shares its flags.
struct [[gnu::visibility("hidden")]] Steps {
@STREAM_MEMBER@  bool first = true;

  void clear(void* memory, Size bytes) {
    check(cudaMemsetAsync(memory, 0, std::size_t(bytes), @STREAM@));
    first = false;
  }

  // With `overlap` a kernel may start before the step before it ends. SITE numbers the call.
  template <int SITE, class Kernel, class... Args>
  void launch(Kernel* kernel, Dims grid, Dims block, Dims cluster, Size smem, [[maybe_unused]] bool overlap, Args... args) {
    static std::atomic<std::uint64_t> ready{0};
    if (grid.x * grid.y * grid.z == 0) return;
    const void* function = reinterpret_cast<const void*>(kernel);
    if (smem > 0) allow_shared_memory(function, ready);

    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config = {dim3_of(grid), dim3_of(block), std::size_t(smem), @STREAM@, attributes, 0};
    if (cluster.x * cluster.y * cluster.z != 1) {
      attributes[0].id = cudaLaunchAttributeClusterDimension;
      attributes[config.numAttrs++].val.clusterDim = {unsigned(cluster.x), unsigned(cluster.y), unsigned(cluster.z)};
    }
@OVERLAP@    void* addresses[] = {&args..., nullptr};
    check(cudaLaunchKernelExC(&config, function, addresses));
    first = false;
  }

 private:
  static dim3 dim3_of(Dims dims) { return dim3(unsigned(dims.x), unsigned(dims.y), unsigned(dims.z)); }

  // Once for each device, whose bit is then set in `ready`.
  static void allow_shared_memory(const void* function, std::atomic<std::uint64_t>& ready) {
    int device = 0, most = 0;
    check(cudaGetDevice(&device));
    const std::uint64_t bit = device < 64 ? std::uint64_t{1} << device : 0;
    if ((ready & bit) != 0) return;
    cudaFuncAttributes own;
    check(cudaFuncGetAttributes(&own, function));
    check(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, most - int(own.sharedSizeBytes)));
    ready |= bit;
  }
};
)code";

inline constexpr std::string_view kCudaOverlap = R"code(    if (overlap && !first) {
      attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
      attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
    }
)code";

// hipRTC had the first two built in.
inline constexpr std::string_view kHipPrologue = R"code(#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>
#include <cassert>
#include <cstdint>

namespace @NAMESPACE@::tb_clear {

// ROCm 7.0's memset does not clear inside a graph.
static __global__ void zero(unsigned char* memory, unsigned long long bytes) {
  const unsigned long long stride = 16ULL * gridDim.x * blockDim.x;
  unsigned long long at = 16ULL * (blockIdx.x * blockDim.x + threadIdx.x);
  for (; at + 16 <= bytes; at += stride) *reinterpret_cast<uint4*>(memory + at) = make_uint4(0, 0, 0, 0);
  for (; at < bytes; ++at) memory[at] = 0;
}

static auto tb_kernel_0() { return &zero; }

}  // namespace @NAMESPACE@::tb_clear

)code";

inline constexpr std::string_view kHipSupport = R"code(// Runs the steps of one call.
struct [[gnu::visibility("hidden")]] Steps {
@STREAM_MEMBER@
  void clear(void* memory, Size bytes) {
    launch(tb_clear::tb_kernel_0(), {min(ceil_div(bytes, 16 * 256), 4096), 1, 1}, {256, 1, 1}, 0, memory, bytes);
  }

  template <class Kernel, class... Args>
  void launch(Kernel* kernel, Dims grid, Dims block, Size lds, Args... args) {
    if (grid.x * grid.y * grid.z == 0) return;
    // The hardware counts a grid's threads in 32 bits, and HIP does not check that while it captures.
    if (max(grid.x * block.x, max(grid.y * block.y, grid.z * block.z)) >> 32 != 0)
      throw std::runtime_error("@OP@: a grid has fewer than 2^32 threads along each axis");
    void* addresses[] = {&args..., nullptr};
    const hipError_t status = hipLaunchKernel(reinterpret_cast<const void*>(kernel), dim3_of(grid), dim3_of(block),
                                              addresses, std::size_t(lds), @STREAM@);
    if (status != hipSuccess) throw std::runtime_error(std::string("@OP@: ") + hipGetErrorString(status));
  }

 private:
  static dim3 dim3_of(Dims dims) { return dim3(unsigned(dims.x), unsigned(dims.y), unsigned(dims.z)); }
};
)code";

}  // namespace tilebook::reports
