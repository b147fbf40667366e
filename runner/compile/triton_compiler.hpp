#pragma once

#include <memory>

#include "runner/process/python.hpp"

namespace tilebook {

/// The Python program that describes, compiles and interprets Triton's kernels:
/// python/tilebook/_triton/service.py.
std::unique_ptr<PythonService> make_triton_service();

}  // namespace tilebook
