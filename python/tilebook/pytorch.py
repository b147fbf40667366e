"""Tuned kernels on PyTorch tensors: on the current stream, under `torch.compile`, and in CUDA graphs."""

import contextlib
import functools
import hashlib
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from ._dtypes import LIBRARY_NAMES
from ._launch import Call, Launcher, Tensor, TensorSpec, Weights
from ._lookup import Book, Options
from ._native import Error, NotInBook

__all__ = ["Kernel", "Layer"]

# Older versions of PyTorch lack some types. Formats of one byte may always be given as uint8.
_OURS = {getattr(torch, theirs): ours for ours, theirs in LIBRARY_NAMES.items() if hasattr(torch, theirs)}

# A kernel forgets its bound calls when it has this many.
_MOST_CALLS = 16384


def _torch_type(dtype: str) -> Any:
    return (
        torch.uint8 if dtype in ("e4m3", "e5m2", "e8m0", "e2m1x2") else getattr(torch, LIBRARY_NAMES[dtype])
    )


def stream_getter(device: torch.device) -> Callable[[], int]:
    """A function that gives the handle of the device's current stream."""
    if device.type == "cpu":
        return lambda: 0
    # Code that torch.compile generates uses this too, because the public way builds a Stream object.
    if raw := getattr(torch._C, "_cuda_getCurrentRawStream", None):
        return functools.partial(raw, device.index)
    return lambda: int(torch.cuda.current_stream(device).cuda_stream)


def resolve_device(device: "torch.device | str | None") -> torch.device:
    """The device as its tensors name it; by default the current GPU or else the CPU."""
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.empty(0, device=device).device


def device_id(device: torch.device) -> str:
    """The device as Tilebook names it."""
    backend = "hip" if torch.version.hip and device.type == "cuda" else device.type
    return f"{backend}:{device.index or 0}"


class _Names(NamedTuple):
    """An op's tensors, in the order in which the operators take them."""

    weights: list[str]
    inputs: list[str]  # those that are only read
    results: list[str]
    updated: list[str]  # the results that are read too


