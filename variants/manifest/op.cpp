#include "variants/manifest/op.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"
#include "variants/core/traits.hpp"

namespace tilebook {

std::string Op::chosen_traits() const {
  TraitValues values;
  for (const Trait& trait : traits) values[trait.axis.name] = trait.axis.texts[trait.chosen];
  return format_traits(values);
}

std::string Op::default_traits() const {
  TraitValues values;
  for (const Trait& trait : traits) values[trait.axis.name] = trait.axis.texts.front();
  return format_traits(values);
}

std::string Op::inputs_in_key(const std::string& set) const {
  if (set.empty() || set == inputs.front().name) return "";
  if (std::ranges::count(inputs, set, &InputSet::name) != 0) return set;
  throw Error(fmt::format("{} has no input set {}; it has {}", name, quote(set),
                          join(inputs | std::views::transform(&InputSet::name), ", ")));
}

std::string Op::why_invalid(ShapeView shape) const {
  if (shape.size() != dims.size())
    return dims.empty() ? "it has no dimension" : fmt::format("its shapes are {}", join(dims, "x"));
  try {
    for (const Expr& rule : require) {
      if (rule.evaluate(shape) == 0) return fmt::format("it requires {}", rule.text());
    }
    tensor_bytes(shape);
    if (touched && bytes(shape) < 1) return "its `bytes` are not above 0";
    flops.evaluate(shape);
    for (const auto& [tensor, file] : files) {
      if (std::string reason = file.why_invalid(tensors[tensor].extents(shape)); !reason.empty())
        return reason;
    }
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

void Op::check(ShapeView shape) const {
  if (const std::string reason = why_invalid(shape); !reason.empty()) {
    throw Error(fmt::format("{} cannot take the shape {}: {}", name, format_shape(shape), reason));
  }
}

std::int64_t Op::bytes(ShapeView shape) const {
  return touched ? touched->evaluate(shape) : tensor_bytes(shape);
}

std::int64_t Op::tensor_bytes(ShapeView shape) const {
  std::int64_t total = 0;
  for (const Buffer& tensor : tensors)
    total += tensor.bytes(shape) * (tensor.use == Buffer::Use::inout ? 2 : 1);
  return total;
}

}  // namespace tilebook
