"""What `tune` returns: the results, and a way to launch the winner."""

import filecmp
import html
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .._display import Rows, html_table, text_table
from .._launch import Call, Launcher, Tensor
from .._lookup import Choice, Device, format_params
from .._native import Error
from .arrays import ALIGNMENT, Array, is_tensor, numpy
from .manifests import Manifests

_MOST_CALLS = 1024  # bound calls that are remembered


class Tuned:
    """A tuned kernel. Calling it launches the winner, on arrays of the sizes and types that it was tuned with."""

    def __init__(
        self,
        manifests: Manifests,
        folder: Path,
        device: Device,
        launcher: Launcher,
        winner: Choice,
        results: Rows,
    ) -> None:
        self.op = manifests.op  # its name in the book
        self.shape = manifests.arguments.shape
        self.device = device
        self.params = winner.params
        self.time_us = winner.time_us
        self.results = results  # a dict for each variant: the fastest first, and the failures last
        self._manifests = manifests
        self._arguments = manifests.arguments
        self._launcher = launcher
        self._calls: dict[tuple[object, ...], Call] = {}
        self._stream: Callable[[], int] | None = None
        self._folder = folder
        weakref.finalize(self, _remove, folder, os.getpid())

    def __call__(self, /, *args: Any, **named: Any) -> None:
        """Takes the arguments of `tune` by name or in order, except expressions. Numbers default to the tuned ones."""
        arguments = self._arguments
        if args:
            if len(args) > len(arguments.order) or named.keys() & arguments.order[: len(args)]:
                raise Error(f"the arguments are {', '.join(arguments.order)}, once each")
            named.update(zip(arguments.order, args, strict=False))
        try:
            values = [named.pop(name) for name in arguments.tensors]
        except KeyError as missing:
            raise Error(f"the array {missing.args[0]} is missing") from None
        scalars = [named.pop(name, scalar.value) for name, scalar in arguments.scalars.items()]
        for name, value in named.items():
            self._check_unchanged(name, value)

        if self.device.id.startswith("cpu") or not all(is_tensor(each) and each.is_cuda for each in values):
            self._launch_from_host(values, scalars)
        else:
            self._launch_on_gpu(values, scalars)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes the op, its family, the source and the captured data, for `tuner --kernels FOLDER`."""
        with tempfile.TemporaryDirectory() as scratch:
            self._manifests.write_portable(Path(scratch))
            # The portable manifests take the place of those that the sweep had.
            files = {each.name: each for place in (self._folder, Path(scratch)) for each in place.iterdir()}
            for name, file in files.items():
                target = Path(folder, name)
                if not overwrite and target.exists() and not filecmp.cmp(file, target, shallow=False):
                    raise Error(f"{target} exists and differs; save(..., overwrite=True) replaces it")
            Path(folder).mkdir(parents=True, exist_ok=True)
            for name, file in files.items():
                shutil.copyfile(file, Path(folder, name))

    def __repr__(self) -> str:
        variant = format_params(self.params) or "one variant"
        return f"<{self._manifests.name}: {variant}, {self.time_us:.2f} µs on {self.device.name}>"

    def __str__(self) -> str:
        return f"{repr(self)[1:-1]}\n{text_table(self.results)}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{html_table(self.results)}"

    def _check_unchanged(self, name: str, value: Any) -> None:
        """The winner was verified only with these, and its grid and its tensors' sizes go with them."""
        arguments = self._arguments
        if name in arguments.integers:
            tuned = arguments.integers[name].value
            same = value == tuned
        elif name in arguments.absent:
            tuned, same = None, value is None
        elif name in arguments.traits:
            tuned = arguments.traits[name]
            same = format_params({name: value}) == format_params({name: tuned})
        else:
            raise Error(f"there is no argument {name!r}; a launch takes {', '.join(arguments.order)}")
        if not same:
            raise Error(f"this kernel was tuned for {name} = {tuned}; call tune again for another value")

    def _described(self, values: list[Any]) -> dict[str, Array]:
        arrays = {}
        for (name, tuned), value in zip(self._arguments.tensors.items(), values, strict=True):
            array = arrays[name] = Array(name, value)
            if (array.dtype, array.shape) != (tuned.dtype, tuned.shape):
                raise Error(
                    f"{name} is {array.dtype} {list(array.shape)}, and this kernel was tuned for "
                    f"{tuned.dtype} {list(tuned.shape)}; call tune again"
                )
            if not tuned.strided and array.steps != tuned.steps:
                raise Error(f"{name} has the strides {array.strides}, which this kernel was not tuned for")
            if tuned.is_output and not is_tensor(value) and not value.flags.writeable:
                raise Error(f"the output {name} is read-only")
        return arrays

    def _bind(self, key: tuple[object, ...], arrays: Mapping[str, Array]) -> Call:
        tensors = {}
        for name, tuned in self._arguments.tensors.items():
            strides = arrays[name].strides if tuned.strided else None
            tensors[name] = Tensor(0, tuned.dtype, tuned.declared_shape, strides)
        if len(self._calls) >= _MOST_CALLS:
            self._calls.clear()
        call = self._calls[key] = self._launcher.bind(self.shape, None, tensors)
        return call

    def _launch_on_gpu(self, tensors: list[Any], scalars: list[float]) -> None:
        key = tuple([(each.shape, each.stride(), each.dtype, each.device) for each in tensors])
        call = self._calls.get(key)
        if call is None:
            arrays = self._described(tensors)
            for name, array in arrays.items():
                if array.device.partition(":")[2] != self.device.id.partition(":")[2]:
                    raise Error(f"{name} is on {array.device}, and this kernel was tuned on {self.device.id}")
            call = self._bind(key, arrays)
        if self._stream is None:
            from ..pytorch import stream_getter

            self._stream = stream_getter(tensors[0].device)
        addresses = [each.data_ptr() for each in tensors]
        if not call.workspace_bytes:
            return call(addresses, scalars, 0, self._stream())
        workspace = tensors[0].new_empty(call.workspace_bytes, dtype=sys.modules["torch"].uint8)
        return call(addresses, scalars, workspace.data_ptr(), self._stream())

    def _launch_from_host(self, values: list[Any], scalars: list[float]) -> None:
        """An array that the kernel cannot use where it lies is copied to the device, and an output back."""
        arrays = self._described(values)
        on_cpu = self.device.id.startswith("cpu")
        for name, array in arrays.items():
            if array.device != "cpu":
                others = "this kernel runs on the CPU" if on_cpu else "not every array is on the kernel's GPU"
                raise Error(f"{name} is on {array.device}, but {others}")
        key = tuple(array.strides for array in arrays.values())
        call = self._calls.get(key) or self._bind(key, arrays)

        launcher = self._launcher
        copies = {
            name: launcher.upload(array.address, array.span * array.width)
            for name, array in arrays.items()
            if not on_cpu or array.address % ALIGNMENT
        }
        workspace = launcher.upload(0, call.workspace_bytes) if call.workspace_bytes else None
        addresses = [
            copies[name].address if name in copies else each.address for name, each in arrays.items()
        ]
        call(addresses, scalars, workspace.address if workspace else 0, launcher.own_stream())
        for name, copy in copies.items():
            if self._arguments.tensors[name].is_output:
                # Only its own elements go back, because another output may lie in its gaps.
                array = arrays[name]
                memory = numpy().empty(array.span, f"u{array.width}")
                copy.download(memory.ctypes.data)
                array.bits()[...] = array.within(memory)


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave it to its parent
        shutil.rmtree(folder, ignore_errors=True)
