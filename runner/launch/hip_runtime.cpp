#ifdef TILEBOOK_WITH_HIP
#include "runner/launch/hip_runtime.hpp"

#include <string>
#include <tilebook/error.hpp>
#include <utility>

#include "runner/launch/rocm.hpp"

namespace tilebook {
namespace {

#ifdef __HIP_PLATFORM_NVIDIA__

constexpr const char* kFinding = "looking for NVIDIA GPUs through HIP";

void bind_functions(HipRuntime& hip) {
#define TILEBOOK_BIND(name) hip.name = ::name;
  TILEBOOK_HIP_FUNCTIONS(TILEBOOK_BIND)
  TILEBOOK_BIND(hipMalloc)
}

void take_version(HipRuntime& hip, int version) {
  hip.major = version / 1000;
  hip.minor = version % 1000 / 10;
}

#else

constexpr const char* kFinding = "looking for AMD GPUs, which needs access to /dev/kfd";

void bind_functions(HipRuntime& hip) try {
  const Library library = find_rocm_library({"amdhip64"});
#define TILEBOOK_TEXT(name) #name
#define TILEBOOK_BIND(name) library.bind(hip.name, TILEBOOK_TEXT(name));
  TILEBOOK_HIP_FUNCTIONS(TILEBOOK_BIND)
  TILEBOOK_BIND(hipMalloc)
} catch (const Error& error) {
  throw Error(std::string("no HIP runtime; install ROCm 5.7 or later, or set ROCM_PATH: ") + error.what());
}

// Early releases run a module's kernel at once when it should be captured, and the graph then times nothing.
void take_version(HipRuntime& hip, int version) {
  hip.major = version / 10'000'000;
  hip.minor = version / 100'000 % 100;
  if (std::pair(hip.major, hip.minor) < std::pair(5, 7)) {
    throw Error("the HIP runtime is of ROCm " + std::to_string(hip.major) + "." + std::to_string(hip.minor) +
                "; install 5.7 or later, or set ROCM_PATH");
  }
}

#endif

HipRuntime load_runtime() {
  HipRuntime hip;
  bind_functions(hip);
  int count = 0;
  int version = 0;
  hip.check(hip.hipGetDeviceCount(&count), kFinding);
  hip.check(hip.hipRuntimeGetVersion(&version), "reading HIP's version");
  take_version(hip, version);
  return hip;
}

}  // namespace

void HipRuntime::check(hipError_t result, const char* action) const {
  if (result == hipSuccess) return;
  static_cast<void>(hipGetLastError());  // or the caller's next look would find it again
  const std::string name = hipGetErrorName(result);
  const std::string text = hipGetErrorString(result);
  throw Error(std::string(action) + ": " + (text == name ? name : text + " (" + name + ")"));
}

const HipRuntime& hip_runtime() {
  static const HipRuntime hip = load_runtime();
  return hip;
}

}  // namespace tilebook
#endif