class Kernel:
    """One op on one device, by default the current GPU or else the CPU. It makes a `Layer` for each set of weights."""

    def __init__(
        self, book: Book, op: str, device: "torch.device | str | None" = None, options: Options | None = None
    ) -> None:
        self.device = resolve_device(device)
        self.launcher = Launcher(book, op, device_id(self.device), options)
        self.table = self.launcher.table
        self._adopt = functools.lru_cache(4096)(functools.partial(_adopt, self.launcher))
        self._names: _Names | None = None
        self._prepared: set[tuple[int, ...]] = set()
        self.stream = stream_getter(self.device)
        self.calls: dict[Hashable, Call] = {}  # each under all that its binding depends on

        # Graphs hold this name, so it depends on nothing that belongs to one process.
        meaning = repr((self.launcher.digest, replace(options or Options(), traits=self.table.traits)))
        self.name = f"{op}/{self.table.layout}/{hashlib.sha256(meaning.encode()).hexdigest()[:24]}"
        known = _kernels.setdefault((self.name, self.device), [])
        known.append(weakref.ref(self, known.remove))

    def __deepcopy__(self, memo: object) -> "Kernel":
        return self

    def names(self, shape: Sequence[int]) -> _Names:
        """They are the same for every shape that the op takes."""
        if self._names is None:
            specs = self.launcher.tensors(shape)
            roles = (("weight",), ("input",), ("output", "inout"), ("inout",))
            self._names = _Names(*([spec.name for spec in specs if spec.role in some] for some in roles))
        return self._names

    def prepare(self, largest: Sequence[int]) -> None:
        """Loads the variants for every dynamic size up to the one in `largest`, once for all layers of that shape."""
        if tuple(largest) not in self._prepared:
            self.launcher.prepare(largest)
            self._prepared.add(tuple(largest))

    def pack(self, largest: Sequence[int], /, **plain: torch.Tensor) -> "Layer":
        """Packs plain weights, and loads the variants for every dynamic size up to the one in `largest`."""
        specs = [spec for spec in self.launcher.tensors(largest) if spec.role == "weight"]
        packed = {
            spec.name: torch.empty(spec.shape, dtype=_torch_type(spec.dtype), device=self.device)
            for spec in specs
        }
        weights = self.launcher.pack(largest, self.views(plain), self.views(packed), self.stream())
        return Layer(self, largest, packed, weights)

    def adopt(self, layout: str, largest: Sequence[int], /, **packed: torch.Tensor) -> "Layer":
        """The same for weights that are already in the table's layout, such as a layer's `weights`. It copies nothing."""
        return Layer(self, largest, packed, self.launcher.adopt(layout, largest, self.views(packed)))

    def bind(self, shape: Sequence[int], packed: Mapping[str, torch.Tensor]) -> Weights:
        """Packed tensors as `launch` takes them. The caller keeps them alive."""
        return self._adopt(tuple(shape), tuple(self.views(packed).items()))

    def launch(
        self,
        shape: Sequence[int],
        weights: Weights | None,
        tensors: Mapping[str, torch.Tensor],
        scalars: Sequence[float] = (),
    ) -> None:
        """Runs the op on the current stream. `tensors` are its inputs and results, and `scalars` are in its order."""
        forms = [(name, each.shape, each.stride(), each.dtype, each.device) for name, each in tensors.items()]
        key = (weights, *shape, *forms)
        call = self.calls.get(key) or self.bind_call(key, shape, weights, tensors)
        self.run(call, [each.data_ptr() for each in tensors.values()], scalars)

    def bind_call(
        self,
        key: Hashable,
        shape: Sequence[int],
        weights: Weights | None,
        tensors: Mapping[str, torch.Tensor],
    ) -> Call:
        """Binds a call to tensors like these, and keeps it in `calls`."""
        if len(self.calls) >= _MOST_CALLS:
            self.calls.clear()
        call = self.calls[key] = self.launcher.bind(shape, weights, self.views(tensors))
        return call

    def run(self, call: Call, addresses: Sequence[int], scalars: Sequence[float] = ()) -> None:
        """Launches a bound call on the current stream."""
        if not call.workspace_bytes:
            return call(addresses, scalars, 0, self.stream())
        # PyTorch's allocator knows of streams and graphs, so each call has a workspace of its own.
        workspace = torch.empty(call.workspace_bytes, dtype=torch.uint8, device=self.device)
        return call(addresses, scalars, workspace.data_ptr(), self.stream())

    def views(self, tensors: Mapping[str, torch.Tensor]) -> dict[str, Tensor]:
        for name, tensor in tensors.items():
            if tensor.device != self.device:
                raise Error(f"tensor {name!r} is on {tensor.device}, not {self.device}")
        return {
            name: Tensor(each.data_ptr(), _OURS.get(each.dtype) or str(each.dtype), each.shape, each.stride())
            for name, each in tensors.items()
        }


def _adopt(launcher: Launcher, shape: Sequence[int], packed: Sequence[tuple[str, Tensor]]) -> Weights:
    return launcher.adopt(launcher.table.layout, shape, dict(packed))


