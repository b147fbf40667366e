"""Answers the tuner's requests about Triton families, as runner/process/python.hpp describes."""

import json
import os
import shutil
import struct
import sys
from typing import Any, BinaryIO

SOCKET = 3


def _read(stream: BinaryIO, size: int) -> bytearray:
    data = bytearray(stream.read(size))
    if len(data) != size:
        os._exit(0)
    return data


def _find_ptxas() -> None:
    """conda's Triton takes ptxas from the PATH, and has no second one for Blackwell."""
    os.environ["PATH"] = os.environ.get("PATH", "") + os.pathsep + os.path.dirname(sys.executable)
    nvidia = __import__("triton").knobs.nvidia
    try:
        _ = nvidia.ptxas_blackwell
    except RuntimeError:
        os.environ["TRITON_PTXAS_BLACKWELL_PATH"] = shutil.which("ptxas") or ""


def _answer(request: dict[str, Any], buffers: list[bytearray]) -> tuple[dict[str, Any], list[Any]]:
    os.environ["TRITON_INTERPRET"] = "1" if request["do"] == "interpret" else "0"
    try:
        from . import adapter, family
    except ImportError as error:
        return {
            "error": f"needs Triton, and {sys.executable} says: {error}; TILEBOOK_PYTHON names another"
        }, []
    if request["do"] == "interpret":
        from .interpreter import interpret

        answer = interpret(request, buffers)
        return answer, [] if answer else buffers
    try:
        if request["do"] == "compile":
            if request["arch"].startswith("sm_"):
                _find_ptxas()
            return family.compile_variant(request)
        return family.describe(request) if request["do"] == "describe" else {}, []
    except adapter.Unsupported as error:
        return {"error": f"Tilebook cannot launch a kernel with {error}"}, []
    except Exception as error:  # noqa: BLE001 - it is the source's
        return {"error": adapter.explain(error)}, []


def main() -> None:
    os.set_inheritable(SOCKET, False)
    with open(SOCKET, "rb") as reader, open(SOCKET, "wb", closefd=False) as writer:
        while True:
            request = json.loads(_read(reader, struct.unpack("<Q", _read(reader, 8))[0]))
            answer, following = _answer(request, [_read(reader, size) for size in request.get("sizes", [])])
            sys.stdout.flush()
            text = json.dumps(answer).encode()
            writer.writelines([struct.pack("<Q", len(text)), text, *following])
            writer.flush()
