// The source export inside a Python module.
#include <fmt/core.h>

#include <algorithm>

#include "db/lookup/signature.hpp"
#include "reports/export/code.hpp"
#include "reports/export/export.hpp"
#include "variants/core/text.hpp"
#include "variants/source/directives.hpp"

namespace tilebook::reports {
namespace {

constexpr std::string_view kModule =
    R"py("""@OP@ for @DEVICE@, as Tilebook tuned it. It needs PyTorch and a compiler.

@SUMMARY@.

    layer = Layer(@SETUP@)  # builds the kernels once, and packs the weights
    @RESULTS@ = layer(@CALL@)
"""

import functools
import hashlib
import inspect

import torch
from torch.utils.cpp_extension import load_inline

DEVICE_TYPE = "@DEVICE_TYPE@"
DIMS = @DIMS@
DYNAMIC = "@DYNAMIC@"


def ceil_div(a, b):
    return -(-a // b)


def round_up(a, b):
    return ceil_div(a, b) * b


# name: (type, use, shape). The arguments of the source's pack() and run(), in their order.
PACK = {
@PACK@}
RUN = {
@RUN@}


@functools.cache
def build():
    """Compiles the kernels, or finds them in PyTorch's cache."""
    cuda = DEVICE_TYPE == "cuda"
    options = {"extra_cuda_cflags": FLAGS, "cuda_sources": SOURCE} if cuda else {"extra_cflags": FLAGS, "extra_ldflags": ["-fopenmp"]}
    if "no_implicit_headers" in inspect.signature(load_inline).parameters:
        options["no_implicit_headers"] = True  # PyTorch's headers are most of the build time
    name = "@NAMESPACE@_" + hashlib.sha256(repr((SOURCE, FLAGS)).encode()).hexdigest()[:12]
    return load_inline(name, BINDING if cuda else SOURCE + BINDING, **options)


def _checked(name, tensor, dtype, shape, device):
    fits = tensor.dtype == dtype or (dtype == torch.uint8 and tensor.element_size() == 1 and tensor.is_floating_point())
    if not fits or tuple(tensor.shape) != shape or tensor.device != device or device.type != DEVICE_TYPE:
        raise ValueError(f"{name} must be {dtype} {shape} on one {DEVICE_TYPE} device, not {tensor.dtype} {tuple(tensor.shape)} on {tensor.device}")
    if not tensor.is_contiguous() or tensor.data_ptr() % 16:
        raise ValueError(f"{name} must be contiguous and aligned to 16 bytes")
    return tensor


class Layer:
    """Weights in the kernels' layout. Give every dimension but @DYNAMIC@, and the plain weights, by name."""

    def __init__(self, /, **given):
        self.sizes = {dim: given.pop(dim) for dim in DIMS if dim != DYNAMIC}
        self.weights = given
        self.kernels = build()
        if PACK:
            device = next(iter(given.values())).device
            sizes = [self.sizes.get(dim, 1) for dim in DIMS]
            scratch = {n: torch.zeros(shape(*sizes), dtype=t, device=device) for n, (t, use, shape) in PACK.items() if use == "input"}
            packed = self._call(self.kernels.pack, PACK, given | scratch, sizes, device, [])
            self.weights = {name: tensor for name, tensor in (given | packed).items() if name in RUN and RUN[name][1] == "weight"}

    def __call__(self, /, *args, **inputs):
        """Takes the inputs in the op's order or by name, and gives the result, or a tuple of several."""
        names = [name for name, (_, use, _) in RUN.items() if use in ("input", "inout")]
        size = inputs.pop(DYNAMIC, None)
        inputs |= dict(zip(names[: len(args)], args, strict=True))
        if inputs.keys() != set(names):
            raise ValueError(f"the inputs are {', '.join(names)}")
        sizes = [self.sizes.get(dim, @FIND_SIZE@) for dim in DIMS]
        device = next(iter((inputs | self.weights).values())).device
        workspace = torch.empty(self.kernels.workspace_bytes(sizes), dtype=torch.uint8, device=device)
        tensors = self._call(self.kernels.run, RUN, self.weights | inputs, sizes, device, [workspace.data_ptr()])
        results = tuple(tensors[name] for name, (_, use, _) in RUN.items() if use in ("output", "inout"))
        return results[0] if len(results) == 1 else results

