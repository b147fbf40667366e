"""Runs an op's Python reference and input sets for a measuring worker.

python_process.cpp is the other side. This needs NumPy, and PyTorch only
for a module that imports it. It ends when the worker closes the socket.
"""

from __future__ import annotations

import ast
import inspect
import json
import linecache
import math
import os
import struct
import sys
import traceback
import types
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

SOCKET = 3

Spec = Mapping[str, Any]  # a tensor's name, dtype and shape

# How NumPy holds each dtype. A format that it lacks is held as its bits.
STORAGE = {
    **{f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
    "f16": "f2",
    "f32": "f4",
    "f64": "f8",
    "bool": "?",
    "bf16": "u2",
    **dict.fromkeys(("e4m3", "e5m2", "e8m0", "e2m1x2"), "u1"),
}
IN_TORCH = {"bf16": "bfloat16", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}


class BadAnswer(Exception):
    """The function returned something else than its op describes."""


def widen(bits: Any, dtype: str) -> Any:
    """The float32 values of a format in IN_TORCH."""
    import numpy as np

    if dtype == "bf16":
        return (bits.astype("u4") << 16).view("f4")
    if dtype == "e5m2":
        return (bits.astype("u2") << 8).view("f2").astype("f4")
    size = (bits & 0x7F).astype("u2")
    values = np.where(size == 0x7F, np.nan, (size << 7).view("f2").astype("f4") * 256)
    return np.where(bits & 0x80, -values, values).astype("f4")


def narrow(values: Any, dtype: str) -> Any:
    """The reverse. Ties go to even, and E4M3, which has no infinity, saturates."""
    import numpy as np

    if dtype == "bf16":
        bits = values.astype("f4").view("u4")
        return ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype("u2")
    steps = widen(np.arange(0x7F if dtype == "e4m3" else 0x7D, dtype="u1"), dtype).astype("f8")
    steps[np.isinf(steps)] = 65536
    ties = (steps[:-1] + steps[1:]) / 2
    below, above = (np.searchsorted(ties, np.abs(values), side) for side in ("left", "right"))
    return (np.where(below % 2 == 0, below, above) | np.signbit(values) << 7).astype("u1")


def to_argument(data: bytearray, spec: Spec, device: str | None) -> Any:
    """A PyTorch tensor on `device`, or a NumPy array if that is None."""
    import numpy as np

    dtype = spec["dtype"]
    array = np.frombuffer(data, STORAGE[dtype])
    if device is None:
        return (widen(array, dtype) if dtype in IN_TORCH else array).reshape(spec["shape"])
    torch = sys.modules["torch"]
    tensor = torch.from_numpy(array.view("i2") if dtype == "bf16" else array)
    if dtype in IN_TORCH:
        tensor = tensor.view(getattr(torch, IN_TORCH[dtype]))
    return tensor.reshape(spec["shape"]).to(device)


def to_bytes(value: Any, spec: Spec) -> bytes:
    """Checks what a function gave for a tensor, and rounds it to the tensor's type."""
    import numpy as np

    name, dtype, shape = spec["name"], spec["dtype"], tuple(spec["shape"])
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy()
    array = np.asarray(value)
    if array.shape != shape:
        raise BadAnswer(f"returned {name} with the shape {array.shape}, and the op's is {shape}")
    if array.dtype.name.startswith(("bfloat", "float8")):
        array = array.astype("f4")
    if array.dtype.kind not in "biuf":
        raise BadAnswer(f"returned {name} with elements of {array.dtype}, which are not real numbers")
    array = array.reshape(-1)
    if array.dtype.kind == "f" and (count := np.count_nonzero(np.isnan(array))):
        first = [int(at) for at in np.unravel_index(np.argmax(np.isnan(array)), shape)]
        raise BadAnswer(f"returned NaN in {count} of the {array.size} elements of {name}, first at {first}")
    with np.errstate(all="ignore"):
        if dtype in IN_TORCH and array.dtype != STORAGE[dtype]:
            array = narrow(array, dtype)
        stored = array.astype(STORAGE[dtype])
    if stored.dtype.kind != "f" and not np.array_equal(stored, array):
        raise BadAnswer(f"returned {name} with values that {dtype} cannot hold")
    return bytes(stored.tobytes())


def imports_torch(source: str, module: types.ModuleType) -> bool:
    names = [value.__name__ for value in vars(module).values() if isinstance(value, types.ModuleType)]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names.append(node.module or "")
    return any(name.partition(".")[0] == "torch" for name in names)


def torch_device(worker_device: str) -> str:
    torch = __import__("torch")
    kind, _, index = worker_device.partition(":")
    if kind not in ("cuda", "hip") or not torch.cuda.is_available():
        return "cpu"
    # A reference must not be less exact than the kernels that it judges.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.cuda.set_device(int(index or 0))
    return f"cuda:{index or 0}"


def load(file: str, source: str, loaded: dict[tuple[str, str], types.ModuleType]) -> types.ModuleType:
    """Runs the text that the tuner read, which a recheck takes from the book."""
    if (file, source) not in loaded:
        module = types.ModuleType(f"tilebook_function_{len(loaded)}")
        module.__file__ = file
        sys.modules[module.__name__] = module
        sys.path.insert(0, os.path.dirname(file))
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))  # noqa: S102
        loaded[file, source] = module
    return loaded[file, source]


