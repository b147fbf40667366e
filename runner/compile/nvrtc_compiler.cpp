#include "runner/compile/compiler.hpp"

#ifdef TILEBOOK_WITH_CUDA
#include <nvrtc.h>

#include <algorithm>

#include "runner/compile/nvrtc_dialect.hpp"
#include "runner/launch/library.hpp"

namespace tilebook {
namespace {

struct Nvrtc {
  using Program = nvrtcProgram;
  static constexpr const char* kName = "NVRTC";
  static constexpr const char* kSource = "variant.cu";
  static constexpr nvrtcResult kBadSource = NVRTC_ERROR_COMPILATION;
  static constexpr nvrtcResult kBadOption = NVRTC_ERROR_INVALID_OPTION;

  TILEBOOK_RTC_FUNCTIONS(TILEBOOK_RTC_MEMBER, nvrtc, CUBIN)
  std::filesystem::path file;
  int major = 0;
  int minor = 0;
};

// NVRTC opens its builtins by name, which fails if their folder is not on the loader's path.
void load_builtins(const Nvrtc& api) {
  dlopen((api.file.parent_path() / fmt::format("libnvrtc-builtins.so.{}.{}", api.major, api.minor)).c_str(),
         RTLD_NOW);
}

Nvrtc load_nvrtc() {
  std::vector<std::string> folders = cuda_library_folders();
  folders.emplace_back();
  std::vector<std::string> names;
  for (const std::filesystem::path folder : folders) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"})
      names.push_back(folder / name);
  }
  Nvrtc api;
  try {
    const Library library = Library::find(names);
    TILEBOOK_RTC_FUNCTIONS(TILEBOOK_RTC_BIND, nvrtc, CUBIN)
  } catch (const Error& error) {
    throw Error(
        fmt::format("cannot load NVRTC; set CUDA_HOME to a CUDA 12 or later toolkit ({})", error.what()));
  }
  api.file = file_of(api.version);
  api.version(&api.major, &api.minor);
  load_builtins(api);
  return api;
}

const Nvrtc& nvrtc() {
  static const Nvrtc api = load_nvrtc();
  return api;
}

// NVRTC does not tell its patch level, so the library's size stands in for that.
std::string version() {
  return fmt::format("NVRTC {}.{} ({} bytes)", nvrtc().major, nvrtc().minor,
                     std::filesystem::file_size(nvrtc().file));
}

HeaderTrace trace(const CompileJob& job) {
  std::vector<std::string> macros;
  if (!job.source.empty()) {
    const std::string number = job.arch.substr(3, job.arch.find_first_of("af") - 3);
    macros = {"__CUDACC__",
              "__CUDACC_RTC__",
              "__NVCC__",
              "__LP64__",
              "__CUDA_ARCH__=" + number + "0",
              "__CUDA_ARCH_LIST__=" + number + "0",
              fmt::format("__CUDACC_VER_MAJOR__={}", nvrtc().major),
              fmt::format("__CUDACC_VER_MINOR__={}", nvrtc().minor)};
    if (job.arch.ends_with('a')) macros.push_back("__CUDA_ARCH_FEAT_SM" + number + "_ALL");
  }
  return trace_on_host(job, macros, nvrtc_headers(), cuda_include_folders());
}

Binary compile(const CompileJob& given) {
  CompileJob job = given;
  // NVRTC has one kind of folder, so those that a compiler searches late go after the family's.
  std::vector<Flag> flags = parse_flags(job.flags);
  std::ranges::stable_sort(flags, {},
                           [](const Flag& flag) { return flag.is_folder() ? flag.kind : Flag::Kind::other; });
  for (Flag& flag : flags) {
    if (flag.kind == Flag::Kind::include) flag.words = {"--pre-include=" + flag.value};
    if (flag.is_folder()) flag.words = {"-I" + flag.value};
    if (flag.kind > Flag::Kind::folder) {
      job.include.push_back(flag.value);
      flag.words.clear();
    }
  }
  std::vector<std::string> options = nvrtc_options(flag_words(flags));
  options.push_back("-arch=" + job.arch);
  // For a cache of its own, each process would start the driver, and hold up the worker that is timing.
  if (std::pair(nvrtc().major, nvrtc().minor) >= std::pair(12, 9)) options.emplace_back("--no-cache");
  for (const std::string& folder : cuda_include_folders()) job.include.push_back(folder);
  Binary binary = compile_through(nvrtc(), job, options, nvrtc_headers());
  if (!binary.ok && binary.log.find("invalid value for --gpu-architecture") != std::string::npos) {
    throw Error(fmt::format("NVRTC {}.{} cannot compile for {}; set CUDA_HOME to a toolkit that can",
                            nvrtc().major, nvrtc().minor, job.arch));
  }
  if (!binary.ok) add_nvrtc_advice(binary.log, job.source);
  return binary;
}

}  // namespace

Compiler nvrtc_compiler() { return {version, compile, trace}; }

}  // namespace tilebook
#else

tilebook::Compiler tilebook::nvrtc_compiler() {
  throw Error("this Tilebook was built without CUDA's headers; set CUDA_HOME and build again");
}

#endif
