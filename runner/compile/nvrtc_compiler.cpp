#include "runner/compile/compiler.hpp"

#ifdef TILEBOOK_WITH_CUDA
#include <dlfcn.h>
#include <fmt/core.h>
#include <nvrtc.h>

#include <memory>

#include "runner/compile/nvrtc_dialect.hpp"
#include "runner/launch/library.hpp"

namespace tilebook {
namespace {

// clang-format off
#define TILEBOOK_NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcAddNameExpression) \
  X(nvrtcCompileProgram) X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) \
  X(nvrtcGetLoweredName)
// clang-format on

struct Nvrtc {
#define TILEBOOK_MEMBER(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  TILEBOOK_NVRTC_FUNCTIONS(TILEBOOK_MEMBER)
  std::filesystem::path file;
};

// NVRTC opens its builtins by name, which fails if their folder is not on the loader's path.
void load_builtins(const Nvrtc& api) {
  int major = 0;
  int minor = 0;
  api.nvrtcVersion(&major, &minor);
  dlopen((api.file.parent_path() / fmt::format("libnvrtc-builtins.so.{}.{}", major, minor)).c_str(),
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
#define TILEBOOK_BIND(name) library.bind(api.name, #name);
    TILEBOOK_NVRTC_FUNCTIONS(TILEBOOK_BIND)
  } catch (const Error& error) {
    throw Error(
        fmt::format("cannot load NVRTC; set CUDA_HOME to a CUDA 12 or later toolkit ({})", error.what()));
  }
  Dl_info where{};
  dladdr(reinterpret_cast<void*>(api.nvrtcVersion), &where);
  api.file = where.dli_fname;
  load_builtins(api);
  return api;
}

const Nvrtc& nvrtc() {
  static const Nvrtc api = load_nvrtc();
  return api;
}

// NVRTC does not tell its patch level, so the library's size stands in for that.
std::string version() {
  int major = 0;
  int minor = 0;
  nvrtc().nvrtcVersion(&major, &minor);
  return fmt::format("NVRTC {}.{} ({} bytes)", major, minor, std::filesystem::file_size(nvrtc().file));
}

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) throw Error(fmt::format("NVRTC: {}", nvrtc().nvrtcGetErrorString(result)));
}

Binary compile(const CompileJob& job) {
  const Nvrtc& api = nvrtc();
  std::vector<std::string> options = nvrtc_options(job.flags);
  options.push_back("-arch=" + job.arch);
  for (const std::string& folder : job.include) options.push_back("-I" + folder);
  for (const std::string& folder : cuda_include_folders()) options.push_back("-I" + folder);

  std::vector<const char*> pointers;
  pointers.reserve(options.size());
  for (const std::string& option : options) pointers.push_back(option.c_str());

  nvrtcProgram program = nullptr;
  const StandInHeaders& headers = nvrtc_headers();
  check(api.nvrtcCreateProgram(&program, job.text().c_str(), "variant.cu",
                               static_cast<int>(headers.names.size()), headers.texts.data(),
                               headers.names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(&program,
                                                                               api.nvrtcDestroyProgram);
  for (const std::string& entry : job.entries) check(api.nvrtcAddNameExpression(program, entry.c_str()));
  const nvrtcResult result =
      api.nvrtcCompileProgram(program, static_cast<int>(pointers.size()), pointers.data());

  Binary binary{.ok = result == NVRTC_SUCCESS, .transient = result == NVRTC_ERROR_OUT_OF_MEMORY};
  std::size_t size = 0;
  check(api.nvrtcGetProgramLogSize(program, &size));
  binary.log.resize(size);
  check(api.nvrtcGetProgramLog(program, binary.log.data()));
  std::erase(binary.log, '\0');
  if (!binary.ok) {
    if (binary.log.empty()) binary.log = api.nvrtcGetErrorString(result);
    add_nvrtc_advice(binary.log);
    return binary;
  }
  check(api.nvrtcGetCUBINSize(program, &size));
  binary.bytes.resize(size);
  check(api.nvrtcGetCUBIN(program, binary.bytes.data()));
  for (const std::string& entry : job.entries) {
    const char* symbol = nullptr;
    check(api.nvrtcGetLoweredName(program, entry.c_str(), &symbol));
    binary.symbols.emplace_back(symbol);
  }
  return binary;
}

}  // namespace

Compiler nvrtc_compiler() { return {version, compile}; }

}  // namespace tilebook
#else

tilebook::Compiler tilebook::nvrtc_compiler() {
  throw Error("this Tilebook was built without CUDA's headers; set CUDA_HOME and build again");
}

#endif