    @staticmethod
    def _call(function, table, given, sizes, device, more):
        tensors = {}
        for name, (dtype, use, shape) in table.items():
            if use == "output":
                tensors[name] = torch.empty(shape(*sizes), dtype=dtype, device=device)
            elif name not in given:
                raise ValueError(f"the tensor {name} is missing")
            else:
                tensor = given[name].clone() if use == "inout" else given[name]
                tensors[name] = _checked(name, tensor, dtype, shape(*sizes), device)
        pointers = [tensor.data_ptr() for tensor in tensors.values()] + more
        if DEVICE_TYPE == "cpu":
            function(pointers, sizes, 0)
        else:
            with torch.cuda.device(device):
                function(pointers, sizes, torch.cuda.current_stream().cuda_stream)
        return tensors


FLAGS = @FLAGS@

BINDING = r"""
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

namespace @NAMESPACE@ {
@DECLARATIONS@}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  using Addresses = const std::vector<std::uintptr_t>&;
  using Sizes = const std::vector<long long>&;
  module.def("workspace_bytes", [](Sizes s) { return @NAMESPACE@::workspace_bytes(@SIZES@); });
@BINDINGS@}
"""

SOURCE = """\
@SOURCE@"""
)py";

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
      return fmt::format("inputs[\"{}\"].size({}) if size is None else size", safe_name(tensor.name), axis);
    }
  }
  return "size";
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

}  // namespace

std::string export_torch(const ExportPlan& plan, const SourceExport& source) {
  const detail::Section& section = plan.section();
  const detail::Signature signature(plan.data());
  const CppWriter code(section.dims);
  const std::string space = export_namespace(plan);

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
  std::string declarations = fmt::format("std::size_t workspace_bytes({});\n", size_types);
  std::string bindings;
  const auto bind = [&](const char* name, const std::vector<Buffer>& buffers) {
    std::string types;
    std::string pointers;
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      types += buffers[i].use == Buffer::Use::input ? "const void*, " : "void*, ";
      pointers += fmt::format("(void*)p.at({}), ", i);
    }
    declarations += fmt::format("void {}({}{}, void*);\n", name, types, size_types);
    bindings += fmt::format(
        "  module.def(\"{0}\", [](Addresses p, Sizes s, std::uintptr_t stream) {{\n    {1}::{0}({2}{3}, "
        "(void*)stream);\n  }});\n",
        name, space, pointers, join(sizes, ", "));
  };
  std::vector<Buffer> with_workspace = signature.tensors;
  with_workspace.push_back({.use = Buffer::Use::workspace});
  bind("run", with_workspace);
  if (signature.packer_row != nullptr) bind("pack", signature.packer.buffers);

  // PyTorch turns these off, and the kernels were built with them.
  std::vector<std::string> flags = source.flags;
  if (section.backend == "cuda") {
    for (const char* part :
         {"HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS"}) {
      flags.push_back(fmt::format("-U__CUDA_NO_{}__", part));
    }
  }
  return fill_in(
      kModule,
      {{"OP", section.op},
       {"NAMESPACE", space},
       {"DEVICE", comment_text(section.device)},
       {"DEVICE_TYPE", section.backend},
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
       {"FLAGS", python_list(flags)},
       {"DECLARATIONS", declarations},
       {"SIZES", join(sizes, ", ")},
       {"BINDINGS", bindings},
       {"SOURCE", in_triple_quotes(source.text)}});
}

}  // namespace tilebook::reports
