"""What a decorated kernel's results are compared with, and how closely."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._tune.reference import Bound

_STEPS = {"e4m3": 0.13, "e5m2": 0.26}  # between neighbouring values
_FLOATS = ("f16", "bf16", "f32", "f64", *_STEPS)


@dataclass(frozen=True)
class Checks:
    reference: Callable[..., Any] | None
    rtol: Bound
    atol: Bound

    def identity(self) -> str:
        """It changes with an edit to the reference or to a tolerance."""
        try:
            source = inspect.getsource(self.reference) if self.reference else ""
        except (OSError, TypeError):
            source = getattr(self.reference, "__qualname__", type(self.reference).__name__)
        return repr((source, self.rtol, self.atol))

    def tolerance(self, name: str, dtype: str, precision: float) -> dict[str, float]:
        """For the parameter `name`. Unless `atol` is given, it follows the size of the answer. Integers are exact."""
        rtol, atol = (
            each.get(name) if isinstance(each, Mapping) else each for each in (self.rtol, self.atol)
        )
        precision = precision if dtype in _FLOATS else 0.0
        relative = max(precision, _STEPS.get(dtype, 0.0)) if rtol is None else float(rtol)
        return (
            {"rtol": relative, "mtol": precision} if atol is None else {"rtol": relative, "atol": float(atol)}
        )
