"""The backward pass of a layer norm. Each program adds its rows' share of the weight's gradient with atomics."""

from collections.abc import Callable

import tilebook
import torch
import triton
import triton.language as tl
from torch import Tensor


@tilebook.autotune(
    configs=[
        triton.Config({"ROWS": rows}, num_warps=warps) for rows in (4, 8, 16, 32) for warps in (4, 8, 16)
    ],
    key=["width"],
    reset_to_zero=["d_weight"],
)
@triton.jit
def kernel(
    x: tl.tensor,
    weight: tl.tensor,
    d_y: tl.tensor,
    d_x: tl.tensor,
    d_weight: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    eps: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    columns = tl.arange(0, WIDTH)
    inside = columns < width
    gains = tl.load(weight + columns, inside, 0.0).to(tl.float32)
    share = tl.zeros((WIDTH,), tl.float32)
    first = tl.program_id(0) * ROWS
    for row in range(first, tl.minimum(first + ROWS, height)):
        places = row * width + columns
        values = tl.load(x + places, inside, 0.0).to(tl.float32)
        given = tl.load(d_y + places, inside, 0.0).to(tl.float32)
        centred = tl.where(inside, values - tl.sum(values) / width, 0.0)
        scale = tl.rsqrt(tl.sum(centred * centred) / width + eps)
        normal = centred * scale
        share += given * normal
        pulled = given * gains
        means = (tl.sum(pulled) + normal * tl.sum(pulled * normal)) / width
        tl.store(d_x + places, (pulled - means) * scale, inside)
    tl.atomic_add(d_weight + columns, share, inside, sem="relaxed")


def backward(x: Tensor, weight: Tensor, d_y: Tensor, eps: float = 1e-5) -> tuple[Tensor, Tensor]:
    height, width = x.shape
    d_x, d_weight = torch.empty_like(x), torch.zeros_like(weight, dtype=torch.float32)
    launch = kernel[lambda meta: (triton.cdiv(height, meta["ROWS"]),)]
    launch(x, weight, d_y, d_x, d_weight, height, width, eps, WIDTH=triton.next_power_of_2(width))
    return d_x, d_weight


def example(size: int = 4096, device: str = "cuda") -> tuple[Callable[[], Tensor], Tensor]:
    """A call that gives the weight's gradient, and what that should be."""
    x, d_y = torch.randn(2, size, size, dtype=torch.float16, device=device)
    weight = torch.randn_like(x[0])
    normal = torch.nn.functional.layer_norm(x.float(), [size])
    return lambda: backward(x, weight, d_y)[1], (d_y * normal).sum(0)


if __name__ == "__main__":
    call, expected = example()
    torch.testing.assert_close(call(), expected, rtol=1e-3, atol=1e-2)
    print(kernel.best_config)
