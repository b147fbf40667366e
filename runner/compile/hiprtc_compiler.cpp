#include "runner/compile/compiler.hpp"

#ifdef TILEBOOK_WITH_HIP
#include <hip/hiprtc.h>

#include "runner/compile/rtc.hpp"
#include "runner/launch/rocm.hpp"
#include "variants/space/registry.hpp"

namespace tilebook {
namespace {

struct Hiprtc {
  using Program = hiprtcProgram;
  static constexpr const char* kName = "hipRTC";
  static constexpr const char* kSource = "variant.hip";
  static constexpr hiprtcResult kBadSource = HIPRTC_ERROR_COMPILATION;
  static constexpr hiprtcResult kBadOption = HIPRTC_ERROR_INVALID_OPTION;

  TILEBOOK_RTC_FUNCTIONS(TILEBOOK_RTC_MEMBER, hiprtc, Code)
};

const Hiprtc& hiprtc() {
  static const Hiprtc loaded = [] {
    const Library library = find_rocm_library({"hiprtc"});
    Hiprtc api;
    TILEBOOK_RTC_FUNCTIONS(TILEBOOK_RTC_BIND, hiprtc, Code)
    return api;
  }();
  return loaded;
}

// hiprtcVersion is 9.0 in every release, but the file's name has ROCm's.
std::string version() {
  const std::filesystem::path file = std::filesystem::canonical(file_of(hiprtc().version));
  return fmt::format("hipRTC {} ({} bytes)", file.filename().string(), std::filesystem::file_size(file));
}

// ROCm 6 has these built in, with 64-bit types that clash with the system's header. ROCm 7 lacks them.
constexpr const char* kIntegers = R"(
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
typedef __INTPTR_TYPE__ intptr_t;
typedef __UINTPTR_TYPE__ uintptr_t;
typedef __SIZE_TYPE__ size_t;
namespace std {
using ::int8_t, ::uint8_t, ::int16_t, ::uint16_t, ::int32_t, ::uint32_t, ::int64_t, ::uint64_t;
using ::intptr_t, ::uintptr_t, ::size_t;
}
)";

StandInHeaders stand_ins() {
  StandInHeaders headers;
  headers.add("hip/hip_runtime.h hip/hip_fp16.h hip/hip_bfloat16.h", "");  // all built in
  // This one is built in only from ROCm 6.4 on.
  const std::filesystem::path own = data_folder() / "hip";
  headers.add("hip/hip_bf16.h", "#if HIP_VERSION_MAJOR * 100 + HIP_VERSION_MINOR < 604\n" +
                                    read_file(own / "hip/hip_bf16.h") + "#endif\n");
  headers.add("tilebook/hip/narrow_floats.hpp", read_file(own / "tilebook/hip/narrow_floats.hpp"));
  headers.add("cstdint stdint.h", kIntegers);
  return headers;
}

HeaderTrace trace(const CompileJob& job) {
  return trace_on_host(job,
                       {"__HIP__", "__HIPCC__", "__HIPCC_RTC__", "__HIP_DEVICE_COMPILE__",
                        "__HIP_PLATFORM_AMD__", "__AMDGCN__", "__AMDGPU__", "__" + job.arch + "__"},
                       stand_ins(), {rocm_folder() / "include", "/usr/local/include", "/usr/include"});
}

Binary compile(const CompileJob& job) {
  std::vector<std::string> options = {"--offload-arch=" + job.arch, "-std=c++20", "-O3"};
  options.insert(options.end(), job.flags.begin(), job.flags.end());
  return compile_through(hiprtc(), job, options, stand_ins());
}

}  // namespace

Compiler hiprtc_compiler() { return {version, compile, trace}; }

}  // namespace tilebook
#else

tilebook::Compiler tilebook::hiprtc_compiler() {
  throw Error("this Tilebook was built without HIP's headers");
}

#endif
