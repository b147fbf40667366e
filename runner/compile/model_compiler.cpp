// GPU source as a shared object for the instruction model.
#include <fmt/core.h>

#include <cstdlib>

#include "runner/compile/cluster_dims.hpp"
#include "runner/compile/external.hpp"
#include "variants/core/target.hpp"
#include "variants/space/registry.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

constexpr int kNewestClang = 30;
constexpr int kOldestClang = 16;  // the first whose instrumentation shows copies of structs

// The sanitizers' instrumentation shows loads and stores to <tilebook/model/hooks.hpp>, and emulated
// thread-local storage makes `__shared__` variables. Line tables and unmerged calls let a report name its
// line.
constexpr const char* kFlags[] = {"-std=c++20",
                                  "-O1",
                                  "-fPIC",
                                  "-shared",
                                  "-pipe",
                                  "-fvisibility=hidden",
                                  "-fno-exceptions",
                                  "-fasynchronous-unwind-tables",
                                  "-fno-strict-aliasing",
                                  "-fno-optimize-sibling-calls",
                                  "-femulated-tls",
                                  "-gdwarf-4",
                                  "-gline-tables-only",
                                  "-fsanitize=thread,alignment",
                                  "-fno-sanitize-link-runtime",
                                  "-fno-sanitize-thread-atomics",
                                  "-fno-sanitize-thread-func-entry-exit",
                                  "-mllvm",
                                  "-tsan-distinguish-volatile",
                                  "-mllvm",
                                  "-enable-tail-merge=false",
                                  "-Wno-pass-failed",
                                  "-DTILEBOOK_MODEL"};

// The lanes of a wave meet at a call, and the earliest call goes first. So none may be copied or moved out of
// order.
constexpr const char* kHipFlags[] = {"-fconvergent-functions",
                                     "-mllvm",
                                     "-disable-block-placement",
                                     "-mllvm",
                                     "-disable-early-taildup",
                                     "-mllvm",
                                     "-disable-tail-duplicate",
                                     "-fdeclspec",
                                     "-Wno-ignored-attributes",
                                     "-Wno-psabi",
                                     "-D__HIP__",
                                     "-D__HIPCC__",
                                     "-D__HIP_DEVICE_COMPILE__",
                                     "-D__HIP_PLATFORM_AMD__",
                                     "-D__AMDGCN__",
                                     "-D__GFX9__"};

fs::path headers() { return data_folder() / "model"; }
fs::path hip_headers() { return data_folder() / "hip"; }

std::string search_for_clang() {
  if (const char* name = std::getenv("TILEBOOK_CLANG"); name != nullptr && *name != 0) return name;
  for (int release = kNewestClang; release >= kOldestClang - 1; --release) {
    const std::string name = release >= kOldestClang ? fmt::format("clang++-{}", release) : "clang++";
    try {
      program_version(name);
      return name;
    } catch (const Error&) {
      continue;
    }
  }
  throw Error(
      fmt::format("cannot find clang++ {} or later; install it, or name it in TILEBOOK_CLANG", kOldestClang));
}

// The model's headers stand in for those that a build's hash covers, so they count as a part of the compiler.
std::string version() {
  return fmt::format("{}, model {}, HIP {}", program_version(find_clang()), dialect_hash(kFlags, headers()),
                     dialect_hash(kHipFlags, hip_headers()));
}

std::vector<std::string> command_for(const CompileJob& job) {
  const Target target = target_for_arch(job.arch);
  std::vector<std::string> command = {find_clang(), "-I" + headers().string(), "-I" + hip_headers().string(),
                                      "-include", "tilebook/model/" + target.backend + ".hpp"};
  command.insert(command.end(), std::begin(kFlags), std::end(kFlags));
  if (target.backend == "cuda") {
    command.push_back(fmt::format("-D__CUDA_ARCH__={}0", target[Limit::cc]));
  } else {
    command.insert(command.end(), std::begin(kHipFlags), std::end(kHipFlags));
    command.push_back(fmt::format("-D__{}__", target.arch));
  }
  for (const Flag& flag : parse_flags(job.flags)) {
    if (flag.kind != Flag::Kind::other) command.insert(command.end(), flag.words.begin(), flag.words.end());
  }
  return command;
}

HeaderTrace trace(const CompileJob& job) { return trace_with(command_for(job), job, ".cpp", {"-v"}); }

Binary compile(const CompileJob& job) {
  CompileJob wrapped = job;
  for (std::size_t i = 0; i < job.entries.size(); ++i) {
    wrapped.entries[i] = fmt::format("tb_entry_{}", i);
    wrapped.epilogue += fmt::format("TB_MODEL_ENTRY({}, {})\n", wrapped.entries[i], job.entries[i]);
  }
  Binary binary = compile_with(command_for(job), wrapped, ".cpp");
  if (!has_cluster_dims(binary.bytes)) return binary;

  CompileJob named = job;
  named.epilogue += name_entries(job.entries);
  Binary llvm =
      compile_with(command_for(job), named, ".cpp", {"-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes"});
  if (!llvm.ok) return llvm;
  wrapped.epilogue += define_cluster_dims(llvm.bytes);
  return compile_with(command_for(job), wrapped, ".cpp");
}

}  // namespace

const std::string& find_clang() {
  static const std::string program = search_for_clang();
  return program;
}

Compiler model_compiler() { return {version, compile, trace}; }

}  // namespace tilebook