class Layer:
    """Packed weights. Calling it runs the best variant for the size of its inputs."""

    def __init__(
        self, kernel: Kernel, largest: Sequence[int], tensors: dict[str, torch.Tensor], weights: Weights
    ) -> None:
        kernel.prepare(largest)
        self.kernel = kernel
        self.layout = kernel.table.layout
        self.weights = tensors
        self._packed = weights
        self._shape = list(largest)
        self._device = kernel.device
        self._position = kernel.table.dynamic
        self._dynamic = "" if self._position is None else kernel.table.dims[self._position]
        self._scalars = list(kernel.launcher.scalars)
        self._name = kernel.name
        self._weight_names = kernel.names(largest).weights

        # What `__call__` needs is plain data, so that torch.compile can trace it with a symbolic size.
        sizes = (1, 2, 67, 1048573, *largest)
        self._inputs: list[str] = []
        self._results: list[tuple[str, Any, list[int] | None, bool]] = []
        self._size_from: tuple[str, int] | None = None
        for specs in zip(*(self._specs(size) for size in sizes), strict=True):
            first = specs[0]
            extents = _extents(specs, sizes)
            if first.role != "output":
                self._inputs.append(first.name)
                if extents and -1 in extents and not self._size_from:
                    self._size_from = first.name, extents.index(-1)
            if first.role != "input":
                self._results.append((first.name, _torch_type(first.dtype), extents, first.role == "inout"))

    def __call__(self, /, *args: torch.Tensor, **named: Any) -> Any:
        """Takes the inputs in the op's order or by name, and gives the result, or a tuple of several.

        Scalars go by name, and a tensor that the traits leave out may be given as None. If no input has the
        dynamic dimension as an extent, name it too: `layer(x, M=8)`.
        """
        size = 0 if self._position is None else named.pop(self._dynamic, None)
        given = sorted([name for name, value in named.items() if value is not None])
        if len(args) > len(self._inputs) or given != sorted(self._inputs[len(args) :] + self._scalars):
            scalars = f", and the scalars {', '.join(self._scalars)}" if self._scalars else ""
            raise Error(f"the inputs are {', '.join(self._inputs)}{scalars}")
        values = [named[name] for name in self._scalars]
        inputs = {name: args[i] if i < len(args) else named[name] for i, name in enumerate(self._inputs)}
        if size is None:
            if not self._size_from or inputs[self._size_from[0]].dim() <= self._size_from[1]:
                raise Error(f"the inputs' shapes do not give {self._dynamic}")
            size = inputs[self._size_from[0]].shape[self._size_from[1]]

        results = []
        for name, dtype, extents, updated in self._results:
            if updated:
                results.append(inputs.pop(name))
            else:
                shape = (
                    self._shape_of(name, size)
                    if extents is None
                    else [size if extent < 0 else extent for extent in extents]
                )
                results.append(torch.empty(shape, dtype=dtype, device=self._device))
        read, weights = list(inputs.values()), [self.weights[name] for name in self._weight_names]
        if torch.compiler.is_compiling() or (
            torch.is_grad_enabled() and any(each.requires_grad for each in (*read, *results, *weights))
        ):
            numbers = values or [0]  # torch.export cannot save an empty list of numbers
            results = torch.ops.tilebook.launch(self._name, self._at(size), weights, read, results, numbers)
        else:
            results = _run(self.kernel, self._at(size), self._packed, read, results, values)
        return results[0] if len(results) == 1 else tuple(results)

    def _at(self, size: int) -> list[int]:
        shape = self._shape.copy()
        if self._position is not None:
            shape[self._position] = size
        return shape

    def _specs(self, size: int) -> list[TensorSpec]:
        return [
            spec
            for spec in self.kernel.launcher.tensors(self._at(size))
            if spec.role not in ("weight", "plain")
        ]

    def _shape_of(self, name: str, size: int) -> Sequence[int]:
        return next(spec.shape for spec in self._specs(int(size)) if spec.name == name)


def _extents(specs: Sequence[TensorSpec], sizes: Sequence[int]) -> list[int] | None:
    """A tensor's shape with -1 for the dynamic size; None if an extent is neither that nor a constant."""
    extents = []
    for values in zip(*(spec.shape for spec in specs), strict=True):
        if values != tuple(sizes) and len(set(values)) > 1:
            return None
        extents.append(values[0] if len(set(values)) == 1 else -1)
    return extents


