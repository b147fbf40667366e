#include "runner/compile/codegen.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <tilebook/error.hpp>

#include "runner/compile/element_types.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

std::string define_integer(const std::string& name, std::int64_t value, bool wide) {
  const std::string literal = value == INT64_MIN
                                  ? "(-9223372036854775807LL - 1)"
                                  : fmt::format(fmt::runtime(value < 0 ? "({})" : "{}"), value);
  return fmt::format("#define TB_{0} {1}\n[[maybe_unused]] constexpr {2} {0} = {1};\n", name, literal,
                     wide ? "long long" : "int");
}

// The header that declares a well-known type.
std::string header_for(const std::string& type) {
  if (type.starts_with("__half") || type == "half")
    return "#ifdef __HIP__\n#include <hip/hip_fp16.h>\n#else\n#include <cuda_fp16.h>\n#endif\n";
  if (type.starts_with("__hip_bfloat16")) return "#include <hip/hip_bf16.h>\n";
  if (type.starts_with("__nv_bfloat16")) return "#include <cuda_bf16.h>\n";
  if (type.starts_with("__nv_fp8")) return "#include <cuda_fp8.h>\n";
  if (type.ends_with("size_t")) return "#include <cstddef>\n";
  return type.ends_with("_t") && type.find("int") != std::string::npos ? "#include <cstdint>\n" : "";
}

std::string define_axis(const Axis& axis, std::size_t index) {
  const std::string& text = axis.texts[index];
  switch (axis.kind) {
    case Axis::Kind::boolean:
      return fmt::format("#define TB_{0} {1}\n[[maybe_unused]] constexpr bool {0} = {2};\n", axis.name,
                         axis.values[index], text);
    case Axis::Kind::word:
      return fmt::format(
          "#define TB_{0} {1}\n#define TB_{0}_{1} 1\n[[maybe_unused]] constexpr tilebook::Name "
          "{0}{{\"{1}\"}};\n",
          axis.name, text);
    case Axis::Kind::type:
      return fmt::format("{2}#define TB_{0} {1}\nusing {0} = {1};\n", axis.name, text, header_for(text));
    case Axis::Kind::dtype:
      return fmt::format("#define TB_{0} {0}\n#define TB_{0}_{1} 1\n{2}", axis.name, text,
                         define_element_type(axis.name, parse_dtype(text).value_or(DType::u8)));
    default:
      return define_integer(axis.name, axis.values[index], !fits(DType::i32, axis.values[index]));
  }
}

// The names of <tilebook/entry.hpp>.
std::string kind_of(const Arg& arg) {
  if (arg.kind == Arg::Kind::buffer || arg.kind == Arg::Kind::null) return "pointer";
  if (arg.kind == Arg::Kind::tensor_map) return "tensor_map";
  return fmt::format("{}{}", is_real(arg.type) ? "float" : "int", dtype_bits(arg.type));
}

std::string check_arguments(const std::string& function, const std::string& first,
                            const std::vector<Arg>& args) {
  std::vector<std::string> kinds;
  if (!first.empty()) kinds.push_back(first);
  for (const Arg& arg : args) kinds.push_back(kind_of(arg));
  return fmt::format(
      "static_assert(decltype(tilebook::entry::parameters_of(&{0}))::template are<{1}{2}>(),\n"
      "  \"the step's args do not match the parameters of {0}; they are ({3})\");\n",
      function, kinds.empty() ? "" : "tilebook::entry::", join(kinds, ", tilebook::entry::"),
      join(kinds, ", "));
}

std::string host_entries(const Step& step, const std::string& symbol) {
  std::vector<std::string> values;
  for (const Arg& arg : step.create) {
    const std::string type = arg.type == DType::f32   ? "float"
                             : arg.type == DType::f64 ? "double"
                                                      : fmt::format("tilebook::{}", dtype_name(arg.type));
    values.push_back(fmt::format("tilebook::entry::argument<{}>(args[{}])", type, values.size()));
  }
  return check_arguments(step.name + "::run", "pointer", step.args) +
         fmt::format("TB_HOST_ENTRIES({}, ({}), {})\n", symbol, join(values, ", "), step.name);
}

}  // namespace

std::string define_traits(const std::vector<Trait>& traits) {
  std::string text;
  for (const Trait& trait : traits) text += define_axis(trait.axis, trait.chosen);
  return text;
}

std::string define_axes(const Variant& variant, Expr::Slots slots) {
  const Family& family = *variant.family;
  std::string text = define_traits(family.op->traits);
  for (const std::size_t dim : family.specialize)
    text += fmt::format("#define TB_{} {}\n", family.op->dims[dim], slots[dim]);
  for (std::size_t i = 0; i < family.axes.size(); ++i) {
    if (!family.axes[i].runtime) text += define_axis(family.axes[i], variant.point[i]);
  }
  for (const std::string& name : family.constants) {
    const std::int64_t value = family.lets.at(name).evaluate(slots);
    text += define_integer(name, value, !fits(DType::i32, value));
  }
  return text;
}

Epilogue write_epilogue(const Recipe& recipe, Entries kind) {
  Epilogue epilogue{kind == Entries::gpu ? "#include <tilebook/entry.hpp>\n"
                                         : "#include <tilebook/host_entry.hpp>\n"};
  for (const Step& step : recipe.steps) {
    if (step.kind != (kind == Entries::host ? Step::Kind::host : Step::Kind::kernel)) continue;
    const std::size_t index = epilogue.entries.size();
    if (kind == Entries::gpu) {
      epilogue.entries.push_back(step.name);
      epilogue.text += check_arguments(step.name, "", step.args);
    } else if (kind == Entries::cpu) {
      epilogue.entries.push_back(fmt::format("tb_entry_{}", index));
      epilogue.text += check_arguments(step.name, "block", step.args) +
                       fmt::format("TB_CPU_ENTRY({}, {})\n", epilogue.entries.back(), step.name);
    } else {
      epilogue.entries.push_back(fmt::format("tb_host_{}", index));
      epilogue.text += host_entries(step, epilogue.entries.back());
    }
  }
  return epilogue;
}

}  // namespace tilebook
