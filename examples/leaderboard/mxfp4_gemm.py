# The task's own call. make_submission.py puts this after the torch export, whose names it imports.
from collections.abc import Callable

import torch
from exported import LAYOUT, Layer, bind  # type: ignore[import-not-found]

_launches: dict[object, Callable[..., None]] = {}


def _plain_scales(shuffled: torch.Tensor, n: int, k: int) -> torch.Tensor:
    rows, groups = shuffled.shape
    blocks = shuffled.view(torch.uint8).view(rows // 32, groups // 8, 4, 16, 2, 2)
    return blocks.permute(0, 5, 3, 1, 4, 2).reshape(rows, groups)[:n, : k // 32].contiguous()


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    a, _, b, b_shuffled, scales = data
    (m, k), n = a.shape, b.shape[0]
    if LAYOUT not in ("aiter", "aiter_scales"):
        return Layer(N=n, K=k, b=b, b_scale=_plain_scales(scales, n, k))(a)

    name, codes = ("b_shuffled", b_shuffled) if LAYOUT == "aiter" else ("b", b)
    c = a.new_empty((m, n))
    # Checking takes longer than the kernel, so it is done once for each arrangement of the tensors.
    key = (m, n, k, a.stride(), codes.stride(), scales.stride())
    if key not in _launches:
        _launches[key] = bind(N=n, K=k, a=a, **{name: codes}, b_scale_shuffled=scales, c=c)
    _launches[key](a, codes, scales, c)
    return c
