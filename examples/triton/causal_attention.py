"""Causal attention with tensor descriptors: those of K and V come from the host, and the kernel makes the others."""

from collections.abc import Callable
from typing import Any

import tilebook
import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor


def set_boxes(args: dict[str, Any]) -> None:
    args["keys"].block_shape = args["values"].block_shape = [args["KEYS"], args["SIZE"]]


@triton.jit
def _attend(
    sums: tl.tensor,
    total: tl.tensor,
    largest: tl.tensor,
    query: tl.tensor,
    keys: tl.tensor_descriptor,
    values: tl.tensor_descriptor,
    head: tl.tensor,
    start: tl.tensor,
    end: tl.tensor,
    rows: tl.tensor,
    KEYS: tl.constexpr,
    MASK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    for first in range(start, end, KEYS):
        scores = tl.dot(query, keys.load([head + first, 0]).T) * (1.44269504 * query.shape[1] ** -0.5)
        if MASK:
            scores = tl.where(rows[:, None] >= first + tl.arange(0, KEYS)[None, :], scores, -1e30)
        before, largest = largest, tl.maximum(largest, tl.max(scores, 1))
        weights, shrink = tl.exp2(scores - largest[:, None]), tl.exp2(before - largest)
        total = total * shrink + tl.sum(weights, 1)
        sums = tl.dot(weights.to(tl.float16), values.load([head + first, 0]), sums * shrink[:, None])
    return sums, total, largest


@tilebook.autotune(
    configs=[
        triton.Config(
            {"QUERIES": queries, "KEYS": keys}, num_warps=warps, num_stages=stages, pre_hook=set_boxes
        )
        for queries, warps in ((64, 4), (128, 4), (128, 8))
        for keys in (32, 64, 128)
        for stages in (2, 3)
    ],
    key=["length", "SIZE"],
    prune_configs_by={
        "early_config_prune": lambda configs, *_, **__: [
            c for c in configs if c.kwargs["KEYS"] <= c.kwargs["QUERIES"]
        ]
    },
)
@triton.jit
def kernel(
    q: tl.tensor,
    keys: tl.tensor_descriptor,
    values: tl.tensor_descriptor,
    out: tl.tensor,
    length: tl.tensor,
    SIZE: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    head = tl.program_id(1) * length
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * QUERIES
    queries = tl.make_tensor_descriptor(q + head * SIZE, [length, SIZE], [SIZE, 1], [QUERIES, SIZE])
    results = tl.make_tensor_descriptor(out + head * SIZE, [length, SIZE], [SIZE, 1], [QUERIES, SIZE])
    query, rows = queries.load([first, 0]), first + tl.arange(0, QUERIES)
    sums, total = tl.zeros((QUERIES, SIZE), tl.float32), tl.zeros((QUERIES,), tl.float32)
    largest = total - 1e30
    sums, total, largest = _attend(
        sums, total, largest, query, keys, values, head, 0, first, rows, KEYS, False
    )
    end = first + QUERIES
    sums, total, largest = _attend(
        sums, total, largest, query, keys, values, head, first, end, rows, KEYS, True
    )
    results.store([first, 0], (sums / total[:, None]).to(tl.float16))


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    heads, length, size = q.shape
    keys, values = (TensorDescriptor.from_tensor(each.view(-1, size), [1, size]) for each in (k, v))
    out = torch.empty_like(q)
    kernel[lambda meta: (triton.cdiv(length, meta["QUERIES"]), heads)](q, keys, values, out, length, size)
    return out


def example(size: int = 4096, device: str = "cuda") -> tuple[Callable[[], Tensor], Tensor]:
    """A call, and what it should give."""
    triton.set_allocator(lambda count, *_: torch.empty(count, dtype=torch.int8, device=device))
    q, k, v = torch.randn(3, 16, size, 128, dtype=torch.float16, device=device)
    expected = torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]
    return lambda: attention(q, k, v), expected


if __name__ == "__main__":
    call, expected = example()
    torch.testing.assert_close(call(), expected, rtol=1e-2, atol=1e-2)
    print(kernel.best_config)
