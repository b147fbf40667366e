#include "variants/core/traits.hpp"

#include <algorithm>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {

TraitValues parse_traits(std::string_view text) {
  TraitValues traits;
  for (const std::string_view setting : split(text, ',')) {
    const std::vector<std::string_view> sides = split(setting, '=');
    if (sides.size() != 2 || trim(sides[0]).empty() || trim(sides[1]).empty())
      throw Error("a trait is given as NAME=VALUE, not as " + quote(setting));
    if (!traits.emplace(trim(sides[0]), trim(sides[1])).second)
      throw Error("the trait " + quote(trim(sides[0])) + " is given twice");
  }
  return traits;
}

std::string format_traits(const TraitValues& traits) {
  std::string text;
  for (const auto& [name, value] : traits)
    text.append(text.empty() ? "" : ",").append(name).append("=").append(value);
  return text;
}

std::string complete_traits(std::string_view given, std::string_view defaults) {
  TraitValues all = parse_traits(defaults);
  for (auto [name, value] : parse_traits(given)) {
    const auto known = all.find(name);
    if (known == all.end()) {
      throw Error("there is no trait " + quote(name) +
                  (all.empty() ? "; the op has none" : "; the defaults are " + std::string(defaults)));
    }
    if (known->second == "true" || known->second == "false") {
      if (value == "1" || value == "True") value = "true";
      if (value == "0" || value == "False") value = "false";
    }
    known->second = value;
  }
  return format_traits(all);
}

std::string OpName::text() const {
  return op + (traits.empty() ? "" : ":") + traits + (inputs.empty() ? "" : "@") + inputs;
}

OpName OpName::parse(std::string_view text) {
  const auto cut_off = [&](char mark) {
    const std::size_t at = std::min(text.find(mark), text.size());
    std::string rest(text.substr(std::min(at + 1, text.size())));
    text = text.substr(0, at);
    return rest;
  };
  OpName name;
  name.inputs = cut_off('@');
  name.traits = cut_off(':');
  name.op = text;
  return name;
}

}  // namespace tilebook
