// One file is built with one command, while each of its kernels was tuned with options of its own.
#pragma once

#include <string>
#include <vector>

#include "variants/source/flags.hpp"

namespace tilebook::reports {

/// A program's options, by what they mean for a file that holds others too.
struct TunedFlags {
  TunedFlags(std::string program, std::string_view options, bool cpu);

  std::string name;                // of the variant or the layout, for messages
  std::string directives;          // its macros and forced headers, as source
  std::vector<Flag> folders;       // of headers
  std::vector<Flag> instructions;  // these let a CPU's compiler use more of the chip
  std::vector<Flag> others;        // any of these may change what it computes

  bool has_fma() const;
  bool has_openmp() const;
};

/// The options under which each of these programs computes what it did when it was tuned. Throws if there are
/// none.
TunedFlags merge_flags(const std::vector<TunedFlags>& programs);

}  // namespace tilebook::reports
