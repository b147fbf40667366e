// Each compile helper keeps one Python process, since importing Triton takes as long as a compile.
#include "runner/compile/triton_compiler.hpp"

#include <nlohmann/json.hpp>

#include "runner/compile/compiler.hpp"
#include "variants/core/program.hpp"
#include "variants/space/registry.hpp"

namespace tilebook {
namespace {

using nlohmann::json;

constexpr const char* kStart = R"(
import sys
sys.path[0] = sys.argv[1]
from tilebook_triton.service import main
del sys.path[0]
main()
)";

// The job's prelude is the request.
Binary compile(const CompileJob& job) {
  static const std::unique_ptr<PythonService> service = make_triton_service();
  json answer;
  try {
    answer = service->ask("Triton", {{"do", "compile"},
                                     {"source", job.source},
                                     {"include", job.include},
                                     {"arch", job.arch},
                                     {"variant", json::parse(job.prelude)}});
  } catch (const Error& death) {
    return {.transient = true, .log = std::string("error: ") + death.what()};
  }
  if (answer.contains("error")) return {.log = "error: " + answer["error"].get<std::string>()};
  std::vector<std::string> modules;
  for (const json& size : answer.at("sizes")) modules.push_back(service->receive(size));
  return {.ok = true, .bytes = bundle(modules), .launches = answer.at("launches").dump()};
}

}  // namespace

std::unique_ptr<PythonService> make_triton_service() {
  return std::make_unique<PythonService>(std::vector<std::string>{"-c", kStart, data_folder()});
}

Compiler triton_compiler() { return {.compile = compile}; }  // TritonPlanner asks Python for the rest

}  // namespace tilebook
