"""A kernel's source, and the device that it runs on."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .._lookup import Device, local_devices
from .._native import Error

_SUFFIXES = {"cuda": ".cu", "hip": ".hip", "cpu": ".cpp"}
_BY_SUFFIX = {".cu": "cuda", ".cuh": "cuda", ".hip": "hip", ".cpp": "cpu", ".cc": "cpu", ".cxx": "cpu"}
_BY_LANGUAGE = {"cuda": "cuda", "hip": "hip", "cpu": "cpu", "cpp": "cpu", "c++": "cpu"}


@dataclass(frozen=True)
class Source:
    backend: str
    text: bytes
    path: Path | None  # None for source that was given as text

    @property
    def file_name(self) -> str:
        return self.path.name if self.path else "kernel" + _SUFFIXES[self.backend]


def read_source(source: str | os.PathLike[str], language: str | None) -> Source:
    backend = _BY_LANGUAGE.get(language.lower()) if language else None
    if language and not backend:
        raise Error(f"the language is cuda, hip or cpp, not {language!r}")
    if isinstance(source, str) and ("\n" in source or "{" in source) and not os.path.exists(source):
        if not backend:
            raise Error('source text needs language="cuda", "hip" or "cpp"')
        return Source(backend, source.encode(), None)
    path = Path(source)
    try:
        text = path.read_bytes()
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from error
    backend = backend or _BY_SUFFIX.get(path.suffix)
    if not backend:
        raise Error(f"{path} does not end in .cu, .hip or .cpp, so say which it is with language=")
    return Source(backend, text, path.resolve())


def choose_device(backend: str, wanted: object, places: Iterable[str]) -> Device:
    """The device that was asked for, or else the tensors' GPU, or else the back end's first."""
    if wanted is None:
        wanted = next((place for place in places if place != "cpu" and backend != "cpu"), backend)
    kind, _, index = str(wanted).partition(":")
    if kind == "cuda" and not index and (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        index = str(torch.cuda.current_device())
    if (kind, backend) == ("cuda", "hip"):  # PyTorch calls AMD's GPUs cuda too
        kind = "hip"
    if kind != backend:
        raise Error(f"the source is for {backend}, so it cannot run on {wanted}")
    devices = local_devices()
    for device in devices:
        if device.id in (kind, f"{kind}:{index or 0}"):
            return device
    raise Error(f"this machine has no {kind}:{index or 0}; it has {', '.join(each.id for each in devices)}")
