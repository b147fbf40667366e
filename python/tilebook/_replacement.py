"""Matches a checkpoint's FP4 layers with the modules of a Transformers model that they take the place of."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from ._books import Sizes, Source
from ._expert_config import ExpertConfig
from ._expert_weights import padded
from ._merged import group_of, parts_of
from ._native import Error
from ._packed_weight import PackedWeight
from .checkpoint import Checkpoint, StoredSizes, padded_sizes
from .linear import Experts, Linear

# The module of some experts, and one of their projections. An expert's number lies between unless they are stacked.
_EXPERT = re.compile(r"(.*?)(?:\.\d+)?\.(\w+)")


class Names(Protocol):
    def renamed(self, key: str) -> str | None: ...
    def filled_by(self, key: str) -> tuple[list[str], bool]: ...


@dataclass
class Replacement:
    """One product, for one or several linear layers."""

    checkpoint: Checkpoint
    names: list[str]  # in the checkpoint
    modules: list[str]  # in the model
    op: str
    sizes: Sizes
    traits: str = ""

    @property
    def title(self) -> str:
        """Such as `self_attn.q_proj+k_proj+v_proj`, without the block that it is in."""
        first, *others = self.modules
        return "+".join([re.sub(r".*\.\d+\.", "", first), *(each.rpartition(".")[2] for each in others)])

    def install(self, model: Any, source: Source, device: torch.device, dtype: torch.dtype) -> None:
        book, options = source
        layer = Linear(book, self.checkpoint, *self.names, device=device, options=options, dtype=dtype)
        for path, module in zip(self.modules, parts_of(layer), strict=True):
            shape = model.get_submodule(path).weight.shape
            vars(module)["weight"] = PackedWeight(path, shape, dtype, device)
            model.set_submodule(path, module.eval())


class _ExpertsReplacement(Replacement):
    def install(self, model: Any, source: Source, device: torch.device, dtype: torch.dtype) -> None:
        (name,), (path,) = self.names, self.modules
        theirs = model.get_submodule(path)
        experts = Experts(
            source.book, self.checkpoint.below(name), name, device=device, options=source.options, dtype=dtype
        )
        _check_activation(name, theirs, experts)
        model.set_submodule(path, experts.eval())
        if _is_llama4(theirs):
            block = model.get_submodule(path.rpartition(".")[0])
            block.forward = functools.partial(_llama4_block, block._modules)


def replacements(
    model: torch.nn.Module, checkpoint: Checkpoint, layers: Mapping[str, StoredSizes], names: Names
) -> list[Replacement]:
    """Layers that the model does not have, such as those that predict further tokens, are left out."""
    dense: dict[str, StoredSizes] = {}
    routed: dict[tuple[str, str], list[StoredSizes]] = {}  # the second products, which show every size
    # Transformers holds a layer's experts in parameters of one module.
    parameter_of = functools.cache(lambda experts: names.renamed(f"{experts}.down_proj"))
    for name, layer in layers.items():
        found = _EXPERT.fullmatch(name)
        if not found or not (parameter := parameter_of(found[1])):
            dense[name] = layer
            continue
        downs = routed.setdefault((found[1], parameter.rpartition(".")[0]), [])
        if found[2] in ("down_proj", "w2"):
            downs.append(layer)
    config = ExpertConfig(checkpoint.folder, None)
    return [
        *_products(model, checkpoint, dense, names),
        *(_experts(model, checkpoint, config, *place, downs) for place, downs in routed.items()),
    ]


def _products(
    model: torch.nn.Module, checkpoint: Checkpoint, layers: Mapping[str, StoredSizes], names: Names
) -> Iterator[Replacement]:
    groups: dict[tuple[str, str, int], list[tuple[int, str, str]]] = {}
    for name, layer in layers.items():
        targets, is_converted = names.filled_by(name + ".weight")
        if not targets:
            continue
        if is_converted:
            raise Error(f"Tilebook cannot serve {name}: Transformers splits, joins or reorders its weights")
        path = targets[0].rpartition(".")[0]
        _check_linear(name, layer, model.get_submodule(path))
        group, place = group_of(name)
        groups.setdefault((group, layer.op, layer.k), []).append((place, name, path))
    for (_, op, k), members in groups.items():
        _, stored, paths = map(list, zip(*sorted(members), strict=True))
        yield Replacement(
            checkpoint, stored, paths, op, padded_sizes(sum(layers[name].n for name in stored), k)
        )


def _check_linear(name: str, layer: StoredSizes, module: torch.nn.Module) -> None:
    if type(module).forward is not torch.nn.Linear.forward:
        raise Error(f"Tilebook cannot serve {name}: its class is {type(module).__name__}, and not Linear")
    _check_sizes(name, layer, module.out_features, module.in_features, module.bias is not None)


def _check_sizes(name: str, layer: StoredSizes, n: int, k: int, has_bias: bool) -> None:
    if (layer.n, layer.k) != (n, k):
        raise Error(f"{name} has {layer.n} x {layer.k} weights, and config.json asks for {n} x {k}")
    if layer.has_bias != has_bias:
        raise Error(f"{name} {'lacks its bias' if has_bias else 'has a bias, and config.json asks for none'}")


def _is_llama4(module: torch.nn.Module) -> bool:
    return type(module).__name__ == "Llama4TextExperts"


def _experts(
    model: Any, checkpoint: Checkpoint, config: ExpertConfig, name: str, path: str, downs: list[StoredSizes]
) -> Replacement:
    module, top_k = model.get_submodule(path), config.top_k()
    parameters = {own for own, _ in module.named_parameters()}
    # Transformers gives `has_gate` to the classes that take a token's experts and their weights.
    is_usual = hasattr(module, "has_gate") or (_is_llama4(module) and top_k == 1)
    if not is_usual or not all(re.fullmatch("(gate_up|up|down)_proj(_bias)?", own) for own in parameters):
        raise Error(f"Tilebook cannot serve {name}: a {type(module).__name__} is no plain layer of experts")
    count, hidden, width = module.down_proj.shape
    if getattr(module, "is_transposed", True):
        hidden, width = width, hidden
    if (stored := sum(down.stacked or 1 for down in downs)) != count:
        raise Error(
            f"{name} has the second product of {stored} experts in FP4, and config.json asks for {count}"
        )
    for down in downs:
        _check_sizes(f"the second product of {name}", down, hidden, width, "down_proj_bias" in parameters)
    op, sizes = downs[0].op.replace("linear", "experts"), (count, top_k, padded(hidden), padded(width))
    return _ExpertsReplacement(checkpoint, [name], [path], op, sizes, f"activation={config.activation()}")


def _check_activation(name: str, theirs: Any, ours: Experts) -> None:
    """Ours goes by config.json, and a model's code may do otherwise."""
    values = torch.tensor([-50, -3, -1, 0.3, 1, 2, 5, 50])
    gate, up = torch.cartesian_prod(values, values).T
    clamped_gate, clamped_up = gate.clamp(max=ours.limit), up.clamp(-ours.limit, ours.limit)
    functions = torch.nn.functional
    want = {
        "silu": functions.silu(clamped_gate) * clamped_up,
        "gelu": functions.gelu(clamped_gate) * clamped_up,
        "gelu_tanh": functions.gelu(clamped_gate, approximate="tanh") * clamped_up,
        "gpt_oss": clamped_gate * torch.sigmoid(1.702 * clamped_gate) * (clamped_up + 1),
        "relu2": up.relu().square(),
    }[ours.activation]
    if _is_llama4(theirs):
        got = theirs.act_fn(gate) * up
    elif not theirs.has_gate:
        got = theirs.act_fn(up)
    else:
        got = theirs._apply_gate(torch.stack([gate, up], dim=-1))[:, 0]
    if not torch.allclose(got, want, rtol=1e-3, atol=1e-3):
        raise Error(f"Tilebook cannot serve {name}: a {type(theirs).__name__} has an activation of its own")


def _llama4_block(block: dict[str, Any], hidden_states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Transformers' own sends every token to every expert. The weight applies before the one expert, not after."""
    x = hidden_states.reshape(-1, hidden_states.shape[-1])
    scores, logits = block["router"](x)
    weight, index = scores.max(dim=1, keepdim=True)
    return block["shared_expert"](x) + block["experts"](x * weight, index, torch.ones_like(weight)), logits
