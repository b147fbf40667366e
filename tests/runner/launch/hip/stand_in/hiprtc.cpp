// A libhiprtc.so whose code objects are binaries for the instruction model. Like ROCm 6's, it crashes on a
// chip that it does not know, which here is gfx1100.
#include <fmt/core.h>
#include <hip/hiprtc.h>

#include <algorithm>
#include <cstdlib>

#include "runner/compile/compiler.hpp"

struct _hiprtcProgram {  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)
  tilebook::CompileJob job;
  tilebook::Binary binary;
};

namespace {

// A code object says how large each argument is, which a graph needs in order to keep them.
constexpr const char* kSizes = R"(
struct TbSizes { unsigned char each[33]; };
template <class... P> constexpr TbSizes tb_sizes(void (*)(P...)) { return {{sizeof(P)...}}; }
)";

template <class Action>
hiprtcResult with(hiprtcProgram program, const Action& action) {
  if (program == nullptr) return HIPRTC_ERROR_INVALID_PROGRAM;
  action();
  return HIPRTC_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
const char* hiprtcGetErrorString(hiprtcResult result) {
  return result == HIPRTC_ERROR_COMPILATION ? "HIPRTC_ERROR_COMPILATION" : "HIPRTC_ERROR_INVALID_INPUT";
}

hiprtcResult hiprtcVersion(int* major, int* minor) {
  *major = 9;
  *minor = 0;
  return HIPRTC_SUCCESS;
}

// The headers' parameters gained a `const` in ROCm 7, so this has a name of its own in C++.
hiprtcResult create_program(hiprtcProgram* program, const char* text) asm("hiprtcCreateProgram");
hiprtcResult create_program(hiprtcProgram* program, const char* text) {
  if (program == nullptr || text == nullptr) return HIPRTC_ERROR_INVALID_INPUT;
  *program = new _hiprtcProgram{.job = {.source = "/dev/null", .epilogue = std::string(text) + kSizes}};
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcDestroyProgram(hiprtcProgram* program) {
  return with(*program, [&] { delete *program; });
}

hiprtcResult hiprtcAddNameExpression(hiprtcProgram program, const char* name) {
  return with(program, [&] {
    program->job.epilogue += fmt::format(
        "extern \"C\" __attribute__((visibility(\"default\"))) const TbSizes tb_entry_{}_sizes = "
        "tb_sizes(&{});\n",
        program->job.entries.size(), name);
    program->job.entries.emplace_back(name);
  });
}

hiprtcResult compile_program(hiprtcProgram program, int count,
                             const char* const* options) asm("hiprtcCompileProgram");
hiprtcResult compile_program(hiprtcProgram program, int count, const char* const* options) {
  constexpr std::string_view kArch = "--offload-arch=";
  program->job.flags.assign(options, options + count);
  for (const std::string& option : program->job.flags) {
    if (option.starts_with(kArch)) program->job.arch = option.substr(kArch.size());
  }
  if (program->job.arch.empty()) return HIPRTC_ERROR_INVALID_OPTION;
  if (program->job.arch == "gfx1100") std::abort();
  program->binary = tilebook::model_compiler().compile(program->job);
  return program->binary.ok ? HIPRTC_SUCCESS : HIPRTC_ERROR_COMPILATION;
}

hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, std::size_t* size) {
  return with(program, [&] { *size = program->binary.log.size(); });
}

hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char* log) {
  return with(program, [&] { std::ranges::copy(program->binary.log, log); });
}

hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, std::size_t* size) {
  return with(program, [&] { *size = program->binary.bytes.size(); });
}

hiprtcResult hiprtcGetCode(hiprtcProgram program, char* code) {
  return with(program, [&] { std::ranges::copy(program->binary.bytes, code); });
}

hiprtcResult hiprtcGetLoweredName(hiprtcProgram program, const char* name, const char** lowered) {
  const std::size_t index = std::ranges::find(program->job.entries, name) - program->job.entries.begin();
  if (index >= program->binary.symbols.size()) return HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID;
  *lowered = program->binary.symbols[index].c_str();
  return HIPRTC_SUCCESS;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
