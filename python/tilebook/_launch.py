"""Packing and launching on raw addresses, for any array library."""

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_size_t, c_void_p
from dataclasses import dataclass
from typing import NamedTuple

from . import _native as native
from ._lookup import Book, Options, Table, native_options
from ._native import check, decode, encode, library, sizes

_DTYPES = (
    "i8",
    "u8",
    "i16",
    "u16",
    "i32",
    "u32",
    "i64",
    "u64",
    "f16",
    "bf16",
    "f32",
    "f64",
    "e4m3",
    "e8m0",
    "e2m1x2",
)
_ROLES = ("input", "output", "inout", "weight", "plain")


class Tensor(NamedTuple):
    """The caller's memory, which the caller keeps alive. Strides count elements, and none means dense."""

    address: int
    dtype: str  # as a manifest writes it: "bf16"
    shape: Sequence[int]
    strides: Sequence[int] | None = None


@dataclass(frozen=True)
class TensorSpec:
    name: str
    role: str  # input, output, inout, weight (in the table's layout) or plain (what `pack` takes)
    dtype: str
    shape: tuple[int, ...]
    bytes: int


class Weights(native.Handle):
    """An op's weights in one layout, on one device."""


def _array(tensors: Mapping[str, Tensor]) -> tuple["ctypes.Array[native.CTensor]", int]:
    items = []
    for name, (address, dtype, shape, strides) in tensors.items():
        if dtype not in _DTYPES:
            raise native.Error(f"tensor {name!r} is {dtype}, which Tilebook does not know")
        if strides and len(strides) != len(shape):
            raise native.Error(f"tensor {name!r} needs a stride for each dimension, or none")
        steps = sizes(strides) if strides else None
        items.append(
            native.CTensor(encode(name), address, _DTYPES.index(dtype), len(shape), sizes(shape), steps)
        )
    return (native.CTensor * len(items))(*items), len(items)


class Launcher:
    """One op on one device, such as "cuda:0". Its methods are those of the C++ class."""

    def __init__(self, book: Book, op: str, device: str = "", options: Options | None = None) -> None:
        arguments = (book.handle.pointer, encode(op), encode(device), byref(native_options(options)))
        self._handle = native.Handle(
            library().tilebook_launcher_open, library().tilebook_launcher_free, *arguments
        )
        table = c_void_p(library().tilebook_launcher_table(self._handle.pointer))
        self.table = Table(self._handle, table)
        digest = c_char_p()
        check(library().tilebook_table_digest(table, byref(digest)))
        self.digest = decode(digest.value)  # launchers that share it compute the same

    def _on(self, shape: Sequence[int]) -> tuple[object, object, int]:
        return self._handle.pointer, sizes(shape), len(shape)

    def tensors(self, shape: Sequence[int]) -> list[TensorSpec]:
        """Every tensor that `launch`, `pack` and `adopt` take for this shape."""
        return [
            TensorSpec(
                decode(spec.name),
                _ROLES[spec.role],
                _DTYPES[spec.dtype],
                tuple(spec.shape[: spec.rank]),
                spec.bytes,
            )
            for spec in native.listed(
                library().tilebook_launcher_tensor, native.CTensorSpec, *self._on(shape)
            )
        ]

    def prepare(self, largest: Sequence[int], smallest: int = 1) -> int:
        """Loads every variant for a range of the dynamic dimension, and gives the most workspace that any takes."""
        most = c_size_t()
        check(library().tilebook_prepare(*self._on(largest), smallest, byref(most)))
        return most.value

    def workspace_bytes(self, shape: Sequence[int]) -> int:
        needed = c_size_t()
        check(library().tilebook_workspace_bytes(*self._on(shape), byref(needed)))
        return needed.value

    def pack(
        self,
        shape: Sequence[int],
        plain: Mapping[str, Tensor],
        packed: Mapping[str, Tensor] | None = None,
        stream: int = 0,
    ) -> Weights:
        """Packs plain weights into `packed`, or else into new memory that the result owns."""
        targets = (None, 0) if packed is None else _array(packed)
        return Weights(
            library().tilebook_pack,
            library().tilebook_weights_free,
            *self._on(shape),
            *_array(plain),
            *targets,
            stream,
        )

    def adopt(self, layout: str, shape: Sequence[int], packed: Mapping[str, Tensor]) -> Weights:
        """Takes weights that are already in the table's layout, with no copy."""
        arguments = (self._handle.pointer, encode(layout), sizes(shape), len(shape), *_array(packed))
        return Weights(library().tilebook_adopt, library().tilebook_weights_free, *arguments)

    def launch(
        self,
        shape: Sequence[int],
        weights: Weights | None,
        tensors: Mapping[str, Tensor],
        workspace: tuple[int, int] = (0, 0),
        stream: int = 0,
    ) -> None:
        """`workspace` is an address and a number of bytes."""
        check(
            library().tilebook_launch(
                *self._on(shape), weights.pointer if weights else None, *_array(tensors), *workspace, stream
            )
        )
