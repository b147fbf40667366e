// The options that name many shapes.
#pragma once

#include "tuner/commands/command.hpp"

namespace tilebook {

/// The shapes in a file, for `op` or else as MxNxK. Those that the op cannot take are listed on standard
/// error.
std::vector<Shape> shapes_in_file(const std::string& path, const Arguments& arguments, const Op* op);

}  // namespace tilebook
