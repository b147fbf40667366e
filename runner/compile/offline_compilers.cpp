// GPU compilers that are programs of their own.
//
// Unlike NVRTC, they do not tell the symbol of `gemm<TILE, 4>`. So each kernel is made the template argument
// of an empty marker kernel, which instantiates it, and whose symbol then spells out the kernel's own.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <tuple>

#include "runner/compile/code_object.hpp"
#include "runner/compile/external.hpp"
#include "runner/launch/rocm.hpp"
#include "variants/space/registry.hpp"

namespace tilebook {
namespace {

// A mangled name refers back to its earlier parts by numbers, which differ when it stands inside another.
std::string without_numbers(std::string name) {
  for (std::size_t at = name.find('S'); at != std::string::npos; at = name.find('S', at + 1)) {
    if (at + 2 < name.size() && name[at + 2] == '_' &&
        std::isalnum(static_cast<unsigned char>(name[at + 1])) != 0)
      name.erase(at + 1, 1);
  }
  return name;
}

// The names stay mangled, because the C++ library cannot read those with newer types, such as __bf16.
std::string symbol_of_entry(const std::vector<std::string>& symbols, std::size_t index) {
  const auto marker = std::ranges::find_if(symbols, [&](const std::string& symbol) {
    return symbol.starts_with(fmt::format("_Z9tb_markerILi{}E", index));
  });
  if (marker == symbols.end()) return "";
  const std::string argument = without_numbers(*marker);
  std::string unmangled;
  std::size_t last = 0;
  for (const std::string& symbol : symbols) {
    if (symbol.starts_with("_Z") && argument.ends_with("L" + without_numbers(symbol) + "EEEvv"))
      return symbol;
    // extern "C" keeps only the last part of a name.
    const std::size_t at = argument.rfind(std::to_string(symbol.size()) + without_numbers(symbol));
    if (at != std::string::npos && at > last) std::tie(unmangled, last) = std::pair(symbol, at);
  }
  return unmangled;
}

std::vector<std::string> with_flags(std::vector<std::string> command, const CompileJob& job) {
  const auto is_standard = [](const std::string& flag) {
    return flag.starts_with("-std") || flag.starts_with("--std");
  };
  if (std::ranges::none_of(job.flags, is_standard)) command.emplace_back("-std=c++20");
  command.insert(command.end(), job.flags.begin(), job.flags.end());
  return command;
}

Binary compile_kernels(const std::vector<std::string>& command, CompileJob job,
                       const std::string& extension) {
  job.epilogue += "template <int, auto> __global__ void tb_marker() {}\n";
  for (std::size_t i = 0; i < job.entries.size(); ++i) {
    job.epilogue += fmt::format(
        "template __global__ void tb_marker<{0}, &{1}>();\nauto* tb_kernel_{0} = &{1};\n", i, job.entries[i]);
  }
  Binary binary = compile_with(command, job, extension);
  if (!binary.ok) return binary;
  const std::vector<std::string> symbols = function_symbols(binary.bytes);
  for (std::size_t i = 0; i < job.entries.size(); ++i) {
    binary.symbols[i] = symbol_of_entry(symbols, i);
    if (binary.symbols[i].empty()) return {.log = "error: the binary has no kernel " + job.entries[i]};
  }
  return binary;
}

std::string nvcc() {
  const std::vector<std::string> folders = cuda_program_folders();
  return !folders.empty() && std::filesystem::exists(folders[0] + "/nvcc") ? folders[0] + "/nvcc" : "nvcc";
}

std::string hipcc() {
  const std::filesystem::path beside = rocm_folder() / "bin/hipcc";
  return std::filesystem::exists(beside) ? beside.string() : "hipcc";
}

std::vector<std::string> nvcc_command(const CompileJob& job) {
  return with_flags({nvcc(), "-arch=" + job.arch, "--expt-relaxed-constexpr"}, job);
}

Binary nvcc_compile(const CompileJob& job) {
  std::vector<std::string> command = nvcc_command(job);
  command.emplace_back("-cubin");
  return compile_kernels(command, job, ".cu");
}

// -arch=sm_90a would also compile for plain sm_90, which lacks the instructions that the `a` asks for.
std::vector<std::string> nvcc_host_command(const CompileJob& job) {
  return with_flags({nvcc(), fmt::format("-gencode=arch=compute_{},code={}", job.arch.substr(3), job.arch),
                     "--expt-relaxed-constexpr"},
                    job);
}

// The CUDA runtime is linked in, so that a book's binary needs only the driver. Its symbols stay hidden, as
// the program that loads it may have another release. Uncompressed kernels can be asked for their registers.
Binary nvcc_host_compile(const CompileJob& job) {
  std::vector<std::string> after = {"-shared", "--no-compress",
                                    "-Xcompiler=-fPIC,-fvisibility=hidden,-fno-gnu-unique",
                                    "-Xlinker=--exclude-libs=ALL,--as-needed,--strip-all"};
  const auto is_level = [](const std::string& flag) {
    return flag.starts_with("-O") || flag.starts_with("--optimize");
  };
  if (std::ranges::none_of(job.flags, is_level)) after.emplace_back("-O3");
  for (const std::string& folder : cuda_library_folders())
    after.insert(after.end(), {"-L" + folder, "-L" + folder + "/stubs", "-Xlinker=-rpath=" + folder});
  for (const std::string& library : job.libraries) after.push_back("-l" + library);
  Binary binary = compile_with(nvcc_host_command(job), job, ".cu", after);
  binary.needs = cpu_features_of(binary.bytes);
  return binary;
}

std::vector<std::string> hipcc_command(const CompileJob& job) {
  return with_flags({hipcc(), "-c", "-O3", "--offload-arch=" + job.arch, "--cuda-device-only",
                     "--no-gpu-bundle-output", "-include", "hip/hip_runtime.h"},
                    job);
}

// Code objects of version 5 load on more releases of ROCm than those of clang's default.
constexpr const char* kClangFlags[] = {"-x",
                                       "hip",
                                       "-O3",
                                       "--cuda-device-only",
                                       "--no-gpu-bundle-output",
                                       "-nogpuinc",
                                       "-nogpulib",
                                       "-mcode-object-version=5",
                                       "-D__HIP_PLATFORM_AMD__",
                                       "-include",
                                       "hip/hip_runtime.h"};

std::filesystem::path hip_headers() { return data_folder() / "hip"; }

std::string clang_version() {
  return fmt::format("{}, HIP {}", program_version(find_clang()), dialect_hash(kClangFlags, hip_headers()));
}

std::vector<std::string> clang_command(const CompileJob& job) {
  std::vector<std::string> command = {find_clang(), "--offload-arch=" + job.arch,
                                      "-I" + hip_headers().string()};
  command.insert(command.end(), std::begin(kClangFlags), std::end(kClangFlags));
  if (std::ranges::count(job.flags, "-mwavefrontsize64") != 0) command.emplace_back("-DTILEBOOK_WAVE64");
  return with_flags(command, job);
}

Binary clang_compile(const CompileJob& job) {
  Binary binary = compile_kernels(clang_command(job), job, ".hip");
  if (binary.log.find("unsupported HIP gpu architecture") != std::string::npos)
    throw Error(fmt::format("{} cannot compile for {}; install a newer clang, or name one in TILEBOOK_CLANG",
                            find_clang(), job.arch));
  if (binary.log.find("unable to execute command") != std::string::npos &&
      binary.log.find("amdgcn-link") != std::string::npos && binary.log.find("signal") == std::string::npos)
    throw Error(find_clang() + " cannot link a code object; install the lld of the same release");
  return binary;
}

}  // namespace

Compiler clang_compiler() {
  return {clang_version, clang_compile,
          [](const CompileJob& job) { return trace_with(clang_command(job), job, ".hip", {"-v"}); }};
}

Compiler hipcc_compiler() {
  return {[] { return program_version(hipcc()); },
          [](const CompileJob& job) { return compile_kernels(hipcc_command(job), job, ".hip"); },
          [](const CompileJob& job) { return trace_with(hipcc_command(job), job, ".hip", {"-v"}); }};
}

Compiler nvcc_host_compiler() {
  return {[] { return program_version(nvcc()); }, nvcc_host_compile,
          [](const CompileJob& job) {
            return trace_with(nvcc_host_command(job), job, ".cu", {"-Xcompiler=-v"});
          }};
}

Compiler nvcc_compiler() {
  return {[] { return program_version(nvcc()); }, nvcc_compile,
          [](const CompileJob& job) { return trace_with(nvcc_command(job), job, ".cu", {"-Xcompiler=-v"}); }};
}

}  // namespace tilebook
