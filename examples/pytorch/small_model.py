"""Writes a one-layer model with random FP4 weights, stored as each quantizer stores them."""

import json
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save_file

FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64)

# Each way to store weights, and the op that serves it.
OPS = {
    "modelopt": "nvfp4_linear",
    "compressed-tensors": "nvfp4_linear",
    "gpt-oss": "mxfp4_linear",
    "compressed-tensors-mxfp4": "mxfp4_linear",
    "quark": "mxfp4_linear",
    "deepseek-v4": "mxfp4_linear",
}

CONFIG = {
    "model_type": "qwen2",
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 1,
    "vocab_size": 384,
}

# The layers that are served as one, each with its outputs, its inputs and whether it has a bias.
BLOCK = "model.layers.0"
GROUPS = [
    {f"{BLOCK}.self_attn.{part}_proj": (n, 256, True) for part, n in (("q", 256), ("k", 128), ("v", 128))},
    {f"{BLOCK}.self_attn.o_proj": (256, 256, False)},
    {f"{BLOCK}.mlp.{part}_proj": (512, 256, False) for part in ("gate", "up")},
    {f"{BLOCK}.mlp.down_proj": (256, 512, False)},
    {"lm_head": (384, 256, False)},
]


class Unpacked(NamedTuple):
    """What a stored layer stands for, in double precision."""

    weight: torch.Tensor
    bias: torch.Tensor


def random_layer(
    kind: str, name: str, n: int, k: int, has_bias: bool
) -> tuple[dict[str, torch.Tensor], Unpacked]:
    """Rows differ so much in size that the block scales cover all of E4M3, from 0 to 448."""
    rows = torch.logspace(0, -18, n, base=2)[torch.randperm(n)] * (0.05 + torch.rand(()))
    stored, weight = quantize(kind, name, torch.randn(n, k).clamp(-2.5, 2.5) * rows[:, None])
    bias = (torch.randn(n) * rows * has_bias).bfloat16()
    if has_bias:
        stored[name + ("_bias" if kind == "gpt-oss" else ".bias")] = bias
    return stored, Unpacked(weight, bias.double())


def quantize(kind: str, name: str, exact: torch.Tensor) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    """The tensors that store a matrix, and the weights that they stand for."""
    nvfp4 = OPS[kind] == "nvfp4_linear"
    blocks = exact.contiguous().unflatten(1, (-1, 16 if nvfp4 else 32))
    largest = blocks.abs().amax(-1)
    if nvfp4:
        tensor_scale = largest.max() / (6 * 448)
        scales = (largest / 6 / tensor_scale).clamp(max=448).to(torch.float8_e4m3fn)
        steps = scales.double() * tensor_scale
    else:
        exponents = (largest / 6).log2().ceil()
        scales = (exponents + 127).to(torch.uint8)
        steps = exponents.double().exp2()

    sizes = torch.bucketize(blocks.abs() / steps[..., None], (FP4[1:] + FP4[:-1]) / 2)
    weight = (FP4[sizes] * blocks.sign() * steps[..., None]).flatten(1)
    codes = (sizes + 8 * (blocks < 0)).to(torch.uint8)
    packed = codes[..., 0::2] | codes[..., 1::2] << 4

    if kind == "gpt-oss":
        stored = {"_blocks": packed, "_scales": scales}
    elif kind == "deepseek-v4":
        stored = {".weight": packed.flatten(1).view(torch.int8), ".scale": scales.view(torch.float8_e8m0fnu)}
    else:
        codes_name = ".weight_packed" if kind.startswith("compressed") else ".weight"
        stored = {codes_name: packed.flatten(1), ".weight_scale": scales}
    if kind == "modelopt":
        stored |= {".weight_scale_2": tensor_scale, ".input_scale": torch.tensor(0.01)}
    if kind == "compressed-tensors":
        stored |= {
            ".weight_global_scale": 1 / tensor_scale[None],
            ".input_global_scale": torch.tensor([100.0]),
        }
    return {name + suffix: tensor for suffix, tensor in stored.items()}, weight


def write(folder: Path, kind: str) -> list[Unpacked]:
    """Writes config.json and model.safetensors, and gives what each of the GROUPS stands for."""
    tensors: dict[str, torch.Tensor] = {}
    groups = []
    for group in GROUPS:
        layers = [random_layer(kind, name, *sizes) for name, sizes in group.items()]
        for stored, _ in layers:
            tensors |= stored
        weights, biases = zip(*(unpacked for _, unpacked in layers), strict=True)
        groups.append(Unpacked(torch.cat(weights), torch.cat(biases)))
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG, indent=2))
    return groups


def activations(*shape: int, device: torch.device) -> torch.Tensor:
    """One feature in a hundred is a thousand times the others."""
    outliers = torch.where(torch.rand(shape[-1]) < 0.01, 1000, 1)
    return (torch.randn(shape) * outliers).bfloat16().to(device)


def assert_matches(y: torch.Tensor, x: torch.Tensor, layer: Unpacked) -> None:
    """Every element within 1 %, plus what fp32 sums may lose. No fixed allowance hides the small rows."""
    wide = x.detach().cpu().double()
    want = torch.nn.functional.linear(wide, layer.weight, layer.bias)
    allowed = 1e-2 * want.abs() + 1e-5 * (wide.abs() @ layer.weight.abs().T)
    assert (y.shape, y.dtype, y.device) == (want.shape, x.dtype, x.device)
    wrong = ~((y.cpu().double() - want).abs() <= allowed)
    assert not wrong.any(), (
        f"{int(wrong.sum())} of {list(want.shape)} differ, first at {wrong.nonzero()[0].tolist()}"
    )
