#include "runner/compile/nvrtc_dialect.hpp"

#include <algorithm>
#include <array>

#include "variants/core/text.hpp"
#include "variants/space/registry.hpp"

namespace tilebook {
namespace {

constexpr const char* kFloatLimits = R"(
#ifndef FLT_MAX
#define FLT_MAX 0x1.FFFFFEp127F
#define FLT_MIN 0x1p-126F
#define FLT_EPSILON 0x1p-23F
#define DBL_MAX 0x1.FFFFFFFFFFFFFp1023
#define DBL_MIN 0x1p-1022
#define DBL_EPSILON 0x1p-52
#endif
)";

constexpr const char* kMathConstants = R"(
#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7F800000)
#endif
#ifndef NAN
#define NAN __builtin_bit_cast(float, 0x7FC00000)
#endif
#ifndef M_PI
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LN2 0.69314718055994530942
#define M_PI 3.14159265358979323846
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#endif
)";

constexpr const char* kMinMax = R"(
namespace std {
template <class T> constexpr __host__ __device__ const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr __host__ __device__ const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> constexpr __host__ __device__ const T& clamp(const T& v, const T& lo, const T& hi) { return min(max(v, lo), hi); }
}
)";

std::string from_libcudacxx(std::string_view name) {
  return "#include <cuda/std/" + std::string(name) +
         ">\nnamespace cuda::std {}\nnamespace std { using namespace ::cuda::std; }\n";
}

std::string in_std(std::string_view names) {
  return "namespace std { using ::" + join(split(names, ' '), "; using ::") + "; }\n";
}

StandInHeaders make_headers() {
  StandInHeaders headers;
  headers.add("cstdint stdint.h cinttypes inttypes.h", from_libcudacxx("cstdint"));
  headers.add(
      "cstddef stddef.h cstdlib stdlib.h cstdio stdio.h cstring string.h cassert assert.h stdbool.h iostream",
      in_std("size_t ptrdiff_t printf memcpy memset abs"));
  // The functions are built in, and libcu++'s <cmath> takes twenty times as long to compile as a small
  // kernel.
  headers.add(
      "cmath math.h",
      kMathConstants + in_std("abs acos asin atan atan2 cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 "
                              "fabs floor fma fmax fmin "
                              "fmod frexp hypot isfinite isinf isnan ldexp log log10 log1p log2 nearbyint "
                              "pow rint round signbit sin sinh sqrt tan tanh trunc "
                              "expf fabsf fmaxf fminf logf powf sqrtf tanhf"));
  headers.add("cfloat float.h", kFloatLimits);
  headers.add("climits limits.h", from_libcudacxx("climits"));
  headers.add("algorithm", kMinMax);
  for (const std::string_view name :
       split("array bit concepts functional limits span tuple type_traits utility", ' '))
    headers.add(name, from_libcudacxx(name));
  headers.add("hip/hip_runtime.h", "");  // for HIP's NVIDIA platform
  return headers;
}

}  // namespace

const StandInHeaders& nvrtc_headers() {
  static const StandInHeaders headers = make_headers();
  return headers;
}

std::vector<std::string> nvrtc_options(const std::vector<std::string>& flags) {
  constexpr std::string_view kNeedless[] = {"-O",      "--optimize", "-Xcompiler",       "--compiler-options",
                                            "--expt-", "-expt-",     "--extended-lambda"};
  std::vector<std::string> options = {"-std=c++20", "-default-device"};
  for (std::size_t i = 0; i < flags.size(); ++i) {
    std::string flag = flags[i];
    const bool takes_value = flag == "-Xptxas" || flag == "--ptxas-options" || flag == "-Xcompiler" ||
                             flag == "--compiler-options" || flag == "-maxrregcount" ||
                             flag == "--maxrregcount" || flag == "-std" || flag == "--std";
    if (takes_value && i + 1 < flags.size()) flag += "=" + flags[++i];
    if (flag.starts_with("-std=") || flag.starts_with("--std=")) {
      options[0] = flag;
    } else if (std::ranges::none_of(kNeedless, [&](auto start) { return flag.starts_with(start); })) {
      options.push_back(flag);
    }
  }
  return options;
}

void add_nvrtc_advice(std::string& log, const std::filesystem::path& source) {
  const std::size_t mark = log.find("error:");
  if (mark == std::string::npos) return;
  const std::size_t start = log.rfind('\n', mark) + 1;
  const std::size_t end = std::min(log.find('\n', mark), log.size());
  const std::string_view line = std::string_view(log).substr(start, end - start);
  const auto says = [&](const char* sign) { return line.find(sign) != std::string_view::npos; };
  // The line starts with FILE(LINE). Names with no folder are the generated code's and the stand-ins'.
  const std::string file(line.substr(0, line.substr(0, mark - start).rfind("): ")));
  const auto is_below = [&](const std::filesystem::path& folder) {
    return std::filesystem::weakly_canonical(file).string().starts_with((folder / "").string());
  };
  const bool in_library = file.find('/') != std::string::npos && !says("static assertion") &&
                          !is_below(source.parent_path()) && !is_below(builtin_kernels());
  if (says("open source file")) {
    log.insert(end,
               " (a family lists folders of headers under `include`; for a header of the host's, it may say "
               "compiler = \"nvcc\")");
  } else if (in_library ||
             std::ranges::any_of(
                 std::array{"JIT mode", "unrecognized option", "namespace \"std\" has no", "#error"}, says)) {
    log.insert(end, " (NVRTC compiles device code only; a family may say compiler = \"nvcc\")");
  }
}

}  // namespace tilebook
