#include "runner/model/triton_interpreter.hpp"

#include <fmt/core.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "runner/compile/triton_compiler.hpp"
#include "runner/compile/triton_plan.hpp"

namespace tilebook::model {
namespace {

using nlohmann::json;

// Its one function is its request.
class InterpretedModule final : public Module {
 public:
  InterpretedModule(std::string_view request, std::set<const void*>& functions)
      : request_(json::parse(request)), functions_(functions) {
    functions_.insert(&request_);
  }
  InterpretedModule(const InterpretedModule&) = delete;
  InterpretedModule& operator=(const InterpretedModule&) = delete;
  ~InterpretedModule() override { functions_.erase(&request_); }

  void* function(const std::string& /*symbol*/) override { return &request_; }

 private:
  json request_;
  std::set<const void*>& functions_;
};

}  // namespace

bool TritonInterpreter::takes(std::string_view binary) { return binary.starts_with(kInterpretedMark); }

std::unique_ptr<Module> TritonInterpreter::load(std::string_view binary) {
  return std::make_unique<InterpretedModule>(binary.substr(kInterpretedMark.size()), functions_);
}

void TritonInterpreter::launch(const KernelCall& call, std::span<const std::span<std::byte>> buffers) {
  json request = *static_cast<const json*>(call.function);
  request["grid"] = call.grid;
  json& values = request["values"] = json::array();
  for (std::size_t i = 0; i < request["step"]["args"].size(); ++i)
    values.push_back(*static_cast<const std::uint64_t*>(call.args[i]));
  std::vector<std::string_view> bytes;
  for (const std::span<std::byte> buffer : buffers) {
    request["addresses"].push_back(reinterpret_cast<std::uintptr_t>(buffer.data()));
    request["sizes"].push_back(buffer.size());
    bytes.emplace_back(reinterpret_cast<const char*>(buffer.data()), buffer.size());
  }
  if (!service_) service_ = make_triton_service();
  const json answer = service_->ask("Triton's interpreter", request, bytes);
  if (answer.contains("cannot"))
    throw Error(fmt::format("{}: {}", kCannot, answer["cannot"].get<std::string>()));
  if (answer.contains("error")) throw Error(answer["error"].get<std::string>());
  for (const std::span<std::byte> buffer : buffers)
    std::memcpy(buffer.data(), service_->receive(buffer.size()).data(), buffer.size());
}

}  // namespace tilebook::model
