"""Runs mxfp4_gemm on PyTorch tensors, and checks it against PyTorch: eagerly, compiled, and in a CUDA graph.

tuner sweep --op mxfp4_gemm --shape 16x2880x512 256x2880x512
python linear.py tilebook.db 2880 512
"""

import sys

import tilebook
import torch
from tilebook.pytorch import Kernel

FP4 = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]


def random_weights(n: int, k: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Two FP4 codes a byte, and a power of two for each 32 values."""
    b = torch.randint(0, 256, (n, k // 2), dtype=torch.uint8, device=device)
    return b, torch.randint(120, 124, (n, k // 32), dtype=torch.uint8, device=device)


def reference(a: torch.Tensor, b: torch.Tensor, b_scale: torch.Tensor) -> torch.Tensor:
    values = torch.tensor(FP4 + [-value for value in FP4], dtype=torch.float64, device=a.device)
    codes = torch.stack([b & 15, b >> 4], dim=-1).reshape(len(b), -1, 32).long()
    wide_b = values[codes] * torch.exp2(b_scale.double() - 127)[..., None]

    # The op rounds each 32 activations to FP4 too, with ties to the even code.
    blocks = a.float().reshape(len(a), -1, 32)
    exponent = ((blocks.abs().amax(-1, keepdim=True).view(torch.int32) + 0x200000) >> 23) - 127
    scale = torch.exp2((exponent - 2).clamp(-127, 127).double())
    size = (blocks / scale).abs()
    step = torch.where(size < 2, 0.5, torch.where(size < 4, 1.0, 2.0))
    wide_a = ((size / step).round() * step).clamp(max=6) * blocks.sign() * scale
    return wide_a.flatten(1) @ wide_b.flatten(1).T


def main(path: str, n: int, k: int) -> None:
    kernel = Kernel(tilebook.Book(path), "mxfp4_gemm")
    b, b_scale = random_weights(n, k, kernel.device)
    linear = kernel.pack((256, n, k), b=b, b_scale=b_scale)  # ready for every M up to 256
    compiled = torch.compile(lambda a: linear(a * 2), fullgraph=True, dynamic=True)

    def check(how: str, a: torch.Tensor, c: torch.Tensor) -> None:
        torch.testing.assert_close(c.double(), reference(a, b, b_scale), rtol=1e-2, atol=1e-2)
        print(f"M={len(a)} {how}: matches PyTorch")

    for m in (3, 16, 200):
        a = torch.randn(m, k, dtype=torch.bfloat16, device=kernel.device)
        check("eager", a, linear(a))
        check("compiled", a * 2, compiled(a))
        if kernel.device.type == "cuda":
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                c = linear(a)
            a.normal_()
            graph.replay()
            check("in a graph", a, c)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit("usage: linear.py BOOK N K")
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
