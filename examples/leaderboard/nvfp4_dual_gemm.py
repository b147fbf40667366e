# The task's own call. make_submission.py puts this after the torch export, whose names it imports.
from collections.abc import Callable

import torch
from exported import LAYOUT, Layer, bind  # type: ignore[import-not-found]

_launches: dict[object, Callable[..., None]] = {}


def _matrix(batch: torch.Tensor) -> torch.Tensor:
    """The task's last dimension is the batch, which is always 1."""
    return batch.squeeze(-1)


def _atoms(scales: torch.Tensor) -> torch.Tensor:
    """The task's (32, 4, row blocks, 4, column blocks, 1) is a permuted view of the layout `blocked`."""
    return _matrix(scales).permute(2, 4, 0, 1, 3).view(scales.shape[2], scales.shape[4], 512)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    a, b1, b2, a_scale, b1_scale, b2_scale, a_blocked, b1_blocked, b2_blocked, c = data
    sizes = {"N": c.shape[1], "K": 2 * a.shape[1]}
    if LAYOUT != "blocked":
        weights = {"b1": b1, "b1_scale": b1_scale, "b2": b2, "b2_scale": b2_scale}
        layer = Layer(**sizes, **{name: _matrix(weight) for name, weight in weights.items()})
        _matrix(c).copy_(layer(a=_matrix(a), a_scale=_matrix(a_scale)))
        return c

    tensors = (a, b1, b2, a_blocked, b1_blocked, b2_blocked, c)
    # Checking takes longer than the kernel, so it is done once for each arrangement of the tensors.
    key = (a.shape, c.shape, *map(torch.Tensor.stride, tensors))
    if key not in _launches:
        _launches[key] = bind(
            **sizes,
            a=_matrix(a),
            b1=_matrix(b1),
            b2=_matrix(b2),
            a_blocked=_atoms(a_blocked),
            b1_blocked=_atoms(b1_blocked),
            b2_blocked=_atoms(b2_blocked),
            c=_matrix(c),
        )
    _launches[key](*tensors)
    return c
