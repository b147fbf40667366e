"""Tunes a fused RMSNorm with a residual, in two types, for rows that are a slice of wider ones."""

from pathlib import Path

import tilebook
import torch
from torch import Tensor


def reference(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> dict[str, Tensor]:
    residual = residual + x  # an output that the reference takes is an input too
    y = torch.nn.functional.rms_norm(residual.float(), weight.shape, weight.float(), eps)
    return {"residual": residual, "y": y}


for dtype in (torch.bfloat16, torch.float16):
    x = torch.randn(2048, 6144, dtype=dtype, device="cuda")[:, :4096]
    residual, weight, y = torch.randn_like(x), torch.randn_like(x[0]), torch.empty_like(x)
    args = {"x": x, "x_stride": "x.stride(0)", "residual": residual, "weight": weight, "y": y}
    rmsnorm = tilebook.tune(
        Path(__file__).with_name("rmsnorm.cu"),
        kernel="rmsnorm",
        args=args | {"columns": x.shape[1], "eps": 1e-6},
        outputs=["residual", "y"],
        traits={"T": dtype},
        axes={"THREADS": [128, 256, 512], "VECTOR": [2, 4, 8], "KEEP": [1, 4]},
        require=["columns % VECTOR == 0"],
        grid=["x.shape[0]"],
        block=["THREADS"],
        reference=reference,
    )
    print(rmsnorm)

    x = torch.randn_like(residual)  # a launch may have other strides, and another eps
    expected = reference(x, residual, weight, eps=0.5)
    rmsnorm(x=x, residual=residual, weight=weight, y=y, eps=0.5)
    torch.testing.assert_close(y, expected["y"].to(dtype))
