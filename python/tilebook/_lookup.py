"""Books, tables and choices."""

import os
import re
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p
from dataclasses import dataclass

from . import _native as native
from ._dtypes import dtype_name
from ._native import decode, encode, library

Params = dict[str, int | bool | str]


def parse_params(text: str) -> Params:
    """`AXIS=1,OTHER=true` with typed values."""
    params: Params = {}
    for setting in filter(None, text.split(",")):
        name, _, value = setting.partition("=")
        whole = re.fullmatch(r"-?[0-9]+", value)
        params[name] = int(value) if whole else {"true": True, "false": False}.get(value, value)
    return params


def format_params(params: Mapping[str, object]) -> str:
    """The inverse of `parse_params`, sorted by name. A value may also be an array library's dtype."""
    settings = []
    for name, value in sorted(params.items()):
        text = str(value).lower() if isinstance(value, bool) else dtype_name(value) or str(value)
        if re.search("[,=]", name + text):
            raise native.Error(f"{name!r} = {text!r} has a comma or an equals sign")
        settings.append(f"{name}={text}")
    return ",".join(settings)


@dataclass(frozen=True)
class Device:
    id: str
    name: str
    arch: str


def local_devices() -> list[Device]:
    """This machine's devices, GPUs first and the CPU last. A book knows each by its `name`."""
    found = native.listed(library().tilebook_local_device, native.CDevice)
    return [Device(decode(each.id), decode(each.name), decode(each.arch)) for each in found]


@dataclass(frozen=True)
class Options:
    """Which answers a table gives."""

    layout: str | None = None  # by default the one that covers most shapes, then the fastest
    cache: str = "cold"
    reproducible: bool = False  # only variants whose launches agree bit for bit
    exact_only: bool = False  # no answer for a shape that was not tuned
    fallback_arch: str | None = None  # if the book lacks the device, take one of this architecture
    calls: int | None = None  # timed after each flush; by default the number that covers most shapes
    traits: Mapping[str, object] | str = (
        ""  # {"T": torch.float16, "causal": True}; the rest have their defaults
    )
    inputs: str | None = None  # the input set that was timed; by default the op's first

    def __post_init__(self) -> None:
        if not isinstance(self.traits, str):  # as text, the options can be hashed
            object.__setattr__(self, "traits", format_params(self.traits))


def native_options(options: Options | None) -> native.COptions:
    given = options or Options()
    texts = map(encode, (given.layout or "", given.cache, given.fallback_arch or ""))
    key = given.calls or 0, encode(str(given.traits)), encode(given.inputs or "")
    return native.COptions(*texts, given.reproducible, given.exact_only, *key)


@dataclass(frozen=True)
class Choice:
    family: str
    params: Params
    time_us: float  # an estimate unless the choice is exact
    exact: bool
    provisional: bool
    reproducible: bool
    origin: str
    stale: bool  # the time is that of an earlier build


class Table:
    """The answers for one op on one device, with one layout, cache mode, set of traits and input set."""

    def __init__(self, owner: native.Handle, pointer: object) -> None:
        self._owner = owner
        self._pointer = pointer
        info = native.CTableInfo()
        native.check(library().tilebook_table_describe(pointer, byref(info)))
        self.op = decode(info.op)
        self.device = decode(info.device)
        self.layout = decode(info.layout)
        self.cache = decode(info.cache)
        self.dims = tuple(decode(name) for name in info.dims[: info.rank])
        # Which dimension changes from call to call, if any does.
        self.dynamic: int | None = info.dynamic if info.dynamic < info.rank else None
        self.traits = parse_params(decode(info.traits))
        self.inputs = decode(info.inputs)  # empty for the op's first set

    def best(self, shape: Sequence[int]) -> Choice | None:
        """The winner of a tuned shape, a guess for another, or None if no variant is valid for it."""
        found = native.CChoice()
        status = library().tilebook_table_best(self._pointer, native.sizes(shape), len(shape), byref(found))
        if status == 1:
            return None
        native.check(status)
        flags = bool(found.exact), bool(found.provisional), bool(found.reproducible)
        return Choice(
            decode(found.family),
            parse_params(decode(found.params)),
            found.time_us,
            *flags,
            decode(found.origin),
            bool(found.stale),
        )


def book_path() -> str:
    """The book of a decorated kernel, and of a model that is given none."""
    return os.environ.get("TILEBOOK_DB") or "tilebook.db"


class Book:
    """A book's short lists as they were when it was opened."""

    def __init__(self, path: str | os.PathLike[str] = "tilebook.db") -> None:
        self.handle = native.Handle(library().tilebook_book_open, library().tilebook_book_free, encode(path))
        self.path = os.path.abspath(path)

    @classmethod
    def shipped(cls) -> "Book":
        """The book that is installed with the tuner: winners for the H100."""
        path = native.installed("share/tilebook/shipped.db")
        if path is None:
            raise native.Error("this Tilebook was installed without the tuner, and so has no shipped book")
        return cls(path)

    def ops(self) -> list[str]:
        return [
            decode(op.value)
            for op in native.listed(library().tilebook_book_op, c_char_p, self.handle.pointer)
        ]

    def devices(self, op: str = "") -> list[str]:
        found = native.listed(library().tilebook_book_device, c_char_p, self.handle.pointer, encode(op))
        return [decode(name.value) for name in found]

    def table(self, op: str, device: str | None = None, options: Options | None = None) -> Table:
        """`device` is a name in the book, or an id such as "cuda:0"; by default this machine's first."""
        if device is None or device not in self.devices():
            here = local_devices()
            device = (
                here[0].name if device is None else {each.id: each.name for each in here}.get(device, device)
            )
        arguments = (self.handle.pointer, encode(op), encode(device), byref(native_options(options)))
        handle = native.Handle(library().tilebook_table_open, library().tilebook_table_free, *arguments)
        return Table(handle, handle.pointer)
