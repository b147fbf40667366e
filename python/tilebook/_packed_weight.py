"""What a model's code finds where it looks for the `weight` of a linear layer that Tilebook has replaced."""

from dataclasses import dataclass
from typing import Any, NoReturn

import torch

from ._native import Error


@dataclass(frozen=True)
class PackedWeight:
    """Many models read a weight's type or device. Its values exist only packed, so any use of them is refused."""

    layer: str
    shape: torch.Size
    dtype: torch.dtype
    device: torch.device

    def _refusal(self) -> str:
        layer = vars(self).get("layer")  # a copy is asked for attributes before it has any
        return f"Tilebook cannot serve {layer}: the code uses its FP4 weights without calling the layer"

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(self._refusal())

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> NoReturn:
        given = torch.utils._pytree.tree_leaves((args, kwargs))
        raise Error(next(each for each in given if isinstance(each, cls))._refusal())
