"""The two FP4 formats, and the names under which each quantizer stores a layer's tensors."""

from collections.abc import Container
from typing import NamedTuple

import torch


class Format(NamedTuple):
    name: str
    block: int  # columns for each scale
    scale_type: str
    largest_scale: int  # as a byte; those above are NaN or negative

    @property
    def linear_op(self) -> str:
        return f"{self.name}_linear"


MXFP4 = Format("mxfp4", 32, "float8_e8m0fnu", 0xFE)
NVFP4 = Format("nvfp4", 16, "float8_e4m3fn", 0x7E)


class Naming(NamedTuple):
    """What a quantizer puts after a layer's name."""

    codes: str
    scales: str
    bias: str
    tensor_scale: str | None = None  # NVFP4 has one
    divides: bool = False  # the weights are divided by it, not multiplied
    in_blocks: bool = False  # the codes are [N, K / 32, 16], maybe for each of several experts


NAMINGS = (
    # compressed-tensors
    Naming(".weight_packed", ".weight_scale", ".bias", ".weight_global_scale", divides=True),
    # ModelOpt and Quark
    Naming(".weight", ".weight_scale", ".bias", ".weight_scale_2"),
    # gpt-oss, for Transformers and in its original form
    Naming("_blocks", "_scales", "_bias", in_blocks=True),
    Naming("_weight.blocks", "_weight.scales", "_bias", in_blocks=True),
)
DEEPSEEK = Naming(".weight", ".scale", ".bias")  # V4's, whose codes are int8
STACKED = Naming("", "_weight_scale", "_bias", "_weight_scale_2")  # ModelOpt's, for all of a layer's experts

CODE_TYPES = ("uint8", "float4_e2m1fn_x2")

# These serve to quantize activations or the attention cache, and leave the layer's meaning alone.
ACTIVATION_SCALES = ("input_scale", "input_global_scale", "output_scale")
_CACHE_SETTINGS = ("q_scale", "k_scale", "v_scale", "k_bias", "v_bias")
UNUSED = {f".{name}" for name in ACTIVATION_SCALES + _CACHE_SETTINGS} | {"_input_scale"}


def is_unused(key: str) -> bool:
    """Whether a tensor is only for quantizing activations or the attention cache."""
    return key.endswith(tuple(UNUSED))


def type_of(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def naming_of(tensors: Container[str], name: str) -> Naming | None:
    if name + ".weight" in tensors and name + ".scale" in tensors:
        return DEEPSEEK
    for naming in NAMINGS:
        if name + naming.codes in tensors:
            return naming
    return STACKED if name in tensors else None
