"""A softmax over rows, which is verified against PyTorch's."""

from collections.abc import Callable

import tilebook
import torch
import triton
import triton.language as tl
from torch import Tensor


@tilebook.autotune(
    configs=[triton.Config({"ROWS": rows}, num_warps=warps) for rows in (1, 2, 4) for warps in (2, 4, 8, 16)],
    key=["width"],
    reference=lambda x: {"y": x.softmax(-1)},
)
@triton.jit(do_not_specialize=["height"])
def kernel(
    x: tl.tensor,
    y: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    x_stride: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, WIDTH)[None, :]
    inside = (rows < height) & (columns < width)
    values = tl.load(x + rows * x_stride + columns, inside, float("-inf")).to(tl.float32)
    weights = tl.exp(values - tl.max(values, 1, keep_dims=True))
    tl.store(y + rows * width + columns, weights / tl.sum(weights, 1, keep_dims=True), inside)


def softmax(x: Tensor) -> Tensor:
    height, width = x.shape
    y = x.new_empty(height, width)
    launch = kernel[lambda meta: (triton.cdiv(height, meta["ROWS"]),)]
    launch(x, y, height, width, x.stride(0), WIDTH=triton.next_power_of_2(width))
    return y


def example(size: int = 4096, device: str = "cuda") -> tuple[Callable[[], Tensor], Tensor]:
    """A call, and what it should give."""
    x = torch.randn(size, size, device=device)[:, : size * 3 // 4]
    return lambda: softmax(x), x.softmax(-1)


if __name__ == "__main__":
    call, expected = example()
    torch.testing.assert_close(call(), expected)
    print(kernel.best_config)
