// The C++ that goes before and after a kernel's source.
#pragma once

#include <string>
#include <vector>

#include "variants/manifest/family.hpp"

namespace tilebook {

std::string define_traits(const std::vector<Trait>& traits);

/// The op's traits, and the variant's axes, constants and compiled-in dimensions. `slots` is from
/// Variant::slots.
std::string define_axes(const Variant& variant, Expr::Slots slots);

enum class Entries {
  gpu,   // the kernels are launched as they are, so only their parameters are checked
  cpu,   // tb_entry_N(block, args) calls each kernel
  host,  // tb_host_N_create, _run and _destroy wrap each class
};

struct Epilogue {
  std::string text;
  std::vector<std::string> entries;  // one for each step of that kind
};

Epilogue write_epilogue(const Recipe& recipe, Entries kind);

}  // namespace tilebook
