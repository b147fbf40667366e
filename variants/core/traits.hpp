// An op's traits as keys, options and command lines write them: `T=f16,causal=true`.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tilebook {

using TraitValues = std::map<std::string, std::string>;

/// Takes them in any order. Throws if a setting is not NAME=VALUE, or if a name comes twice.
TraitValues parse_traits(std::string_view text);

/// Sorted by name, which is the form of a key.
std::string format_traits(const TraitValues& traits);

/// `given` with the `defaults` that it leaves out. Throws if it names a trait that they lack.
std::string complete_traits(std::string_view given, std::string_view defaults);

/// An op with its traits and its timed inputs, where one word must hold them: `norm:T=f16@outliers`.
struct OpName {
  std::string op;
  std::string traits;
  std::string inputs;

  std::string text() const;
  static OpName parse(std::string_view text);
};

}  // namespace tilebook
