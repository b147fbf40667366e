"""Writes a call as the files that the tuner reads: an op, a family, and the captured arrays."""

import hashlib
import json
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._dtypes import dtype_name
from .._native import Error
from .arguments import Arguments, TensorArgument
from .arrays import Array, numpy
from .reference import Answer, Tolerance
from .source import Source

_STEP_KEYS = ("grid", "block", "cluster", "smem", "items", "threads")
_POISON = 0xFF  # NaN in every float type
_GAP = 0x55  # between an output's elements: no NaN, as it is compared, and unlike what a kernel would write


def _toml(value: Any) -> str:
    if isinstance(value, numpy().generic):
        value = value.item()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, numbers.Real):
        return repr(value)
    if isinstance(value, str | os.PathLike):
        return json.dumps(os.fspath(value), ensure_ascii=False).replace("\x7f", "\\u007f")
    if name := dtype_name(value):
        return _toml(name)
    if isinstance(value, Mapping):
        return "{ " + ", ".join(_settings(value)) + " }"
    if isinstance(value, Iterable):
        return "[" + ", ".join(map(_toml, value)) + "]"
    raise Error(f"a manifest cannot hold {value!r}; write an expression as a string")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_]+", name) else _toml(name)


def _settings(table: Mapping[str, Any]) -> list[str]:
    return [f"{_key(name)} = {_toml(value)}" for name, value in table.items() if value is not None]


def document(keys: Mapping[str, Any]) -> str:
    """TOML with a [table] for each dict, and a [[table]] for each in a list of them."""
    plain, sections = {}, []
    for name, value in keys.items():
        if isinstance(value, Mapping):
            sections += ["", f"[{_key(name)}]", *_settings(value)] if value else []
        elif isinstance(value, list) and all(isinstance(each, Mapping) for each in value):
            sections += [line for each in value for line in ("", f"[[{_key(name)}]]", *_settings(each))]
        else:
            plain[name] = value
    return "\n".join([*_settings(plain), *sections]) + "\n"


def npy_type(dtype: str, width: int) -> str:
    """How a .npy file holds elements of `width` bytes. Those that NumPy lacks are unsigned integers."""
    return f"{dtype[0] if dtype[0] in 'fi' else 'b' if dtype == 'bool' else 'u'}{width}"


def _memory(tensor: TensorArgument, given: Array, content: Array | None) -> Any:
    """What the op's tensor holds if the argument holds `content`, or else poison, as a .npy file stores it."""
    np = numpy()
    if tensor.flat:
        byte = 1 if tensor.dtype == "bool" else _GAP if tensor.is_output else _POISON
        bits = np.full(tensor.flat * given.width, byte, "u1").view(f"u{given.width}")
        given.within(bits)[...] = content.bits() if content else np.iinfo(bits.dtype).max
    else:
        bits = np.ascontiguousarray((content or given).bits())
    return bits.view(npy_type(tensor.dtype, given.width))


@dataclass(frozen=True)
class Manifests:
    """One call as an op with one family."""

    name: str
    kernel: str
    source: Source
    arguments: Arguments
    tolerances: Mapping[str, Tolerance]
    other_scalars: Mapping[str, float]

    @property
    def op(self) -> str:
        """Its name in the book. Captured arrays verify no other sizes, so each kind of call is an op of its own."""
        arguments = self.arguments
        traits = {name: _toml(value) for name, value in sorted(arguments.traits.items())}
        scalars = {name: each.dtype for name, each in arguments.scalars.items()}
        tensors = {
            name: (each.dtype, each.shape, each.is_output, each.is_read, each.strided or each.steps)
            for name, each in arguments.tensors.items()
        }
        integers = {name: each.value for name, each in arguments.integers.items()}
        call = json.dumps([self.source.backend, tensors, integers, scalars, arguments.absent, traits])
        return f"{self.name}_{hashlib.sha256(call.encode()).hexdigest()[:10]}"

    def write(self, folder: Path, args: Mapping[str, Any], answers: list[Answer]) -> None:
        """All that the sweep reads. A source file is compiled where it lies, so that errors name it."""
        digest = hashlib.sha256()
        for name, tensor in self.arguments.tensors.items():
            given = Array(name, args[name])
            if tensor.is_read or tensor.flat:
                numpy().save(
                    folder / f"{name}.npy", _memory(tensor, given, given if tensor.is_read else None)
                )
            for index, answer in enumerate(answers if tensor.is_output else []):
                memory = _memory(tensor, given, answer.outputs[name])
                numpy().save(folder / f"{name}.answer{index}.npy", memory)
                digest.update(memory)
        # The digest is a part of the reference's code, so that other answers make the sweep verify again.
        recorded = {"scalars": [each.scalars for each in answers], "outputs": list(answers[0].outputs)}
        text = Path(__file__).with_name("recorded.py").read_text()
        (folder / "reference.py").write_text(f"{text}\n\nDIGEST = {digest.hexdigest()!r}\n")
        (folder / "answers.json").write_text(json.dumps(recorded))
        if self.source.path is None:
            (folder / self.source.file_name).write_bytes(self.source.text)
        self._write_manifests(folder, self.op, self.source.path or self.source.file_name, [])

    def write_portable(self, folder: Path) -> None:
        """The manifests under the plain name, and a copy of the source, whose own headers stay where they are."""
        (folder / self.source.file_name).write_bytes(self.source.text)
        has_headers = self.source.path and re.search(rb'#\s*include\s*"', self.source.text)
        headers = [self.source.path.parent] if self.source.path and has_headers else []
        self._write_manifests(folder, self.name, self.source.file_name, headers)

    def _write_manifests(self, folder: Path, op: str, source: Path | str, headers: list[Path]) -> None:
        keys = dict(self.arguments.keys)
        step = {name: keys.pop(name, None) for name in _STEP_KEYS}
        keys["include"] = headers + keys.get("include", [])
        family = {"name": op, "op": op, "backend": self.source.backend, "source": source, **keys}
        family["step"] = [{"kernel": self.kernel, **step, "args": self.arguments.step_args}]
        (folder / "family.toml").write_text(document(family), encoding="utf-8")
        (folder / "op.toml").write_text(document(self._op_keys(op)), encoding="utf-8")

    def _op_keys(self, op: str) -> dict[str, Any]:
        arguments = self.arguments
        values = {name: each.value for name, each in arguments.integers.items()}
        tensors: list[dict[str, Any]] = [
            {
                "name": name,
                "dtype": tensor.dtype,
                "shape": tensor.declared_shape,
                "strided": tensor.strided or None,
                "output": tensor.is_output or None,
                "file": f"{name}.npy" if tensor.is_read or tensor.flat else None,
            }
            for name, tensor in arguments.tensors.items()
        ]
        return {
            "name": op,
            "description": f"one call of {self.kernel}, captured by tilebook.tune",
            "dims": arguments.dims,
            "dynamic": False,
            "require": [f"{name} == {values[name]}" for name in arguments.dims],
            "traits": {name: [value] for name, value in arguments.traits.items()},
            "let": {name: value for name, value in values.items() if name not in arguments.dims},
            "tensor": tensors + [{"name": name, "when": False} for name in arguments.absent],
            "scalar": [
                {"name": name, "dtype": each.dtype, "value": each.value, "other": self.other_scalars[name]}
                for name, each in arguments.scalars.items()
            ],
            "tolerance": [{"output": name, **vars(each)} for name, each in self.tolerances.items()],
            "reference": {"python": "reference.py:forward"},
            "suite": {"captured": {"shapes": ["x".join(map(str, arguments.shape)) or "-"]}},
        }
