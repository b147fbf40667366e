// The Python text of the torch export.
#pragma once

#include <string_view>

namespace tilebook::reports {

inline constexpr std::string_view kTorchModule =
    R"py("""@OP@ for @DEVICE@, as Tilebook tuned it. It needs PyTorch and a compiler.

@SUMMARY@.

    layer = Layer(@SETUP@)  # builds the kernels once, and packs the weights
    @RESULTS@ = layer(@CALL@)

For weights that come with each call, already in the layout LAYOUT, there are run() and bind().
"""

import functools
import hashlib
import inspect
import shlex
@HIP_IMPORTS@
import torch
from torch.utils import cpp_extension

DEVICE_TYPE = "@DEVICE_TYPE@"
LAYOUT = @LAYOUT@
DIMS = @DIMS@
DYNAMIC = "@DYNAMIC@"
DYNAMIC_EXTENT = @FIND_SIZE@  # an input and an axis of it that has this size, if there are any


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
    """Compiles the kernels, or finds them in PyTorch's cache. Each set of compiler options has an extension."""
    return [_load(flags, source) for flags, source in BUILDS]


def _load(flags, source):
    name = "@NAMESPACE@_" + hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:12]
    flags = [shlex.quote(flag).replace("$", "$$") for flag in flags]  # for a shell, inside ninja
    options = {}
    if "no_implicit_headers" in inspect.signature(cpp_extension.load_inline).parameters:
        options["no_implicit_headers"] = True  # PyTorch's headers are most of the build time
@LOAD@

def _check_names(table, given, optional=()):
    for name, (_, use, _) in table.items():
        if name not in given and use not in optional:
            raise ValueError(f"the tensor {name} is missing")
    for name in given.keys() - table.keys():
        raise ValueError(f"there is no tensor {name}; there are {', '.join(table)}")


def _check(table, tensors, sizes):
    """Gives the device that all the tensors are on."""
    _check_names(table, tensors)
    device = next(iter(tensors.values())).device
    for name, (dtype, _, shape) in table.items():
        tensor, shape = tensors[name], shape(*sizes)
        fits = tensor.dtype == dtype or (dtype == torch.uint8 and tensor.element_size() == 1 and tensor.is_floating_point())
        if not fits or tuple(tensor.shape) != shape or tensor.device != device or device.type != DEVICE_TYPE:
            raise ValueError(f"{name} must be {dtype} {shape} on one {DEVICE_TYPE} device, not {tensor.dtype} {tuple(tensor.shape)} on {tensor.device}")
        if not tensor.is_contiguous() or tensor.data_ptr() % 16:
            raise ValueError(f"{name} must be contiguous and aligned to 16 bytes")
    return device


def _take_sizes(given):
    if DYNAMIC not in given and DYNAMIC_EXTENT:
        name, axis = DYNAMIC_EXTENT
        if name not in given:
            raise ValueError(f"the tensor {name} is missing")
        given[DYNAMIC] = given[name].size(axis)
    for dim in DIMS:
        if dim not in given:
            raise ValueError(f"the size {dim} is missing")
    return [given.pop(dim) for dim in DIMS]


def _with_outputs(table, given, sizes):
    _check_names(table, given, optional=["output"])
    device = next(iter(given.values())).device
    return given | {name: torch.empty(shape(*sizes), dtype=dtype, device=device) for name, (dtype, _, shape) in table.items() if name not in given}


def _call(function, pointers, sizes, device):
    if DEVICE_TYPE == "cpu":
        function(pointers, sizes@NO_STREAM@)
    elif torch.cuda.current_device() == device.index:
        function(pointers, sizes@STREAM@)
    else:
        with torch.cuda.device(device):
            _call(function, pointers, sizes, device)


def _bind(tensors, sizes):
    device = _check(RUN, tensors, sizes)
    order = [list(tensors).index(name) for name in RUN]
    kernels = next((each for each in build() if each.takes(sizes)), build()[0])  # or that one says why not
    workspace_bytes = kernels.workspace_bytes(sizes)

    def launch(*tensors):
        workspace = torch.empty(workspace_bytes, dtype=torch.uint8, device=device) if workspace_bytes else None
        pointers = [tensors[place].data_ptr() for place in order]
        pointers.append(workspace.data_ptr() if workspace_bytes else 0)
        _call(kernels.run, pointers, sizes, device)

    return launch


