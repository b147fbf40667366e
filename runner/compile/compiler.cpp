#include "runner/compile/compiler.hpp"

#include <cstdlib>

namespace tilebook {
namespace {

namespace fs = std::filesystem;

// NVIDIA's Python wheels share one folder from CUDA 13 on, and had one each before.
std::vector<fs::path> wheel_roots(const char* part) {
  const char* wheels = std::getenv("TILEBOOK_CUDA_WHEELS");
  if (wheels == nullptr || *wheels == 0) return {};
  return {fs::path(wheels) / "cu13", fs::path(wheels) / part};
}

// Of the first toolkit that has any of them.
std::vector<std::string> cuda_folders(std::initializer_list<const char*> names) {
  std::vector<fs::path> roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(variable); root != nullptr && *root != 0) roots.emplace_back(root);
  }
#ifdef TILEBOOK_WITH_CUDA
  roots.push_back(fs::path(TILEBOOK_CUDA_INCLUDE).parent_path());
#endif
  roots.emplace_back("/usr/local/cuda");
  for (const fs::path& root : wheel_roots("cuda_runtime")) roots.push_back(root);
  std::vector<std::string> folders;
  std::error_code missing;
  for (fs::path root : roots) {
    if (const fs::path inner = root / "targets/x86_64-linux";  // as conda lays a toolkit out
        !fs::exists(root / "include/cuda.h", missing) && fs::exists(inner / "include/cuda.h", missing))
      root = inner;
    for (const char* name : names) {
      if (fs::is_directory(root / name, missing)) folders.push_back(root / name);
    }
    if (!folders.empty()) break;
  }
  return folders;
}

}  // namespace

std::vector<std::string> cuda_include_folders() { return cuda_folders({"include", "include/cccl"}); }

// A container's toolkit often has the runtime alone, so the wheels count even where there is one.
std::vector<std::string> cuda_library_folders() {
  std::vector<std::string> folders = cuda_folders({"lib64", "lib"});
  std::error_code missing;
  for (const fs::path& root : wheel_roots("cuda_nvrtc")) {
    if (fs::is_directory(root / "lib", missing)) folders.push_back(root / "lib");
  }
  return folders;
}

std::vector<std::string> cuda_program_folders() { return cuda_folders({"bin"}); }

Compiler find_compiler(std::string_view name) {
  if (name == "host") return host_compiler();
  if (name == "model") return model_compiler();
  if (name == "nvrtc") return nvrtc_compiler();
  if (name == "nvcc") return nvcc_compiler();
  if (name == "nvcc_host") return nvcc_host_compiler();
  if (name == "hiprtc") return hiprtc_compiler();
  if (name == "hipcc") return hipcc_compiler();
  if (name == "clang") return clang_compiler();
  if (name == "triton") return triton_compiler();
  throw Error("there is no compiler for " + std::string(name));
}

}  // namespace tilebook
