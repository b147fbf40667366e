"""Calls the user's reference in the user's process, so that any callable will do and its errors are the user's own."""

import contextlib
import inspect
import math
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._native import Error
from .arguments import Arguments
from .arrays import Array, is_array, is_tensor, numpy

Bound = float | Mapping[str, float] | None

# Rounding to the type takes a small part of each. Integers are exact.
_DEFAULT_TOLERANCES = {"f64": 1e-7, "f32": 1e-4, "f16": 2e-3, "bf16": 1.6e-2, "e4m3": 0.13, "e5m2": 0.26}
_FLOATS = ("f16", "bf16", "f32", "f64", "e4m3", "e5m2", "e8m0")


@dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float


def tolerances_of(arguments: Arguments, rtol: Bound, atol: Bound) -> dict[str, Tolerance]:
    """Each output's, from a number for all of them or a dict by name."""
    outputs = {name: each.dtype for name, each in arguments.tensors.items() if each.is_output}
    for bound in (rtol, atol):
        if isinstance(bound, Mapping) and (unknown := bound.keys() - outputs - set(arguments.absent)):
            raise Error(f"there is a tolerance for {min(unknown)!r}, which is not an output")

    def pick(bound: Bound, name: str, default: float) -> float:
        value = bound.get(name) if isinstance(bound, Mapping) else bound
        return default if value is None else float(value)

    defaults = {name: _DEFAULT_TOLERANCES.get(dtype, 0.0) for name, dtype in outputs.items()}
    return {
        name: Tolerance(pick(rtol, name, default), pick(atol, name, min(default, 1e-5)))
        for name, default in defaults.items()
    }


