#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "runner/measure/protocol.hpp"
#include "runner/process/python.hpp"

namespace tilebook {

/// The process that runs an op's Python functions for a worker, through python/functions.py. It starts with
/// the first call and then stays, because importing PyTorch takes seconds.
class PythonProcess {
 public:
  /// Each tensor's bytes, by name.
  using Tensors = std::map<std::string, std::string>;

  struct Request {
    const PythonFunction& function;
    const Problem& problem;
    std::span<const std::uint64_t> scalars;
    std::string device;                 // as `--device` takes it
    std::optional<std::uint64_t> seed;  // for an input set, which gives inputs; a reference gives the results
  };

  PythonProcess();

  /// If the function fails, the Error's first line says so, and the others are its traceback.
  Tensors call(const Request& request, const Tensors& inputs);

  /// Whether it has opened a context on a GPU, where it then counts as another process.
  bool is_on_gpu() const { return on_gpu_ && service_.is_running(); }

 private:
  PythonService service_;
  bool on_gpu_ = false;
};

}  // namespace tilebook
