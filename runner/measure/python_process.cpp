#include "runner/measure/python_process.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "variants/core/traits.hpp"
#include "variants/space/registry.hpp"

namespace tilebook {
namespace {

using nlohmann::json;

json describe(const PythonProcess::Request& request, const PythonProcess::Tensors& inputs) {
  const Fixture& fixture = request.problem.fixture;
  const Recipe& op = fixture.tensors;
  json numbers = json::object();
  json scalars = json::array();
  json given = json::array();
  json wanted = json::array();
  for (std::size_t dim = 0; dim < op.dims.size(); ++dim) numbers[op.dims[dim]] = request.problem.shape[dim];
  if (request.seed) numbers["seed"] = *request.seed;
  for (std::size_t i = 0; i < op.scalars.size(); ++i) {
    const auto& [name, dtype] = op.scalars[i];
    scalars.push_back(
        {{"name", name}, {"dtype", dtype_name(dtype)}, {"text", format_scalar(dtype, request.scalars[i])}});
  }
  for (const Buffer& tensor : op.buffers) {
    const json spec = {{"name", tensor.name},
                       {"dtype", dtype_name(tensor.dtype)},
                       {"shape", tensor.extents(request.problem.shape)}};
    if (inputs.contains(tensor.name)) given.push_back(spec);
    if (request.seed ? tensor.is_read() : tensor.is_result()) wanted.push_back(spec);
  }
  return {{"file", request.function.file},
          {"function", request.function.name},
          {"source", request.function.source},
          {"is_reference", !request.seed},
          {"device", request.device},
          {"numbers", numbers},
          {"traits", parse_traits(fixture.traits)},
          {"scalars", scalars},
          {"absent", fixture.absent},
          {"given", given},
          {"wanted", wanted}};
}

}  // namespace

PythonProcess::PythonProcess() : service_({data_folder() / "python/functions.py"}) {}

PythonProcess::Tensors PythonProcess::call(const Request& request, const Tensors& inputs) {
  const std::string subject = fmt::format("the {} {}:{}", request.seed ? "input set" : "reference",
                                          request.function.file, request.function.name);
  const json question = describe(request, inputs);
  std::vector<std::string_view> bytes;
  for (const json& tensor : question.at("given")) bytes.emplace_back(inputs.at(tensor.at("name")));
  const json answer = service_.ask(subject, question, bytes);
  on_gpu_ = answer.at("on_gpu");
  if (answer.contains("fault")) throw Error(subject + " " + answer.at("fault").get<std::string>());
  Tensors made;
  for (const json& tensor : answer.at("made")) made[tensor.at("name")] = service_.receive(tensor.at("bytes"));
  return made;
}

}  // namespace tilebook
