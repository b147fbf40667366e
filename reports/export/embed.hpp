// Puts several kernel sources, each of which was a translation unit of its own, into one file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "db/lookup/snapshot.hpp"
#include "reports/export/flags.hpp"
#include "variants/core/recipe.hpp"

namespace tilebook::reports {

class Embedder {
 public:
  /// Adds a program's source with its axes, unless it is there already. Gives, for each step, the name by
  /// which the code after it reaches the kernel.
  std::vector<std::string> add(const detail::ProgramRow& program, const Recipe& recipe,
                               const TunedFlags& flags);

  /// Each source in a namespace of its own within `space`, with its macros restored after it. Throws if one
  /// would not compute what it did alone, in a file that is built with `flags`.
  std::string sources(const std::string& space, const TunedFlags& flags) const;

  /// Whether a program's source includes a header that neither the book nor the compiler has.
  static bool includes_a_library(const detail::ProgramRow& program, const TunedFlags& flags);

 private:
  struct Unit {
    std::string text;
    TunedFlags flags;
    std::vector<std::string> kernels;
  };

  std::map<std::string, std::size_t> places_;
  std::vector<Unit> units_;
};

}  // namespace tilebook::reports
