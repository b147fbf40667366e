// Puts several kernel sources, each of which was a translation unit of its own, into one file.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "db/lookup/snapshot.hpp"
#include "variants/core/recipe.hpp"

namespace tilebook::reports {

class Embedder {
 public:
  /// Adds a program's source with its axes, unless it is there already. Gives, for each step, the name by
  /// which the code after it reaches the kernel.
  std::vector<std::string> add(const detail::ProgramRow& program, const Recipe& recipe);

  /// The system headers of all sources, which cannot stand in a namespace.
  std::string includes() const;

  /// Each source in a namespace of its own, with its macros undefined after it.
  std::string sources() const;

 private:
  struct Unit {
    std::string text;
    std::set<std::string> macros;
    std::vector<std::string> kernels;
  };

  void append(Unit& unit, std::string_view source);

  std::map<std::string, std::size_t> places_;
  std::vector<Unit> units_;
  std::vector<std::string> headers_;
};

}  // namespace tilebook::reports
