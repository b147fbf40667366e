"""Copies of a call's tensors, which overlap where the originals do, and keep their alignment."""

import copy
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

from .._native import Error
from .._tune.arrays import ALIGNMENT
from .book import unlike, word

POISON = 0xFF  # NaN in every float type


def _replaced(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """An argument with each tensor in it changed."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, triton.TensorWrapper):
        return triton.TensorWrapper(_replaced(value.base, change), value.dtype)
    if isinstance(value, TensorDescriptor):
        value = copy.copy(value)
        value.base, value.block_shape = _replaced(value.base, change), list(value.block_shape)
    elif isinstance(value, tuple):
        items = [_replaced(each, change) for each in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return value


def tensor_in(value: Any) -> torch.Tensor:
    """The tensor of an argument that the kernel gets as a pointer or a descriptor."""
    while isinstance(value, triton.TensorWrapper | TensorDescriptor):
        value = value.base
    return value


def _bytes_of(tensor: torch.Tensor, whole: bool) -> torch.Tensor:
    """From its first element to its last, or else all of its storage."""
    flat = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
    span = 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    start = tensor.storage_offset() * tensor.itemsize
    return flat if whole else flat[start : start + span * tensor.itemsize]


@dataclass(eq=False)
class Region:
    """Tensors that overlap, which an op sees as one."""

    name: str
    start: int  # the address of the original
    end: int
    parts: list[torch.Tensor] = field(default_factory=list)  # of the original
    memory: torch.Tensor = field(init=False)

    def view(self, like: torch.Tensor, offset: int, memory: torch.Tensor) -> torch.Tensor:
        empty = torch.empty(0, dtype=like.dtype, device=like.device)
        return empty.set_(memory.untyped_storage(), offset // like.itemsize, like.shape, like.stride())

    def bits(self, tensor: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
        """The bytes of each element of a copied tensor, once each, in `memory` that is laid out as this region's."""
        width = tensor.itemsize
        shape = [size if step else 1 for size, step in zip(tensor.shape, tensor.stride(), strict=True)]
        steps = [step * width for step in tensor.stride()]
        return memory.as_strided([*shape, width], [*steps, 1], tensor.data_ptr() - self.memory.data_ptr())


class Copies:
    """With `whole`, it copies each tensor's storage, for a kernel that goes beyond the view that it is given.

    No region gets a name that is `taken`.
    """

    def __init__(self, named: Mapping[str, Any], whole: bool, taken: Collection[str]) -> None:
        found: list[tuple[str, torch.Tensor]] = []

        def note(name: str, tensor: torch.Tensor) -> torch.Tensor:
            if tensor.numel():
                found.append((name, tensor))
            return tensor

        for name, value in named.items():
            _replaced(value, lambda tensor, name=name: note(name, tensor))  # type: ignore[misc]
        if len(places := {str(tensor.device) for _, tensor in found}) > 1:
            raise Error(f"tilebook.autotune cannot take tensors on both {' and '.join(sorted(places))}")
        self.is_partial = any(
            _bytes_of(each, whole).numel() < each.untyped_storage().nbytes() for _, each in found
        )
        self.regions: list[Region] = []
        for name, part in sorted(((name, _bytes_of(each, whole)) for name, each in found), key=_address):
            start, end = part.data_ptr(), part.data_ptr() + part.numel()
            if not self.regions or start >= self.regions[-1].end:
                label = unlike(word(name), {*taken, *(each.name for each in self.regions)})
                self.regions.append(Region(label, start - start % ALIGNMENT, end))
            self.regions[-1].end = max(self.regions[-1].end, end)
            self.regions[-1].parts.append(part)
        for region in self.regions:
            region.memory = region.parts[0].new_zeros(region.end - region.start)
            for part in region.parts:
                region.memory[part.data_ptr() - region.start :][: part.numel()] = part
        # Addresses differ from run to run, so the op's tensors go by name.
        self.regions.sort(key=lambda region: region.name)

    def of(self, value: Any) -> Any:
        """An argument that refers to the copies."""
        return _replaced(value, self._copy)

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.numel():
            return tensor
        address = tensor.data_ptr()
        region = next(each for each in self.regions if each.parts[0].data_ptr() <= address < each.end)
        return region.view(tensor, address - region.start, region.memory)

    def place(self, tensor: torch.Tensor) -> tuple[Region, int]:
        """The region of a copied tensor, and its offset there in bytes."""
        for region in self.regions:
            if 0 <= (offset := tensor.data_ptr() - region.memory.data_ptr()) < region.memory.numel():
                return region, offset
        raise Error("tilebook.autotune cannot take a tensor that a configuration or a heuristic brings")


def _address(item: tuple[str, torch.Tensor]) -> int:
    return int(item[1].data_ptr())
