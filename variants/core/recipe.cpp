#include "variants/core/recipe.hpp"

#include <algorithm>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {

Shape Buffer::extents(Expr::Slots slots) const {
  Shape sizes;
  for (const Expr& extent : shape) sizes.push_back(extent.evaluate(slots));
  return sizes;
}

std::int64_t Buffer::elements(Expr::Slots slots) const {
  // 2^56 elements leave room to count their bits.
  std::int64_t count = 1;
  for (const Expr& extent : shape) {
    const std::int64_t size = extent.evaluate(slots);
    if (size < 0) throw Error("expression " + quote(extent.text()) + " gives " + name + " a negative size");
    if (__builtin_mul_overflow(count, size, &count) || count >> 56 != 0) {
      throw Error("tensor " + name + " is too large for any memory");
    }
  }
  return count;
}

std::int64_t Buffer::bytes(Expr::Slots slots) const { return elements(slots) * dtype_bits(dtype) / 8; }

bool Arg::is_fixed_by_shape() const noexcept {
  return (kind == Kind::integer || kind == Kind::real) &&
         std::ranges::none_of(value.nodes(), [](const Expr::Node& node) {
           return node.op == Expr::Op::slot && static_cast<std::size_t>(node.value) >= kFirstStrideSlot;
         });
}

std::vector<std::string> Recipe::stride_names() const {
  std::vector<std::string> names;
  for (const Buffer& buffer : buffers) {
    for (std::size_t dim = 0; dim < buffer.stride_count(); ++dim)
      names.push_back(buffer.name + ".stride(" + std::to_string(dim) + ")");
  }
  return names;
}

Expr::Scope Recipe::with_strides(const Expr::Scope& scope) const {
  return [names = stride_names(), &scope](std::string_view name) -> std::optional<Expr> {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) return scope(name);
    return Expr::slot(kFirstStrideSlot + (found - names.begin()));
  };
}

Recipe Recipe::interface() const {
  Recipe seen{.dims = dims, .scalars = scalars};
  seen.buffers.assign(buffers.begin(), std::ranges::find(buffers, Buffer::Use::workspace, &Buffer::use));
  return seen;
}

bool Recipe::allows(ShapeView shape) const noexcept {
  return shape.size() == dims.size() && std::ranges::all_of(require, [&](const Expr& rule) {
           return rule.try_evaluate(shape).value_or(0) != 0;
         });
}

Recipe Recipe::bind(std::size_t first, Expr::Slots values) const {
  Recipe bound = *this;
  const auto one = [&](Expr& expr) { expr = expr.bind(first, values); };
  const auto all = [&](auto& exprs) { std::ranges::for_each(exprs, one); };

  all(bound.require);
  std::erase_if(bound.require, [](const Expr& rule) { return rule.constant().value_or(0) != 0; });
  for (Buffer& buffer : bound.buffers) all(buffer.shape);
  for (TensorMapSpec& map : bound.maps) {
    all(map.shape);
    all(map.strides);
    all(map.box);
    one(map.swizzle);
    one(map.l2_promotion);
  }
  for (Step& step : bound.steps) one(step.when);
  std::erase_if(bound.steps, [](const Step& step) { return step.when.constant() == 0; });
  for (Step& step : bound.steps) {
    all(step.grid);
    all(step.block);
    all(step.cluster);
    one(step.smem);
    one(step.threads);
    for (Arg& arg : step.args) one(arg.value);
    for (Arg& arg : step.create) one(arg.value);
  }
  return bound;
}

}  // namespace tilebook