def bind(**given):
    """Checks one call, and gives a function that makes it again on other tensors.

    Give the dimensions, and every tensor of RUN, by name. The function takes tensors in that order. It reads only
    their addresses, so each must lie in memory as the one that was given here does.
    """
    return _bind(given, _take_sizes(given))


def run(**given):
    """Takes the dimensions and the tensors of RUN by name, and gives the result, or a tuple of several.

    An output that is left out is allocated. A tensor that is both read and written is changed in place.
    """
    sizes = _take_sizes(given)
    tensors = _with_outputs(RUN, given, sizes)
    _bind(tensors, sizes)(*tensors.values())
    results = tuple(tensors[name] for name, (_, use, _) in RUN.items() if use in ("output", "inout"))
    return results[0] if len(results) == 1 else results


class Layer:
    """Weights in the kernels' layout. Give every dimension but @DYNAMIC@, and the plain weights, by name."""

    def __init__(self, /, **given):
        self.sizes = {dim: given.pop(dim) for dim in DIMS if dim != DYNAMIC}
        kernels = build()[0]
        if PACK:
            device = next(iter(given.values())).device
            sizes = [self.sizes.get(dim, 1) for dim in DIMS]
            scratch = {n: torch.zeros(shape(*sizes), dtype=t, device=device) for n, (t, use, shape) in PACK.items() if use == "input"}
            packed = _with_outputs(PACK, {name: given[name] for name in PACK if name in given and PACK[name][1] == "weight"} | scratch, sizes)
            _call(kernels.pack, [packed[name].data_ptr() for name in PACK], sizes, _check(PACK, packed, sizes))
            given |= packed
        self.weights = {name: tensor for name, tensor in given.items() if name in RUN and RUN[name][1] == "weight"}

    def __call__(self, /, *args, **inputs):
        """Takes the inputs in the op's order or by name, and gives the result, or a tuple of several."""
        names = [name for name, (_, use, _) in RUN.items() if use in ("input", "inout")]
        inputs |= dict(zip(names[: len(args)], args, strict=True))
        if inputs.keys() - {DYNAMIC} != set(names):
            raise ValueError(f"the inputs are {', '.join(names)}")
        inputs |= {name: inputs[name].clone() for name in names if RUN[name][1] == "inout"}
        return run(**self.sizes, **self.weights, **inputs)


BINDING = r"""
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

namespace @NAMESPACE@ {
@DECLARATIONS@}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  using Addresses = const std::vector<std::uintptr_t>&;
  using Sizes = const std::vector<long long>&;
  module.def("takes", [](Sizes s) { return @NAMESPACE@::takes(@SIZES@); });
  module.def("workspace_bytes", [](Sizes s) { return @NAMESPACE@::workspace_bytes(@SIZES@); });
@BINDINGS@}
"""

# (compiler options, source)
BUILDS = [
@BUILDS@]
)py";

// The end of `_load`, in the order of Language.
inline constexpr std::string_view kTorchLoads[] = {
    R"py(    return cpp_extension.load_inline(name, source + BINDING, extra_cflags=flags, extra_ldflags=["-fopenmp"], **options)
)py",
    R"py(    return cpp_extension.load_inline(name, BINDING, source, extra_cuda_cflags=flags, **options)
)py",
    R"py(    # PyTorch replaces CUDA's names and macros in a source that it is given, but not in a file of this extension.
    folder = pathlib.Path(os.environ.get("TORCH_EXTENSIONS_DIR") or cpp_extension.get_default_build_root(), name + "_source")
    if not (folder / "kernels.inc").exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"{os.uname().nodename}.{os.getpid()}"
        draft.write_text(source)
        draft.replace(folder / "kernels.inc")
    with unittest.mock.patch.dict(os.environ, PYTORCH_ROCM_ARCH=@ARCH@):  # or it builds for other chips too
        return cpp_extension.load_inline(name, BINDING, "#include <kernels.inc>\n", extra_cuda_cflags=flags, extra_include_paths=[str(folder)], **options)
)py"};

}  // namespace tilebook::reports
