// The source export inside a Python module.
#include <fmt/core.h>

#include <algorithm>

#include "db/lookup/signature.hpp"
#include "reports/export/code.hpp"
#include "reports/export/export.hpp"
#include "reports/export/torch_module.hpp"
#include "variants/core/text.hpp"
#include "variants/source/directives.hpp"

namespace tilebook::reports {
namespace {

std::string_view torch_type(DType type) {
  constexpr std::string_view kNames[] = {"int8",  "uint8",  "int16",   "uint16",   "int32",   "uint32",
                                         "int64", "uint64", "float16", "bfloat16", "float32", "float64"};
  return type <= DType::f64 ? kNames[static_cast<int>(type)] : "uint8";
}

std::string python_list(std::vector<std::string> items) {
  std::ranges::transform(items, items.begin(), string_literal);
  return "[" + join(items, ", ") + "]";
}

std::string tensor_table(const std::vector<Buffer>& buffers, const CppWriter& code) {
  constexpr std::string_view kUses[] = {"input", "output", "inout", "workspace"};
  std::string text;
  for (const Buffer& buffer : buffers) {
    std::string shape;
    for (const Expr& extent : buffer.shape) shape += extent.format(code.dims()) + ", ";
    text += fmt::format("    \"{}\": (torch.{}, \"{}\", lambda {}: ({})),\n", safe_name(buffer.name),
                        torch_type(buffer.dtype),
                        buffer.weight && buffer.is_read() ? "weight" : kUses[static_cast<int>(buffer.use)],
                        code.arguments(), trim(shape));
  }
  return text;
}

// The dynamic size is an extent of some input, or else the caller names it.
std::string find_size(const std::vector<Buffer>& tensors, std::size_t dynamic) {
  for (const Buffer& tensor : tensors) {
    for (std::size_t axis = 0; tensor.is_read() && !tensor.weight && axis < tensor.shape.size(); ++axis) {
      if (tensor.shape[axis].nodes().size() != 1 || !tensor.shape[axis].uses(dynamic)) continue;
      return fmt::format("(\"{}\", {})", safe_name(tensor.name), axis);
    }
  }
  return "None";
}

template <class Condition>
std::vector<std::string> names_where(const std::vector<Buffer>& buffers, const Condition& condition) {
  std::vector<std::string> names;
  for (const Buffer& buffer : buffers) {
    if (condition(buffer)) names.push_back(safe_name(buffer.name));
  }
  return names;
}

// load_inline writes its file in the locale's encoding, so other bytes than ASCII's become C++'s escapes.
std::string in_triple_quotes(const std::string& text) {
  const auto is_plain = [](unsigned char c) { return c > 0 && c < 128; };
  const std::string code = without_comments(text);
  const auto has = [&](std::string_view mark) { return code.find(mark) != std::string::npos; };
  if (!std::ranges::all_of(code, is_plain) &&
      std::ranges::any_of(split(R"(R" L" U" u" L' U' u')", ' '), has)) {
    throw Error(
        "a winner's source has both characters beyond ASCII and raw or wide literals, which PyTorch may "
        "change; use --format source");
  }
  std::string escaped;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\' || text.compare(at, 2, "\"\"") == 0) escaped += '\\';
    if (is_plain(text[at])) {
      escaped += text[at];
    } else {
      escaped += code[at] == ' ' ? "_" : fmt::format(R"(\\{:03o})", static_cast<unsigned char>(text[at]));
    }
  }
  return escaped;
}

// PyTorch turns some of the 16-bit types' operators off, and the kernels were built with them.
std::string builds_of(const ExportPlan& plan) {
  std::string text;
  for (SourceExport& source : export_sources(plan)) {
    const Language language = export_language(plan);
    for (const char* part :
         {"HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS"}) {
      if (language != Language::cpp)
        source.flags.push_back(
            fmt::format("-U__{}_NO_{}__", language == Language::hip ? "HIP" : "CUDA", part));
    }
    text += fmt::format("    (\n        {},\n        \"\"\"\\\n{}\"\"\",\n    ),\n",
                        python_list(source.flags), in_triple_quotes(source.text));
  }
  return text;
}

}  // namespace

