#include "runner/compile/triton_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runner/compile/triton_compiler.hpp"
#include "runner/compile/triton_request.hpp"
#include "variants/core/hash.hpp"
#include "variants/source/files.hpp"

namespace tilebook {

using nlohmann::json;

struct TritonPlanner::Source {
  std::string error;
  std::string version = "Triton";
  std::string hash;       // of the kernels, and of all that they call
  std::string toolchain;  // whatever else decides the binaries
  std::vector<SourceTree::File> files;
  json precompiled;  // by a variant's params
};

namespace {

Binary precompiled_binary(const json& all, const Variant& variant) {
  if (!all.contains(variant.params())) return {.log = "error: it was not compiled"};
  const json& entry = all[variant.params()];
  if (entry.contains("error")) return {.log = "error: " + entry["error"].get<std::string>()};
  return {.ok = true,
          .bytes = read_file(variant.family->source.parent_path() / entry.at("file").get<std::string>()),
          .launches = json::array({entry.at("launch")}).dump()};
}

Binary interpreted_binary(const CompileJob& job, const json& request) {
  std::vector<std::string> modules;
  for (const json& step : request.at("steps")) {
    const json own = {{"do", "interpret"},
                      {"source", job.source},
                      {"include", job.include},
                      {"constants", request.at("constants")},
                      {"step", step}};
    modules.push_back(std::string(kInterpretedMark) + own.dump());
  }
  return {.ok = true, .bytes = bundle(modules)};
}

}  // namespace

std::string why_no_triton() try {
  return make_triton_service()->ask("needs Triton, and so", {{"do", "probe"}}).value("error", "");
} catch (const Error& error) {
  return error.what();
}

TritonPlanner::TritonPlanner() = default;
TritonPlanner::~TritonPlanner() = default;

const TritonPlanner::Source& TritonPlanner::source_of(const Family& family) {
  json request = {{"do", "describe"}, {"source", family.source}, {"include", family.include}};
  for (const Step& step : family.recipe.steps) {
    if (step.kind == Step::Kind::kernel) request["kernels"].push_back(step.name);
  }
  std::unique_ptr<Source>& source = sources_[request.dump()];
  if (source) return *source;
  source = std::make_unique<Source>();
  try {
    const json answer = is_precompiled(family) ? json::parse(read_file(family.source))
                                               : make_triton_service()->ask("Triton", request);
    if (answer.contains("error")) throw Error(answer["error"].get<std::string>());
    source->version = answer.at("version");
    source->hash = answer.at("hash");
    source->toolchain = answer.value("toolchain", "");
    source->precompiled = answer.value("variants", json::object());
    for (const std::string file : answer.value("files", json::array()))
      source->files.push_back({file, hash_of({read_file(file)})});
  } catch (const std::exception& error) {
    source->error = fmt::format("error: {}: {}", family.source.string(), error.what());
  }
  return *source;
}

BuildPlan TritonPlanner::plan(const Variant& variant, const Target& target, ShapeView shape) {
  const Family& family = *variant.family;
  const Source& source = source_of(family);
  BuildPlan plan{.recipe = variant.resolve(target, shape), .target = target};
  const json request = make_triton_request(variant, target, shape, plan.recipe);
  BuildPlan::Unit unit{.job = {.compiler = "triton",
                               .arch = target.arch,
                               .prelude = request.dump(),
                               .source = family.source,
                               .include = {family.include.begin(), family.include.end()},
                               .name = variant.name(),
                               .siblings = "triton" + target.arch + source.hash,
                               .files = std::make_shared<const std::vector<SourceTree::File>>(source.files)}};
  if (is_precompiled(family)) {
    unit.ready = std::make_shared<const Binary>(precompiled_binary(source.precompiled, variant));
  } else if (target.model) {
    unit.ready = std::make_shared<const Binary>(interpreted_binary(unit.job, request));
  }
  unit.key = hash_of({source.version, source.toolchain, source.hash, target.arch, unit.job.prelude,
                      unit.ready ? to_wire(*unit.ready) : ""});
  plan.hash = hash_of({plan.recipe.format(), unit.key});
  plan.source_hash = source.hash.substr(0, 16);
  plan.own_hash = source.hash;
  plan.code_hash = hash_of({plan.recipe.format(), source.hash, unit.job.prelude}).substr(0, 16);
  plan.compiler = source.version;
  plan.why_invalid = source.error;
  if (!request.at("steps").empty()) plan.units.push_back(std::move(unit));
  return plan;
}

}  // namespace tilebook
