"""Runs layers that have one input as one product, inside a model whose code calls each of them by itself."""

import torch

from .linear import Linear

# Such layers lie in one module, under these names. tuner/shapes/fp4_layers.cpp has the same rule.
_GROUPS = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"), ("w1", "w3"))


def group_of(layer: str) -> tuple[str, int]:
    """A name that the layer shares with those that have its input, and its place among them."""
    parent, _, own = layer.rpartition(".")
    if "cross_attn" not in parent and "encoder_attn" not in parent:  # there the keys have another input
        for group in _GROUPS:
            if own in group:
                return f"{parent}.{'+'.join(group)}", group.index(own)
    return layer, 0


class Part(torch.nn.Module):
    """Stands for one of the layers that a `Linear` merges.

    The first part that is called runs the product, and leaves the others' outputs for them. Each takes its own once,
    and only for the very tensor that it was computed from, so parts may be called in any order and on any thread.
    """

    def __init__(
        self, merged: Linear, index: int, waiting: dict[int, tuple[torch.Tensor, int, torch.Tensor]]
    ):
        super().__init__()
        self.merged = merged
        self.in_features = merged.in_features
        self.out_features = merged.parts[index]
        self._index = index
        self._parts = merged.parts
        self._waiting = waiting

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        version = 0 if torch.compiler.is_compiling() or x.is_inference() else x._version
        left = self._waiting.pop(self._index, None)
        if left is not None and left[0] is x and left[1] == version:
            return left[2]
        outputs: tuple[torch.Tensor, ...] = self.merged(x).split_with_sizes(self._parts, -1)
        for index, y in enumerate(outputs):
            if index != self._index:
                self._waiting[index] = x, version, y
        return outputs[self._index]

    def extra_repr(self) -> str:
        return f"{self.in_features} -> {self.out_features}"


def parts_of(layer: Linear) -> list[torch.nn.Module]:
    """A module for each of the layers that were merged."""
    if len(layer.parts) == 1:
        return [layer]
    waiting: dict[int, tuple[torch.Tensor, int, torch.Tensor]] = {}
    return [Part(layer, index, waiting) for index in range(len(layer.parts))]
