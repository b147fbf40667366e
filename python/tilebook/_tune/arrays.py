"""One view of NumPy arrays and PyTorch tensors. It imports neither until it is given one."""

import math
import sys
from typing import Any

from .._dtypes import dtype_name
from .._native import Error

ALIGNMENT = 16  # of every tensor, and of a strided tensor's rows


def numpy() -> Any:
    try:
        import numpy
    except ImportError as error:
        raise Error("tilebook.tune needs NumPy, also for PyTorch tensors") from error
    return numpy


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: object) -> bool:
    return is_tensor(value) or isinstance(value, numpy().ndarray)


class Array:
    """An argument's type, shape and place in memory. Strides count elements."""

    def __init__(self, name: str, value: Any) -> None:
        if not is_array(value):
            raise Error(f"{name} is a {type(value).__name__}, not a NumPy array or a PyTorch tensor")
        dtype = dtype_name(value.dtype)
        if dtype is None:
            raise Error(f"{name} holds {value.dtype}, which Tilebook does not know")
        self.value = value
        self.dtype = dtype
        self.shape: tuple[int, ...] = tuple(value.shape)
        self.width: int = value.itemsize
        if is_tensor(value):
            self.device = str(value.device)
            self.strides: tuple[int, ...] = value.stride()
        else:
            if any(step < 0 or step % self.width for step in value.strides):
                raise Error(
                    f"{name} has strides of {value.strides} bytes, which are negative or split an element"
                )
            self.device = "cpu"
            self.strides = tuple(step // self.width for step in value.strides)

    @property
    def address(self) -> int:
        return int(self.value.data_ptr() if is_tensor(self.value) else self.value.ctypes.data)

    @property
    def span(self) -> int:
        """The elements from the first to the last, with the gaps between."""
        return 1 + sum((size - 1) * step for size, step in zip(self.shape, self.strides, strict=True))

    @property
    def steps(self) -> dict[int, int]:
        """The strides that matter, by dimension: those of sizes above 1."""
        return {dim: step for dim, step in enumerate(self.strides) if self.shape[dim] > 1}

    @property
    def is_dense(self) -> bool:
        return all(step == math.prod(self.shape[dim + 1 :]) for dim, step in self.steps.items())

    @property
    def has_aligned_rows(self) -> bool:
        """Whether a manifest's `strided = true` allows these strides."""
        rows = self.strides[:-1]
        return (
            bool(rows) and self.strides[-1] == 1 and all(step * self.width % ALIGNMENT == 0 for step in rows)
        )

    def bits(self) -> Any:
        """A NumPy view of the elements as unsigned integers. For a tensor on a GPU it is a copy."""
        value = self.value
        if is_tensor(value):
            integers = getattr(sys.modules["torch"], f"int{8 * self.width}")
            value = value.detach().cpu().view(integers).numpy()
        return value.view(f"u{self.width}")

    def within(self, memory: Any) -> Any:
        """The view with this array's shape and strides of `memory`, a flat NumPy array of its span."""
        steps = [step * self.width for step in self.strides]
        return numpy().lib.stride_tricks.as_strided(memory, self.shape, steps)
