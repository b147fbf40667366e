#pragma once

#include <memory>
#include <set>
#include <span>
#include <string_view>

#include "runner/launch/device.hpp"
#include "runner/process/python.hpp"

namespace tilebook::model {

/// Runs Triton's kernels in its own interpreter, on copies of their buffers.
class TritonInterpreter {
 public:
  /// How an Error starts if the kernel does something that the interpreter lacks.
  static constexpr std::string_view kCannot = "Triton's interpreter cannot run it";

  static bool takes(std::string_view binary);
  std::unique_ptr<Module> load(std::string_view binary);

  /// Whether a function is of a module that it has loaded.
  bool holds(const void* function) const { return functions_.contains(function); }

  /// An access outside `buffers` is an Error.
  void launch(const KernelCall& call, std::span<const std::span<std::byte>> buffers);

 private:
  std::unique_ptr<PythonService> service_;
  std::set<const void*> functions_;
};

}  // namespace tilebook::model
