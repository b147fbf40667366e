"""Turns each configuration into a binary and a launch on the copies."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from .._native import Error
from .._triton import access, adapter
from .._triton.relaunch import unwrap
from .forks import run_in_forks
from .memory import Copies, tensor_in

_MAP_TYPES = (
    "u8",
    "u16",
    "u32",
    "i32",
    "u64",
    "i64",
    "f16",
    "f32",
    "f64",
    None,
    "bf16",
)  # as Triton numbers them
_FLOATS = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32, "fp64": torch.float64}


@dataclass
class Variant:
    job: adapter.Job
    leaves: list[
        tuple[str, str, Any]
    ]  # each passed value with its parameter's name and its type; tuples are taken apart
    grid: list[int]
    cleared: list[str]  # the regions that its hook fills with zeros
    built: dict[str, Any] = field(default_factory=dict)  # its `error`, or what `_build` gives

    def tensors(self) -> list[tuple[str, torch.Tensor]]:
        return [
            (name, tensor_in(value))
            for name, kind, value in self.leaves
            if kind.startswith(("*", "tensordesc"))
        ]


def _leaves(name: str, kind: Any, value: Any) -> Iterator[tuple[str, str, Any]]:
    if isinstance(kind, tuple):
        for own_kind, own_value in zip(kind, value, strict=True):
            yield from _leaves(name, own_kind, own_value)
    elif kind.startswith(("*", "tensordesc")) and not isinstance(tensor_in(value), torch.Tensor):
        raise Error(f"tilebook.autotune cannot take {name}, a {type(value).__name__}; pass a PyTorch tensor")
    elif kind != "constexpr":
        yield name, kind, value


def _run_hook(
    config: Any, named: dict[str, Any], copies: Copies, lasting: dict[str, torch.Tensor]
) -> list[str]:
    """Gives the regions that the hook clears. Any other change must suit every configuration, and goes to `lasting`."""
    before = [region.memory.clone() for region in copies.regions]
    config.pre_hook(named)
    cleared = []
    for region, old in zip(copies.regions, before, strict=True):
        if torch.equal(region.memory, old):
            continue
        if not region.memory.any():
            cleared.append(region.name)
        elif not torch.equal(lasting.setdefault(region.name, region.memory.clone()), region.memory):
            raise Error(f"tilebook.autotune cannot take pre_hooks that give {region.name} different values")
        region.memory.copy_(old)
    return cleared


def prepare(
    theirs: Any, configs: list[Any], grid: Any, named: dict[str, Any], copies: Copies
) -> list[Variant]:
    """Does what Triton does before each launch: the hooks, the heuristics and the grid."""
    function, heuristics = unwrap(theirs.fn)
    if getattr(function, "is_gluon", bool)():
        raise Error("tilebook.autotune cannot take a Gluon kernel")
    given = {name: copies.of(value) for name, value in named.items()} | configs[0].all_kwargs()
    theirs.pre_hook(given)
    lasting: dict[str, torch.Tensor] = {}
    variants = []
    for config in configs:
        if both := named.keys() & config.kwargs.keys():
            raise ValueError(f"{', '.join(sorted(both))} is given both in the call and in a configuration")
        own = {name: copies.of(value) for name, value in named.items()} | config.all_kwargs()
        cleared = _run_hook(config, own, copies, lasting) if config.pre_hook else []
        for name, heuristic in heuristics:
            own[name] = heuristic(own)
        job, bound = adapter.bind(function, (), own)
        leaves = [each for name, kind in job.signature.items() for each in _leaves(name, kind, bound[name])]
        extents = [*map(int, grid(bound) if callable(grid) else grid), 1, 1][:3]
        variants.append(Variant(job, leaves, extents, cleared))
    for region in copies.regions:
        region.memory.copy_(lasting.get(region.name, region.memory))
    theirs.post_hook(given, exception=None)
    return variants


def _number(kind: str, value: Any) -> dict[str, int]:
    if kind in _FLOATS:
        stored = bytes(torch.tensor([value], dtype=_FLOATS[kind], device="cpu").view(torch.uint8).tolist())
    else:
        stored = (int(value) % 2**64).to_bytes(8, "little")
    return {"bits": struct.unpack("<q", stored.ljust(8, b"\0"))[0]}


def _pointer(value: Any, copies: Copies) -> dict[str, Any]:
    if not tensor_in(value).numel():
        return {"bits": 0}
    region, offset = copies.place(tensor_in(value))
    return {"tensor": region.name, "offset": offset}


def _descriptor(value: Any, layout: Any, copies: Copies) -> list[dict[str, Any]]:
    """A tensor map where the chip has them, and else a pointer. The sizes follow either."""
    sizes = [{"bits": int(each)} for each in (*value.shape, *value.strides)]
    if layout is None:
        return [_pointer(value, copies), *sizes, {"bits": int(value.padding == "nan")}, *sizes]
    dtype = _MAP_TYPES[layout["elem_type"]] if layout["elem_type"] < len(_MAP_TYPES) else None
    if value.padding == "nan" or layout["fp4_padded"] or not dtype:
        raise adapter.Unsupported("a descriptor from the host that pads with NaN, or holds FP4 or TF32")
    described = {
        "dtype": dtype,
        "shape": list(value.shape)[::-1],
        "strides": [step * layout["elem_size"] for step in value.strides[:-1]][::-1],
        "box": list(layout["block_size"])[::-1],
        "swizzle": (0, 32, 64, 128)[layout["swizzle"]],
        "l2_promotion": 128,
    }
    return [{"map": _pointer(value, copies) | described}, *sizes]


def _build(variant: Variant, copies: Copies, file: Path) -> dict[str, Any]:
    try:
        compiled = variant.job.compile()
        layouts = iter(getattr(compiled.metadata, "tensordesc_meta", None) or ())
        args: list[dict[str, Any]] = []
        for _, kind, value in variant.leaves:
            if kind.startswith("tensordesc"):
                args += _descriptor(value, next(layouts, None), copies)
            else:
                args.append(_pointer(value, copies) if kind.startswith("*") else _number(kind, value))
        launch = adapter.launch_of(compiled, args) | {"grid": variant.grid, "clear": variant.cleared}
        file.write_bytes(compiled.kernel)
        uses = {"accesses": access.accesses(compiled), "precision": access.precision(compiled)}
        return {"file": file.name, "launch": launch, **uses}
    except adapter.Unsupported as error:
        return {"error": f"tilebook.autotune cannot take a kernel with {error}"}
    except Exception as error:  # noqa: BLE001 - it is this configuration's
        return {"error": adapter.explain(error)}


def build(variants: list[Variant], copies: Copies, folder: Path) -> None:
    """The binaries go into `folder`, and into Triton's cache, from which the winner is later launched."""
    variants[0].job.warm_up()
    results = run_in_forks(len(variants), lambda i: _build(variants[i], copies, folder / f"{i}.bin"), folder)
    for variant, result in zip(variants, results, strict=True):
        variant.built = result or {"error": "the compiler crashed, or did not finish"}
