#include "variants/manifest/op.hpp"

#include <fmt/core.h>

#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {

std::string Op::why_invalid(ShapeView shape) const {
  if (shape.size() != dims.size()) return fmt::format("its shapes are {}", join(dims, "x"));
  try {
    for (const Expr& rule : require) {
      if (rule.evaluate(shape) == 0) return fmt::format("it requires {}", rule.text());
    }
    bytes(shape);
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
  std::int64_t total = 0;
  for (const Buffer& tensor : tensors)
    total += tensor.bytes(shape) * (tensor.use == Buffer::Use::inout ? 2 : 1);
  return total;
}

}  // namespace tilebook
