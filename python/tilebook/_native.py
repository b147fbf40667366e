"""Finds libtilebook.so and declares <tilebook/tilebook.h> to ctypes."""

import ctypes
import functools
import operator
import os
import shutil
import sys
import weakref
from collections.abc import Iterator, Sequence
from ctypes import c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NoReturn

MAX_RANK = 8
LIBRARY = "libtilebook.so.0"


class Error(RuntimeError):
    """What Tilebook raises. The message is one line that names the cause."""


class NotInBook(Error):
    """The book is sound, but has no answer."""


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Sized(ctypes.Structure):
    """Every struct begins with its size."""

    _fields_ = _fields(c_size_t, "size")

    def __init__(self, *fields: object) -> None:
        super().__init__(ctypes.sizeof(self), *fields)


class COptions(Sized):
    _fields_ = (
        _fields(c_char_p, "layout cache fallback_arch")
        + _fields(c_int32, "reproducible exact_only")
        + _fields(c_int64, "calls")
        + _fields(c_char_p, "traits inputs")
    )


class CDevice(Sized):
    _fields_ = _fields(c_char_p, "id name arch")


class CTableInfo(Sized):
    _fields_ = (
        _fields(c_char_p, "op device layout cache")
        + _fields(c_size_t, "rank dynamic")
        + _fields(c_char_p * MAX_RANK, "dims")
        + _fields(c_char_p, "traits inputs")
    )


class CChoice(Sized):
    _fields_ = (
        _fields(c_char_p, "family params origin")
        + _fields(c_double, "time_us")
        + _fields(c_int32, "exact provisional reproducible stale")
    )


class CTensor(Sized):
    _fields_ = (
        _fields(c_char_p, "name")
        + _fields(c_void_p, "data")
        + _fields(c_int32, "dtype rank")
        + _fields(ctypes.POINTER(c_int64), "shape strides")
    )


class CTensorSpec(Sized):
    _fields_ = (
        _fields(c_char_p, "name")
        + _fields(c_int32, "role dtype")
        + _fields(c_size_t, "rank")
        + _fields(c_int64 * MAX_RANK, "shape")
        + _fields(c_size_t, "bytes")
        + _fields(c_int32, "strided")
    )


class CValue(ctypes.Union):
    _fields_ = _fields(c_double, "real") + _fields(c_int64, "integer")


class CScalar(Sized):
    _fields_ = _fields(c_char_p, "name") + _fields(c_int32, "is_real") + _fields(CValue, "value")


class CScalarSpec(Sized):
    _fields_ = _fields(c_char_p, "name") + _fields(c_int32, "dtype")


# Each function's parameters: a pointer, a size_t or an int64_t.
_PARAMETERS = {
    "local_device": "np",
    "book_open": "pp",
    "book_free": "p",
    "book_op": "pnp",
    "book_device": "ppnp",
    "table_open": "ppppp",
    "table_free": "p",
    "table_describe": "pp",
    "table_best": "ppnp",
    "launcher_open": "ppppp",
    "launcher_free": "p",
    "launcher_table": "p",
    "launcher_tensor": "ppnnp",
    "launcher_scalar": "pnp",
    "launcher_stream": "p",
    "prepare": "ppnip",
    "workspace_bytes": "ppnp",
    "pack": "ppnpnpnpp",
    "adopt": "pppnpnp",
    "weights_free": "p",
    "launch_with": "ppnppnpnpnp",
    "bind": "ppnppnp",
    "call_free": "p",
    "call_workspace_bytes": "p",
    "call_launch": "ppppnp",
    "memory_upload": "ppnp",
    "memory_data": "p",
    "memory_download": "pp",
    "memory_free": "p",
}


def installed(relative: str) -> Path | None:
    """A file of the installation that TILEBOOK_LIBRARY is in, or this package's own, or that of `tuner` on the PATH."""
    own = [
        Path(folder, "_prefix/lib/any") for folder in sys.modules["tilebook"].__path__
    ]  # two, if it is editable
    members = [os.environ.get("TILEBOOK_LIBRARY"), *own, shutil.which("tuner")]
    places = (Path(member).resolve().parent.parent / relative for member in members if member)
    return next((place for place in places if place.exists()), None)


@functools.cache
def library() -> ctypes.CDLL:
    path = os.environ.get("TILEBOOK_LIBRARY") or installed(f"lib/{LIBRARY}") or LIBRARY
    try:
        loaded = ctypes.CDLL(str(path))
    except OSError as error:
        raise Error(f"cannot load Tilebook's library: {error}; TILEBOOK_LIBRARY may name it") from error
    kinds = {"p": c_void_p, "n": c_size_t, "i": c_int64}
    for name, parameters in _PARAMETERS.items():
        getattr(loaded, f"tilebook_{name}").argtypes = [kinds[letter] for letter in parameters]
    loaded.tilebook_last_error.restype = c_char_p
    loaded.tilebook_call_workspace_bytes.restype = c_size_t
    for name in ("launcher_table", "launcher_stream", "memory_data"):
        getattr(loaded, f"tilebook_{name}").restype = c_void_p
    return loaded


def check(status: int) -> None:
    if status != 0:
        raise (NotInBook if status == 1 else Error)(decode(library().tilebook_last_error()))


def encode(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise Error(f"{text!r} has a null character")
    return encoded


def decode(text: bytes | None) -> str:
    return os.fsdecode(text or b"")


def sizes(values: Sequence[int]) -> "ctypes.Array[c_int64]":
    array = (c_int64 * len(values))(*values)
    if array[:] != [operator.index(value) for value in values]:  # ctypes wraps silently
        raise Error(f"{tuple(values)} does not fit in 64 bits")
    return array


def listed(function: Any, kind: Any, *arguments: object) -> Iterator[Any]:
    """What a function gives for the indices from 0, until it finds none."""
    for index in range(2**31):
        item = kind()
        status = function(*arguments, index, ctypes.byref(item))
        if status == 1:
            return
        check(status)
        yield item


class Handle:
    """Owns what a function creates in its last parameter."""

    def __init__(self, create: Any, free: Any, *arguments: object) -> None:
        self.pointer = c_void_p()
        check(create(*arguments, ctypes.byref(self.pointer)))
        finalizer: Any = weakref.finalize(self, free, self.pointer)
        finalizer.atexit = False  # other threads and exit hooks may still use it

    def __deepcopy__(self, memo: object) -> "Handle":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Tilebook handle belongs to one process; open the book in each")