std::string export_torch(const ExportPlan& plan) {
  const detail::Section& section = plan.section();
  const detail::Signature signature(plan.data());
  const CppWriter code(section.dims);
  const std::string space = export_namespace(plan);
  const Language language = export_language(plan);
  const bool streams = !plan.default_stream;

  std::vector<std::string> sizes;
  std::vector<std::string> setup;
  for (std::size_t dim = 0; dim < section.dims.size(); ++dim) {
    sizes.push_back(fmt::format("s.at({})", dim));
    if (dim != section.dynamic)
      setup.push_back(fmt::format("{}={}", code.dims()[dim], plan.rules.front().last[dim]));
  }
  for (const std::string& name : names_where(signature.plain, [](const Buffer& b) { return b.weight; }))
    setup.push_back(fmt::format("{0}={0}", name));

  const std::string size_types = join(std::vector<std::string>(sizes.size(), "long long"), ", ");
  std::string declarations = fmt::format("bool takes({0});\nstd::size_t workspace_bytes({0});\n", size_types);
  std::string bindings;
  const auto bind = [&](const char* name, const std::vector<Buffer>& buffers) {
    std::string types;
    std::string pointers;
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      types += buffers[i].use == Buffer::Use::input ? "const void*, " : "void*, ";
      pointers += fmt::format("(void*)p.at({}), ", i);
    }
    declarations += fmt::format("void {}({}{}{});\n", name, types, size_types, streams ? ", void*" : "");
    bindings += fmt::format(
        "  module.def(\"{0}\", [](Addresses p, Sizes s{4}) {{\n    {1}::{0}({2}{3}{5});\n  }});\n", name,
        space, pointers, join(sizes, ", "), streams ? ", std::uintptr_t stream" : "",
        streams ? ", (void*)stream" : "");
  };
  std::vector<Buffer> with_workspace = signature.tensors;
  with_workspace.push_back({.use = Buffer::Use::workspace});
  bind("run", with_workspace);
  if (signature.packer_row != nullptr) bind("pack", signature.packer.buffers);

  return fill_in(
      kTorchModule,
      {{"OP", section.op},
       {"NAMESPACE", space},
       {"DEVICE", comment_text(section.device)},
       {"DEVICE_TYPE", language == Language::cpp ? "cpu" : "cuda"},
       {"LAYOUT", string_literal(section.layout)},
       {"LOAD", fill_in(kTorchLoads[static_cast<int>(language)], {{"ARCH", string_literal(section.arch)}})},
       {"HIP_IMPORTS", language == Language::hip ? "import os\nimport pathlib\nimport unittest.mock\n" : ""},
       {"NO_STREAM", streams ? ", 0" : ""},
       {"STREAM", streams ? ", torch.cuda.current_stream().cuda_stream" : ""},
       {"SUMMARY", plan.summary},
       {"SETUP", join(setup, ", ")},
       {"CALL",
        join(names_where(signature.tensors, [](const Buffer& b) { return b.is_read() && !b.weight; }), ", ")},
       {"RESULTS", join(names_where(signature.tensors, [](const Buffer& b) { return b.is_result(); }), ", ")},
       {"DIMS", python_list(code.dims())},
       {"DYNAMIC", code.dims()[section.dynamic]},
       {"FIND_SIZE", find_size(signature.tensors, section.dynamic)},
       {"PACK", tensor_table(signature.packer.buffers, code)},
       {"RUN", tensor_table(signature.tensors, code)},
       {"DECLARATIONS", declarations},
       {"SIZES", join(sizes, ", ")},
       {"BINDINGS", bindings},
       {"BUILDS", builds_of(plan)}});
}

}  // namespace tilebook::reports
