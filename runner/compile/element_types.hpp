#pragma once

#include <string>

#include "variants/core/dtype.hpp"

namespace tilebook {

/// C++ that makes `name` the type of such elements, on any back end. It converts from and to `float`.
std::string define_element_type(const std::string& name, DType type);

}  // namespace tilebook
