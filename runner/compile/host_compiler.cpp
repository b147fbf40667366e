// CPU kernels and host steps, as shared objects.
#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cstdlib>

#include "runner/compile/cache.hpp"
#include "runner/compile/external.hpp"
#include "runner/process/system.hpp"
#include "variants/core/hash.hpp"
#include "variants/core/target.hpp"
#include "variants/core/text.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

std::string version() {
  static const std::string text = program_version(host_program());
  return text;
}

bool is_gcc() { return version().find("clang") == std::string::npos; }

// <immintrin.h> is two thirds of a small kernel's compile time. GCC reads the plain header instead if the
// precompiled one is missing or was made with other options.
std::vector<std::string> precompiled_intrinsics(std::vector<std::string> command, const std::string& hash) {
  const fs::path folder =
      cache_folder() / "precompiled" / hash_of({version(), join(command, "\n"), hash, cpu_property("flags")});
  const fs::path header = folder / "intrinsics.h";
  const fs::path image = folder / "intrinsics.h.gch";
  std::error_code error;
  fs::create_directories(folder, error);
  try {
    const Descriptor lock(open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    flock(lock.get(), LOCK_EX);
    if (!fs::exists(image)) {
      write_file(header, "#include <immintrin.h>\n");
      command.insert(command.end(), {"-x", "c++-header", header, "-o", folder / "draft"});
      if (run_command(command).status != 0) return {};
      fs::rename(folder / "draft", image, error);
    }
  } catch (const Error&) {
    return {};
  }
  return {"-include", header};
}

std::vector<std::string> command_for(const CompileJob& job) {
  std::vector<std::string> command = {host_program(), "-std=c++20", "-O3",
                                      "-fPIC",        "-pipe",      "-fvisibility=hidden"};
  if (is_gcc()) command.emplace_back("-fno-gnu-unique");  // such symbols would be shared between variants
  if (std::ranges::none_of(job.flags, [](const std::string& flag) { return flag.starts_with("-march="); }) &&
      job.arch != "any") {
    command.emplace_back("-march=native");
  }
  command.insert(command.end(), job.flags.begin(), job.flags.end());
  return command;
}

// Not -isystem: a distribution's CUDA is in /usr/include, which must keep its place in the search.
std::vector<std::string> toolkit_headers(const CompileJob& job) {
  std::vector<std::string> flags;
  if (job.arch != "any") return flags;
  for (const std::string& folder : cuda_include_folders()) flags.push_back("-I" + folder);
  return flags;
}

HeaderTrace trace(const CompileJob& job) {
  std::vector<std::string> command = command_for(job);
  command.emplace_back("-v");
  return trace_with(command, job, ".cpp", toolkit_headers(job));
}

Binary compile(const CompileJob& job) {
  const std::vector<std::string> command = command_for(job);
  std::vector<std::string> after = toolkit_headers(job);
  after.insert(after.end(), {"-shared", "-Wl,--as-needed"});
  if (job.arch == "any") {
    for (const std::string& folder : cuda_library_folders()) {
      after.insert(after.end(), {"-L" + folder, "-L" + folder + "/stubs", "-Xlinker", "-rpath=" + folder});
    }
  }
  for (const std::string& library : job.libraries) after.push_back("-l" + library);

  Binary binary;
  const std::vector<std::string> header = !job.intrinsics.empty() && is_gcc()
                                              ? precompiled_intrinsics(command, job.intrinsics)
                                              : std::vector<std::string>();
  if (!header.empty()) {
    std::vector<std::string> with_header = command;
    with_header.insert(with_header.end(), header.begin(), header.end());
    binary = compile_with(with_header, job, ".cpp", after);
  }
  // The source's own errors are reported from a compile that a damaged precompiled header cannot have caused.
  if (!binary.ok) {
    binary = compile_with(command, job, ".cpp", after);
    std::error_code ignored;
    if (binary.ok && !header.empty()) fs::remove(header[1] + ".gch", ignored);
  }
  binary.needs = cpu_features_of(binary.bytes);
  return binary;
}

}  // namespace

std::string host_program() {
  for (const char* variable : {"TILEBOOK_CXX", "CXX"}) {
    const char* name = std::getenv(variable);
    if (name != nullptr && *name != 0 && std::string_view(name).find(' ') == std::string_view::npos)
      return name;
  }
  return "c++";
}

Compiler host_compiler() { return {version, compile, trace}; }

}  // namespace tilebook
