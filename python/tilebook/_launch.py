"""Packing and launching on raw addresses, for any array library."""

import ctypes
import numbers
import struct
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_size_t, c_void_p
from dataclasses import dataclass
from typing import NamedTuple

from . import _native as native
from ._dtypes import BY_CODE, REAL_SCALARS
from ._lookup import Book, Options, Table, native_options
from ._native import check, decode, encode, library, sizes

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
    bytes: int  # if it is dense
    strided: bool = False  # its rows may be any multiple of 16 bytes apart


class Weights(native.Handle):
    """An op's weights in one layout, on one device."""


class Memory(native.Handle):
    """Memory on a launcher's device, for callers whose arrays are on the host."""

    @property
    def address(self) -> int:
        return int(library().tilebook_memory_data(self.pointer) or 0)

    def download(self, address: int) -> None:
        """Waits for the launcher's own stream, and copies all of it to the host."""
        check(library().tilebook_memory_download(self.pointer, address))


class Call:
    """A launch with its variant chosen and its tensors' types, shapes and strides checked. Threads may share it."""

    def __init__(self, handle: native.Handle, tensors: int, scalars: Mapping[str, str]) -> None:
        self._handle = handle
        self._pointer = handle.pointer
        self._launch = library().tilebook_call_launch
        self._scalars = scalars
        # Packing bytes costs a fraction of filling a ctypes array, and leaves nothing that threads share.
        self._pack_addresses = struct.Struct(f"{tensors}P").pack
        codes = ("d" if kind in REAL_SCALARS else "Q" if kind == "u64" else "q" for kind in scalars.values())
        self._pack_scalars = struct.Struct("".join(codes)).pack
        self.workspace_bytes: int = library().tilebook_call_workspace_bytes(handle.pointer)

    def __call__(
        self, addresses: Sequence[int], scalars: Sequence[float] = (), workspace: int = 0, stream: int = 0
    ) -> None:
        """Addresses are in the order that `bind` got, and scalars in that of `Launcher.scalars`.

        `workspace` is the address of at least `workspace_bytes` bytes.
        """
        try:
            pointers, values = self._pack_addresses(*addresses), self._pack_scalars(*scalars)
        except struct.error as error:
            wanted = ", ".join(f"{name} ({kind})" for name, kind in self._scalars.items()) or "none"
            raise native.Error(f"bad addresses or scalars: {error}; the op's scalars are {wanted}") from error
        if status := self._launch(self._pointer, pointers, values, workspace, self.workspace_bytes, stream):
            check(status)


def _array(tensors: Mapping[str, Tensor]) -> tuple["ctypes.Array[native.CTensor]", int]:
    items = []
    for name, (address, dtype, shape, strides) in tensors.items():
        if dtype not in BY_CODE:
            raise native.Error(f"tensor {name!r} is {dtype}, which Tilebook does not know")
        if strides and len(strides) != len(shape):
            raise native.Error(f"tensor {name!r} needs a stride for each dimension, or none")
        steps = sizes(strides) if strides else None
        items.append(
            native.CTensor(encode(name), address, BY_CODE.index(dtype), len(shape), sizes(shape), steps)
        )
    return (native.CTensor * len(items))(*items), len(items)


def _scalar_array(scalars: Mapping[str, float]) -> tuple["ctypes.Array[native.CScalar]", int]:
    items: list[native.CScalar] = []
    for name, value in scalars.items():
        if isinstance(value, numbers.Integral):
            items.append(native.CScalar(encode(name), False, native.CValue(integer=sizes([int(value)])[0])))
        elif isinstance(value, numbers.Real):
            items.append(native.CScalar(encode(name), True, native.CValue(real=float(value))))
        else:
            raise native.Error(f"scalar {name!r} is a {type(value).__name__}, not a number")
    return (native.CScalar * len(items))(*items), len(items)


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
        specs = native.listed(library().tilebook_launcher_scalar, native.CScalarSpec, self._handle.pointer)
        self.scalars = {decode(spec.name): BY_CODE[spec.dtype] for spec in specs}  # each one's type

    def _on(self, shape: Sequence[int]) -> tuple[object, object, int]:
        return self._handle.pointer, sizes(shape), len(shape)

    def tensors(self, shape: Sequence[int]) -> list[TensorSpec]:
        """Every tensor that `launch`, `pack` and `adopt` take for this shape."""
        return [
            TensorSpec(
                decode(spec.name),
                _ROLES[spec.role],
                BY_CODE[spec.dtype],
                tuple(spec.shape[: spec.rank]),
                spec.bytes,
                bool(spec.strided),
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
        scalars: Mapping[str, float] | None = None,
    ) -> None:
        """`workspace` is an address and a number of bytes. Every scalar of the op must be given."""
        given = (weights.pointer if weights else None, *_array(tensors), *_scalar_array(scalars or {}))
        check(library().tilebook_launch_with(*self._on(shape), *given, *workspace, stream))

    def bind(self, shape: Sequence[int], weights: Weights | None, tensors: Mapping[str, Tensor]) -> Call:
        """Chooses the variant and checks the tensors once, for many launches. Their addresses are ignored."""
        arguments = (*self._on(shape), weights.pointer if weights else None, *_array(tensors))
        handle = native.Handle(library().tilebook_bind, library().tilebook_call_free, *arguments)
        return Call(handle, len(tensors), self.scalars)

    def upload(self, address: int, size: int) -> Memory:
        """Copies host memory to new memory on the device. With an address of 0 it only allocates."""
        arguments = (self._handle.pointer, address, size)
        return Memory(library().tilebook_memory_upload, library().tilebook_memory_free, *arguments)

    def own_stream(self) -> int:
        """The stream that `Memory.download` waits for."""
        return int(library().tilebook_launcher_stream(self._handle.pointer) or 0)