def _run(
    kernel: Kernel,
    shape: Sequence[int],
    weights: Weights,
    inputs: list[torch.Tensor],
    results: list[torch.Tensor],
    scalars: Sequence[float],
) -> list[torch.Tensor]:
    """Fills `results`, except that those that are read too are copied first."""
    names = kernel.names(shape)
    written = {
        name: each.clone() if name in names.updated else each
        for name, each in zip(names.results, results, strict=True)
    }
    kernel.launch(shape, weights, dict(zip(names.inputs, inputs, strict=True)) | written, scalars)
    return list(written.values())


_kernels: "dict[tuple[str, torch.device], list[weakref.ref[Kernel]]]" = {}


def find_kernel(name: str, device: torch.device, shape: Sequence[int]) -> Kernel:
    """The newest live kernel of this name that has a variant for the shape."""
    known = _kernels.get((name, device), [])
    alive = [kernel for reference in known.copy() if (kernel := reference())]
    if not alive:
        raise Error(
            f"this graph needs the kernel {name} on {device}; first make a Kernel or a Linear from the book "
            "and the options that the graph was made with, and keep it"
        )
    for kernel in reversed(alive[1:]):
        with contextlib.suppress(NotInBook):
            kernel.launcher.workspace_bytes(shape)
            return kernel
    return alive[0]


def _refuse_gradient(gradient: torch.Tensor, shape: list[int], dtype: torch.dtype) -> torch.Tensor:
    raise Error("Tilebook's kernels have no gradient; use torch.no_grad(), or detach their inputs")


# torch.compile traces the backward pass even if nobody runs it, so the error must come from an operator.
torch.library.custom_op(
    "tilebook::no_gradient",
    _refuse_gradient,
    mutates_args=(),
    schema="(Tensor gradient, SymInt[] shape, ScalarType dtype) -> Tensor",
).register_fake(lambda gradient, shape, dtype: gradient.new_empty(shape, dtype=dtype))


def no_gradient(operator: Any) -> None:
    """Makes a backward pass through the operator raise."""

    def describe(argument: Any) -> Any:
        if isinstance(argument, torch.Tensor):
            return (argument.shape, argument.dtype) if argument.requires_grad else None
        is_tensors = isinstance(argument, list) and all(isinstance(each, torch.Tensor) for each in argument)
        return [describe(each) for each in argument] if is_tensors else None

    def remember(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.wanted = [describe(argument) for argument in inputs]

    def backward(ctx: Any, given: Any) -> tuple[Any, ...]:
        gradient = next(each for each in given if each is not None) if isinstance(given, list) else given

        def refuse(wanted: Any) -> Any:
            if isinstance(wanted, list):
                return [refuse(each) for each in wanted]
            return wanted and torch.ops.tilebook.no_gradient(gradient, *wanted)

        return tuple(refuse(wanted) for wanted in ctx.wanted)

    operator.register_autograd(backward, setup_context=remember)


def _launch(
    kernel: str,
    shape: list[int],
    weights: list[torch.Tensor],
    inputs: list[torch.Tensor],
    like: list[torch.Tensor],
    scalars: list[float],
) -> list[torch.Tensor]:
    """`like` has each result's first value if the op reads it, and else only its shape and type."""
    own = find_kernel(kernel, like[0].device, shape)
    names = own.names(shape)
    packed = own.bind(shape, dict(zip(names.weights, weights, strict=True)))
    pairs = zip(names.results, like, strict=True)
    results = [each if name in names.updated else torch.empty_like(each) for name, each in pairs]
    return _run(own, shape, packed, inputs, results, scalars if own.launcher.scalars else ())


_operator = torch.library.custom_op(
    "tilebook::launch",
    _launch,
    mutates_args=(),
    schema="(str kernel, SymInt[] shape, Tensor[] weights, Tensor[] inputs, Tensor[] like, "
    "Scalar[] scalars) -> Tensor[]",
)
_operator.register_fake(lambda *arguments: [torch.empty_like(each) for each in arguments[4]])
no_gradient(_operator)
