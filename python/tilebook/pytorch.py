"""Tuned kernels on PyTorch tensors: on the current stream, under `torch.compile`, and in CUDA graphs."""

import functools
import itertools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ._launch import Launcher, Tensor, TensorSpec, Weights
from ._lookup import Book, Options
from ._native import Error

__all__ = ["Kernel", "Layer"]

# PyTorch's names, which older versions do not all have. Formats of one byte may always be given as uint8.
_TYPE_NAMES = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e8m0": "float8_e8m0fnu",
    "e2m1x2": "float4_e2m1fn_x2",
}
_OURS = {getattr(torch, theirs): ours for ours, theirs in _TYPE_NAMES.items() if hasattr(torch, theirs)}


def _torch_type(dtype: str) -> Any:
    return torch.uint8 if dtype in ("e4m3", "e8m0", "e2m1x2") else getattr(torch, _TYPE_NAMES[dtype])


def resolve_device(device: "torch.device | str | None") -> torch.device:
    """The device as its tensors name it; by default the current GPU or else the CPU."""
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.empty(0, device=device).device


class Kernel:
    """One op on one device, by default the current GPU or else the CPU. It makes a `Layer` for each set of weights."""

    def __init__(
        self, book: Book, op: str, device: "torch.device | str | None" = None, options: Options | None = None
    ) -> None:
        self.device = resolve_device(device)
        backend = "hip" if torch.version.hip and self.device.type == "cuda" else self.device.type
        self.launcher = Launcher(book, op, f"{backend}:{self.device.index or 0}", options)
        self.table = self.launcher.table
        self._adopt = functools.lru_cache(4096)(functools.partial(_adopt, self.launcher))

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

    def launch(self, shape: Sequence[int], weights: Weights, tensors: Mapping[str, torch.Tensor]) -> None:
        """Runs the op on the current stream. `tensors` are its inputs and results."""
        # PyTorch's allocator knows of streams and graphs, so each call has a workspace of its own.
        needed = self.launcher.workspace_bytes(shape)
        workspace = torch.empty(needed, dtype=torch.uint8, device=self.device)
        self.launcher.launch(
            shape, weights, self.views(tensors), (workspace.data_ptr(), needed), self.stream()
        )

    def stream(self) -> int:
        return 0 if self.device.type == "cpu" else int(torch.cuda.current_stream(self.device).cuda_stream)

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
        kernel.launcher.prepare(largest)
        self.kernel = kernel
        self.layout = kernel.table.layout
        self.weights = tensors
        self._packed = weights
        self._shape = list(largest)
        self._device = kernel.device
        self._dynamic = kernel.table.dims[kernel.table.dynamic]
        self._number = next(_numbers)
        _layers[self._number] = self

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

        If no input has the dynamic dimension as an extent, name it too: `layer(x, M=8)`.
        """
        size = named.pop(self._dynamic, None)
        if len(args) > len(self._inputs) or sorted(named) != sorted(self._inputs[len(args) :]):
            raise Error(f"the inputs are {', '.join(self._inputs)}")
        inputs = {name: args[i] if i < len(args) else named[name] for i, name in enumerate(self._inputs)}
        if size is None:
            if not self._size_from or inputs[self._size_from[0]].dim() <= self._size_from[1]:
                raise Error(f"the inputs' shapes do not give {self._dynamic}")
            size = inputs[self._size_from[0]].shape[self._size_from[1]]

        results = []
        for name, dtype, extents, read in self._results:
            if read:
                results.append(inputs.pop(name).clone())
            else:
                shape = (
                    self._shape_of(name, size)
                    if extents is None
                    else [size if extent < 0 else extent for extent in extents]
                )
                results.append(torch.empty(shape, dtype=dtype, device=self._device))
        launch = torch.ops.tilebook.launch if torch.compiler.is_compiling() else _launch
        launch(self._number, size, [tensor.detach() for tensor in inputs.values()], results)
        return results[0] if len(results) == 1 else tuple(results)

    def _at(self, size: int) -> list[int]:
        shape = self._shape.copy()
        shape[self.kernel.table.dynamic] = size
        return shape

    def _specs(self, size: int) -> list[TensorSpec]:
        return [
            spec
            for spec in self.kernel.launcher.tensors(self._at(size))
            if spec.role not in ("weight", "plain")
        ]

    def _shape_of(self, name: str, size: int) -> Sequence[int]:
        return next(spec.shape for spec in self._specs(int(size)) if spec.name == name)

    def _run(self, size: int, tensors: list[torch.Tensor]) -> None:
        results = [result[0] for result in self._results]
        names = [name for name in self._inputs if name not in results] + results
        self.kernel.launch(self._at(size), self._packed, dict(zip(names, tensors, strict=True)))


def _extents(specs: Sequence[TensorSpec], sizes: Sequence[int]) -> list[int] | None:
    """A tensor's shape with -1 for the dynamic size; None if an extent is neither that nor a constant."""
    extents = []
    for values in zip(*(spec.shape for spec in specs), strict=True):
        if values != tuple(sizes) and len(set(values)) > 1:
            return None
        extents.append(values[0] if len(set(values)) == 1 else -1)
    return extents


# An operator takes only tensors and numbers, so it finds its layer by a number.
_numbers = itertools.count()
_layers: "weakref.WeakValueDictionary[int, Layer]" = weakref.WeakValueDictionary()


def _launch(layer: int, size: int, inputs: list[torch.Tensor], results: list[torch.Tensor]) -> None:
    _layers[layer]._run(size, inputs + results)


_operator = torch.library.custom_op(
    "tilebook::launch",
    _launch,
    mutates_args=["results"],
    schema="(SymInt layer, SymInt size, Tensor[] inputs, Tensor(a!)[] results) -> ()",
)
_operator.register_fake(lambda *_: None)
