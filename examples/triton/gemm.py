"""An fp16 GEMM with 32 configurations, which are compared with each other."""

from collections.abc import Callable

import tilebook
import torch
import triton
import triton.language as tl
from torch import Tensor

TILES = [(64, 64), (64, 128), (128, 64), (128, 128), (64, 256), (256, 64), (128, 256), (256, 128)]
CONFIGS = [
    triton.Config(
        {"TILE_M": m, "TILE_N": n, "TILE_K": k}, num_warps=8 if m * n > 128 * 128 else 4, num_stages=stages
    )
    for m, n in TILES
    for k in (32, 64)
    for stages in (3, 4)
]


@tilebook.autotune(configs=CONFIGS, key=["M", "N", "K"])
@triton.heuristics({"WHOLE_K": lambda args: args["K"] % args["TILE_K"] == 0})
@triton.jit
def kernel(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    a_stride: tl.tensor,
    b_stride: tl.tensor,
    c_stride: tl.tensor,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
    WHOLE_K: tl.constexpr,
) -> None:
    tile_m, tile_n = tl.swizzle2d(
        tl.program_id(1), tl.program_id(0), tl.num_programs(1), tl.num_programs(0), 8
    )
    rows = tile_m * TILE_M + tl.arange(0, TILE_M)[:, None]
    columns = tile_n * TILE_N + tl.arange(0, TILE_N)[None, :]
    along = tl.arange(0, TILE_K)
    left = a + rows % M * a_stride + along[None, :]
    right = b + along[:, None] * b_stride + columns % N
    sums = tl.zeros((TILE_M, TILE_N), tl.float32)
    for start in range(0, K, TILE_K):
        if WHOLE_K:
            sums = tl.dot(tl.load(left), tl.load(right), sums)
        else:
            inside = start + along < K
            sums = tl.dot(tl.load(left, inside[None, :], 0.0), tl.load(right, inside[:, None], 0.0), sums)
        left += TILE_K
        right += TILE_K * b_stride
    tl.store(c + rows * c_stride + columns, sums, (rows < M) & (columns < N))


def gemm(a: Tensor, b: Tensor) -> Tensor:
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    launch = kernel[lambda meta: (triton.cdiv(n, meta["TILE_N"]), triton.cdiv(m, meta["TILE_M"]))]
    launch(a, b, c, m, n, k, a.stride(0), b.stride(0), c.stride(0))
    return c


def example(size: int = 4096, device: str = "cuda") -> tuple[Callable[[], Tensor], Tensor]:
    """A call, and what it should give."""
    a, b = torch.randn(2, size, size, dtype=torch.float16, device=device)
    return lambda: gemm(a, b), a @ b


if __name__ == "__main__":
    call, expected = example()
    torch.testing.assert_close(call(), expected, rtol=1e-2, atol=0.1)
    print(kernel.best_config)
