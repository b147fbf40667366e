// `__cluster_dims__` on the instruction model. Its sizes may depend on a kernel's template arguments, and an
// annotation is the only attribute of a host compiler that holds such values. LLVM's text has it, and no
// binary.
#pragma once

#include <string>

#include "runner/compile/compiler.hpp"

namespace tilebook {

/// Whether any kernel of this binary for the model has the attribute.
bool has_cluster_dims(const std::string& binary);

/// Code that makes the compiler name each of these kernels in its LLVM text.
std::string name_entries(const std::vector<std::string>& kernels);

/// Defines `tb_entry_N_cluster` for each kernel that has the attribute in `llvm`, which was compiled with
/// that code.
std::string define_cluster_dims(const std::string& llvm);

}  // namespace tilebook
