#include "runner/compile/compiler.hpp"

#ifdef TILEBOOK_WITH_HIP
#include <hip/hiprtc.h>

#include "runner/compile/rtc.hpp"
#include "runner/launch/rocm.hpp"

namespace tilebook {
namespace {

struct Hiprtc {
  using Program = hiprtcProgram;
  static constexpr const char* kName = "hipRTC";
  static constexpr const char* kSource = "variant.hip";
  static constexpr hiprtcResult kOutOfMemory = HIPRTC_ERROR_OUT_OF_MEMORY;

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

Binary compile(const CompileJob& job) {
  // What these declare is built in.
  StandInHeaders headers;
  headers.add("hip/hip_runtime.h hip/hip_fp16.h hip/hip_bf16.h hip/hip_bfloat16.h", "");
  std::vector<std::string> options = {"--offload-arch=" + job.arch, "-std=c++20", "-O3"};
  options.insert(options.end(), job.flags.begin(), job.flags.end());
  return compile_through(hiprtc(), job, options, headers);
}

}  // namespace

Compiler hiprtc_compiler() { return {version, compile}; }

}  // namespace tilebook
#else

tilebook::Compiler tilebook::hiprtc_compiler() { throw Error("this Tilebook was built without HIP's headers"); }

#endif