def from_text(text: str) -> bool | int | str:
    if text in ("true", "false"):
        return text == "true"
    return int(text) if text.lstrip("-").isdigit() else text


def call(function: Callable[..., Any], keywords: dict[str, Any]) -> Any:
    """Leaves out the keywords that the function does not take."""
    parameters = inspect.signature(function).parameters
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        keywords = {name: value for name, value in keywords.items() if name in parameters}
    return function(**keywords)


def run(request: Spec, module: types.ModuleType, inputs: list[bytearray]) -> dict[str, bytes]:
    function = getattr(module, request["function"], None)
    if not callable(function):
        raise BadAnswer("is not a function in that file")
    device = torch_device(request["device"]) if imports_torch(request["source"], module) else None
    keywords = {**request["numbers"], **dict.fromkeys(request["absent"])}
    keywords.update({name: from_text(text) for name, text in request["traits"].items()})
    for scalar in request["scalars"]:
        keywords[scalar["name"]] = (float if scalar["dtype"][0] == "f" else from_text)(scalar["text"])
    for spec, data in zip(request["given"], inputs, strict=True):
        keywords[spec["name"]] = to_argument(data, spec, device)

    answer = call(function, keywords)
    wanted = {spec["name"]: spec for spec in request["wanted"]}
    if not isinstance(answer, Mapping):
        raise BadAnswer(f"returned a {type(answer).__name__}, not a dict with {', '.join(wanted)}")
    for name in wanted if request["is_reference"] else ():
        if answer.get(name) is None:
            raise BadAnswer(f"returned no {name}")
    for name in () if request["is_reference"] else answer:
        if name not in wanted and name not in request["absent"]:
            raise BadAnswer(f"returned {name!r}, which is none of the inputs {', '.join(wanted)}")
    return {name: to_bytes(answer[name], spec) for name, spec in wanted.items() if name in answer}


def explain(error: BaseException, function: Any) -> str:
    """A line that says what went wrong, and then where in the user's code."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    what = "".join(traceback.format_exception_only(type(error), error)).rstrip()
    summary = f"raised {type(error).__name__}: {str(error).partition(chr(10))[0]}"
    if isinstance(error, BadAnswer):
        summary, what = str(error), ""
        if code := getattr(function, "__code__", None):
            frames = [traceback.FrameSummary(code.co_filename, code.co_firstlineno, code.co_name)]
    elif isinstance(error, ImportError):
        summary += f" (in {sys.executable}; TILEBOOK_PYTHON names another interpreter)"
    lines = ["Traceback (most recent call last):\n", *traceback.format_list(frames)] if frames else []
    return f"{summary}\n{''.join(lines)}{what}".rstrip()


def read(stream: BinaryIO, size: int) -> bytearray:
    data = bytearray(stream.read(size))
    if len(data) != size:
        os._exit(0)
    return data


def serve(reader: BinaryIO, writer: BinaryIO) -> None:
    loaded: dict[tuple[str, str], types.ModuleType] = {}
    while True:
        request = json.loads(read(reader, struct.unpack("<Q", read(reader, 8))[0]))
        widths = [int(STORAGE[spec["dtype"]][1:] or 1) for spec in request["given"]]
        inputs = [
            read(reader, math.prod(spec["shape"]) * width)
            for spec, width in zip(request["given"], widths, strict=True)
        ]
        module, made = None, {}
        answer: dict[str, Any] = {}
        try:
            module = load(request["file"], request["source"], loaded)
            made = run(request, module, inputs)
            answer["made"] = [{"name": name, "bytes": len(data)} for name, data in made.items()]
        except BaseException as error:  # noqa: BLE001 - even an exit is the function's fault
            fault = explain(error, getattr(module, request["function"], None))
            answer["fault"] = fault.encode(errors="replace").decode()
        torch = sys.modules.get("torch")
        answer["on_gpu"] = bool(torch and torch.cuda.is_initialized())
        if torch and answer["on_gpu"] and "fault" not in answer:
            torch.cuda.empty_cache()
        sys.stdout.flush()
        text = json.dumps(answer).encode()
        writer.writelines([struct.pack("<Q", len(text)), text, *made.values()])
        writer.flush()


if __name__ == "__main__":
    os.set_inheritable(SOCKET, False)
    with open(SOCKET, "rb") as requests, open(SOCKET, "wb", closefd=False) as answers:
        serve(requests, answers)
