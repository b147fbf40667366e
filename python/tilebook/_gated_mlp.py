"""Applies an MLP's gate in one pass over the product that holds both the gate and its partner.

The two are strided views of that product, on which PyTorch's own SiLU and multiplication run at half their speed.
"""

import functools
from typing import Any

import torch
from transformers.activations import SiLUActivation
from transformers.models.llama.modeling_llama import LlamaMLP

from ._merged import Part

_SOURCE = "template <typename T> T silu_times(T gate, T up) { return gate / (1 + ::exp(-gate)) * up; }"


def fuse_gates(model: torch.nn.Module) -> None:
    """Changes only those modules whose code is that of Llama's MLP, as most of Transformers' is."""
    for module in model.modules():
        if (
            _code_of(type(module)) == _code_of(LlamaMLP)
            and isinstance(module.gate_proj, Part)
            and isinstance(module.act_fn, SiLUActivation | torch.nn.SiLU)
        ):
            # Bound to the module itself, this would keep it alive after the model is deleted.
            module.forward = functools.partial(_forward, module._modules)


def _code_of(kind: type[torch.nn.Module]) -> tuple[object, ...]:
    code = getattr(kind.forward, "__code__", None)
    return (code.co_code, code.co_names) if code else ()


@functools.cache
def _silu_times() -> Any:
    return torch.cuda.jiterator._create_jit_fn(_SOURCE)


def _forward(mlp: dict[str, Any], x: torch.Tensor) -> Any:
    gate, up = mlp["gate_proj"](x), mlp["up_proj"](x)
    if torch.compiler.is_compiling() or not gate.is_cuda or gate.is_contiguous() or gate.requires_grad:
        return mlp["down_proj"](mlp["act_fn"](gate) * up)
    return mlp["down_proj"](_silu_times()(gate, up))