def parameters_of(reference: Callable[..., Any]) -> tuple[set[str], bool]:
    """The names that it takes by keyword, and whether it takes any other too."""
    try:
        # A PyTorch module's own signature is only (*args, **kwargs).
        parameters = inspect.signature(getattr(reference, "forward", reference)).parameters.values()
    except (TypeError, ValueError) as error:
        raise Error(f"the reference must be a Python function that takes keywords: {error}") from error
    names = {each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
    return names, any(each.kind == each.VAR_KEYWORD for each in parameters)


def call_reference(reference: Callable[..., Any], given: Mapping[str, Any]) -> Any:
    """Passes what it takes of `given`. It gets copies of the arrays, because it may work in place."""
    names, takes_any = parameters_of(reference)
    keywords = {
        name: value.detach().clone() if is_tensor(value) else value.copy() if is_array(value) else value
        for name, value in given.items()
        if takes_any or name in names
    }
    torch = sys.modules.get("torch")
    try:
        with torch.no_grad() if torch else contextlib.nullcontext():
            return reference(**keywords)
    except Exception as error:
        trace = "".join(traceback.format_tb(error.__traceback__)[1:])
        raise Error(f"the reference raised {type(error).__name__}: {error}\n{trace}".rstrip()) from error


@dataclass
class Answer:
    scalars: dict[str, float]
    outputs: dict[str, Array]  # each of its output's type and shape


def _values(array: Array) -> Any:
    """As a NumPy array of a type that NumPy can compute with. Packed formats stay bytes."""
    if array.dtype == "e2m1x2":
        return array.bits().astype("f4")
    wide = "float32" if array.width < 4 or array.dtype == "f32" else "float64"
    if is_tensor(array.value):
        return array.value.cpu().to(getattr(sys.modules["torch"], wide)).numpy()
    return array.value.astype(wide)


def _rounded(value: float, dtype: str) -> float:
    return float(numpy().float32(value)) if dtype == "f32" else value


class Reference:
    """Gives the right outputs for the call as it was given, and for other values of its scalars."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Mapping[str, Any],
        arguments: Arguments,
        tolerances: Mapping[str, Tolerance],
    ) -> None:
        self._function = function
        self._args = args
        self._arguments = arguments
        self._tolerances = tolerances

    def answers(self) -> list[Answer]:
        """The answer for the given scalars, and then one for other values, which a scalar that is baked in fails."""
        scalars = self._arguments.scalars
        first = self._answer({name: _rounded(each.value, each.dtype) for name, each in scalars.items()})
        for name in first.outputs:
            self._refuse_if_zeros_pass(name, first)
        other = first
        for index, name in enumerate(scalars):
            other = self._varied(other, name, index)
        return [first] if other is first else [first, other]

    def _varied(self, answer: Answer, name: str, index: int) -> Answer:
        """A smaller value keeps a probability valid. An epsilon or a far limit shows only near the data's size."""
        value, dtype = answer.scalars[name], self._arguments.scalars[name].dtype
        apart = index % 8 / 64  # two equal scalars become different, so a kernel cannot swap them
        for candidate in (value * (0.625 + apart), math.copysign(0.375 - apart, value), 4.0):
            with contextlib.suppress(Error):  # the reference need not take every value
                varied = self._answer(answer.scalars | {name: _rounded(candidate, dtype)})
                if any(self._apart(each, answer, varied) for each in answer.outputs):
                    return varied
        warnings.warn(
            f"no other value of {name} changed the reference's answer, so a kernel that ignores it would pass",
            stacklevel=4,
        )
        return answer

    def _apart(self, name: str, one: Answer, other: Answer) -> bool:
        """Whether no output is within the tolerance of both."""
        tolerance = self._tolerances[name]
        a, b = _values(one.outputs[name]), _values(other.outputs[name])
        with numpy().errstate(all="ignore"):
            return bool((abs(a - b) > 2 * tolerance.atol + tolerance.rtol * (abs(a) + abs(b))).any())

    def _refuse_if_zeros_pass(self, name: str, answer: Answer) -> None:
        """The sweep checks this too, but cannot tell the gaps of a flat tensor from its elements."""
        if not self._arguments.tensors[name].flat:
            return
        largest, tolerance = abs(_values(answer.outputs[name])).max(), self._tolerances[name]
        if 0 < largest <= tolerance.atol + tolerance.rtol * largest < math.inf:
            raise Error(
                f"the tolerance is larger than all of {name}, so a kernel that writes zeros would pass"
            )

    def _answer(self, scalars: dict[str, float]) -> Answer:
        arguments = self._arguments
        given: dict[str, Any] = arguments.traits | dict.fromkeys(arguments.absent)
        given |= {name: each.value for name, each in arguments.integers.items()} | scalars
        given |= {name: self._args[name] for name, each in arguments.tensors.items() if each.is_read}
        returned = call_reference(self._function, given)

        outputs = [name for name, each in arguments.tensors.items() if each.is_output]
        if not isinstance(returned, Mapping):
            if len(outputs) > 1 or returned is None:
                raise Error(f"the reference must return a dict with {', '.join(outputs)}")
            returned = {outputs[0]: returned}
        if missing := [name for name in outputs if name not in returned]:
            raise Error(f"the reference returned no {missing[0]!r}, only {list(returned)}")
        return Answer(scalars, {name: self._checked(name, returned[name]) for name in outputs})

    def _checked(self, name: str, value: Any) -> Array:
        """`value` in the type of the output `name`."""
        like, wanted = self._args[name], self._arguments.tensors[name]
        array = Array(f"the reference's {name}", value if is_array(value) else numpy().asarray(value))
        if array.shape != wanted.shape and not (array.shape == () and math.prod(wanted.shape) == 1):
            raise Error(f"the reference's {name} has the shape {list(array.shape)}, not {list(wanted.shape)}")
        if array.dtype in _FLOATS and (count := numpy().isnan(_values(array)).sum()):
            raise Error(f"the reference's {name} is NaN in {count} of its {math.prod(array.shape)} elements")
        if is_tensor(like):
            value = sys.modules["torch"].as_tensor(array.value).detach().to("cpu", like.dtype, copy=True)
        else:
            value = (_values(array) if is_tensor(array.value) else array.value).astype(like.dtype)
        converted = Array(name, value.reshape(wanted.shape))
        if wanted.dtype not in _FLOATS and (_values(converted) != _values(array)).any():
            raise Error(f"the reference's {name} has values that {wanted.dtype} cannot hold")
        return converted
