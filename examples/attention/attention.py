"""Tunes a causal attention kernel against PyTorch's."""

from pathlib import Path

import tilebook
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


def reference(q: Tensor, k: Tensor, v: Tensor, scale: float, CAUSAL: bool) -> dict[str, Tensor]:
    out = scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=CAUSAL, scale=scale)
    return {"out": out}


heads, length, head_size = 16, 1000, 64
q, k, v, out = torch.randn(4, heads, length, head_size, dtype=torch.float16, device="cuda")
attention = tilebook.tune(
    Path(__file__).with_name("attention.cu"),
    kernel="attention",
    args={"q": q, "k": k, "v": v, "out": out, "length": length, "scale": head_size**-0.5},
    outputs=["out"],
    traits={"T": q.dtype, "HEAD_SIZE": head_size, "CAUSAL": True},
    axes={"QUERIES": [32, 64, 128], "LANES": [2, 4], "KEYS": [8, 16, 32]},
    grid=["ceil_div(length, QUERIES)", heads],
    block=["QUERIES * LANES"],
    reference=reference,
    atol=1e-4,
)
print(attention)

attention(q, k, v, out, scale=0.2)
torch.testing.assert_close(out.float(), reference(q, k, v, 0.2, True)["out"], rtol=2e-3, atol=1e-4)
