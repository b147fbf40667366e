// At a launch, Triton compiles for what it sees: an integer of 1 becomes a constant, and what divides by 16
// is marked so. Without those hints it neither vectorizes nor pipelines. Here they come from the shape that
// is tuned, and each that could be false at another shape has a condition, which the recipe then enforces.
#include "runner/compile/triton_request.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace tilebook {
namespace {

using nlohmann::json;
using Operation = Expr::Op;

constexpr std::int64_t kDivisor = 16;

json value_of(const Axis& axis, std::size_t index) {
  if (axis.kind == Axis::Kind::integer) return axis.values[index];
  if (axis.kind == Axis::Kind::boolean) return axis.values[index] != 0;
  return {{axis.kind == Axis::Kind::dtype ? "dtype" : "word", axis.texts[index]}};
}

json constants_of(const Variant& variant, Expr::Slots slots) {
  const Family& family = *variant.family;
  json constants = json::object();
  for (const auto& [axis, chosen] : family.op->traits) constants[axis.name] = value_of(axis, chosen);
  for (const std::size_t dim : family.specialize) constants[family.op->dims[dim]] = slots[dim];
  for (const std::string& name : family.constants) constants[name] = family.lets.at(name).evaluate(slots);
  for (std::size_t i = 0; i < family.axes.size(); ++i) {
    if (!family.axes[i].runtime) constants[family.axes[i].name] = value_of(family.axes[i], variant.point[i]);
  }
  return constants;
}

class Hinter {
 public:
  Hinter(const Family& family, const Target& target, ShapeView shape, const Recipe& recipe)
      : family_(family), target_(target), shape_(shape), recipe_(recipe) {}

  /// With `varying`, it also hints at what follows the dynamic dimension, and adds the conditions there.
  json describe(const Step& step, Expr* varying) const {
    json args = json::array();
    for (const Arg& arg : step.args) {
      if (arg.kind == Arg::Kind::buffer) {
        args.push_back(pointer(recipe_.buffers[arg.value.evaluate({})]));
      } else {
        args.push_back(arg.kind == Arg::Kind::null ? json::object() : number(arg, varying));
      }
    }
    return {{"kernel", step.name}, {"args", args}};
  }

  /// Hints on the dynamic dimension pay only where some tensor's rows are that long.
  bool rows_vary() const {
    return std::ranges::any_of(recipe_.buffers, [&](const Buffer& buffer) {
      return buffer.use != Buffer::Use::workspace && !buffer.shape.empty() && varies(buffer.shape.back());
    });
  }

 private:
  bool varies(const Expr& expr) const {
    const Op& op = *family_.op;
    return op.is_dynamic() && expr.uses(op.dynamic) &&
           std::ranges::count(family_.specialize, op.dynamic) == 0;
  }

  // AMD's buffer loads need a tensor of under 2 GiB.
  json pointer(const Buffer& buffer) const {
    json described = {{"pointer", dtype_name(buffer.dtype)}, {"divisor", kDivisor}};
    if (!target_.arch.starts_with("gfx") || buffer.strided || buffer.bytes(shape_) > INT32_MAX)
      return described;
    Expr bytes = dtype_bits(buffer.dtype) / 8;
    for (const Expr& extent : buffer.shape) bytes = Expr::apply(Operation::multiply, bytes, extent);
    described["small"] = Expr::apply(Operation::less_equal, bytes, INT32_MAX).format(recipe_.dims);
    return described;
  }

  json number(const Arg& arg, Expr* varying) const {
    json described = {{"number", dtype_name(arg.type)}};
    if (arg.kind != Arg::Kind::integer || !is_integer(arg.type)) return described;
    if (!arg.is_fixed_by_shape()) {
      if (arg.value.nodes().size() == 1) described["divisor"] = stride_divisor(arg.value.nodes()[0].value);
      return described;
    }
    const std::int64_t value = arg.value.try_evaluate(shape_).value_or(-1);
    if ((value != 1 && value % kDivisor != 0) || (varies(arg.value) && varying == nullptr)) return described;
    described[value == 1 ? "constant" : "divisor"] = value == 1 ? 1 : kDivisor;
    const Expr holds =
        value == 1 ? Expr::apply(Operation::equal, arg.value, 1)
                   : Expr::apply(Operation::equal, Expr::apply(Operation::modulo, arg.value, kDivisor), 0);
    if (varies(arg.value)) {
      *varying = Expr::apply(Operation::logical_and, *varying, holds);
    } else if (!holds.constant()) {
      described["condition"] = holds.format(recipe_.dims);
    }
    return described;
  }

  // The library checks at each launch that a strided tensor's rows are aligned.
  std::int64_t stride_divisor(std::size_t slot) const {
    std::size_t end = kFirstStrideSlot;
    const auto owner = std::ranges::find_if(
        recipe_.buffers, [&](const Buffer& buffer) { return slot < (end += buffer.stride_count()); });
    return kRowAlignment * 8 / dtype_bits(owner->dtype);
  }

  const Family& family_;
  const Target& target_;
  ShapeView shape_;
  const Recipe& recipe_;
};

}  // namespace

json make_triton_request(const Variant& variant, const Target& target, ShapeView shape, Recipe& recipe) {
  const Hinter hinter(*variant.family, target, shape, recipe);
  json described = json::array();
  std::vector<Step> steps;
  std::size_t spare = hinter.rows_vary() && !target.model ? kMaxSteps - recipe.steps.size() : 0;
  for (Step step : recipe.steps) {
    if (step.kind == Step::Kind::kernel) {
      Expr holds = 1;
      described.push_back(hinter.describe(step, spare > 0 ? &holds : nullptr));
      if (!holds.constant()) {
        --spare;
        steps.emplace_back(step).when = Expr::apply(Operation::logical_and, step.when, holds);
        step.when =
            Expr::apply(Operation::logical_and, step.when, Expr::apply(Operation::logical_not, holds));
        described.push_back(hinter.describe(step, nullptr));
      }
    }
    steps.push_back(std::move(step));
  }
  recipe.steps = std::move(steps);
  return {{"constants", constants_of(variant, variant.slots(target, shape))}, {"steps", described}};
}

}  // namespace tilebook
