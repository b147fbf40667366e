"""Describes the copies as an op's tensors, and saves what they hold before a launch and should hold after it."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy
import torch

from .._dtypes import dtype_name
from .._native import Error
from .._tune.manifests import npy_type
from .._tune.reference import call_reference, parameters_of
from .checks import Checks
from .memory import POISON, Copies, Region, tensor_in
from .variants import Variant


class Uses:
    """What the variants that compiled do with the tensors. Each is known by its parameter and its place in a tuple."""

    def __init__(self, variants: list[Variant], copies: Copies) -> None:
        self.tensors: dict[tuple[str, int], torch.Tensor] = {}
        self.read: set[tuple[str, int]] = set()
        self.writers: dict[tuple[str, int], int] = defaultdict(int)
        for variant in variants:
            seen: dict[str, int] = defaultdict(int)
            for (name, tensor), (reads, writes) in zip(
                variant.tensors(), variant.built["accesses"], strict=True
            ):
                key, seen[name] = (name, seen[name]), seen[name] + 1
                if not tensor.numel():
                    continue
                is_cleared = copies.place(tensor)[0].name in variant.cleared
                self.tensors[key] = tensor
                self.read |= {key} if reads and not is_cleared else set()
                if writes or is_cleared:
                    self.writers[key] += 1


def _answers(
    checks: Checks, named: Mapping[str, Any], uses: Uses, copies: Copies, count: int
) -> dict[Any, Any]:
    """The reference's tensor for each that is written, or None for one that it leaves unchecked."""
    assert checks.reference
    returned = call_reference(
        checks.reference, {name: tensor_in(copies.of(each)) for name, each in named.items()}
    )
    written = {name for name, _ in uses.writers}
    if not isinstance(returned, Mapping):
        if len(written) != 1 or returned is None:
            raise Error(f"the reference must return a dict with {', '.join(sorted(written))}")
        returned = {written.pop(): returned}
    if unknown := returned.keys() - named.keys():
        raise Error(f"the reference returned {min(unknown)!r}, which is no argument of the kernel")
    for key, writers in list(uses.writers.items()):
        if key[0] not in returned and 2 * writers > count:
            raise Error(
                f"the kernel writes {key[0]}, so the reference must return it, or None to leave it unchecked"
            )
        if key[0] not in returned:
            del uses.writers[key]  # it is an input, and those that write it are wrong
    answers = {}
    for (name, index), tensor in uses.tensors.items():
        if name not in returned:
            continue
        uses.writers[name, index] += 0
        answer = returned[name][index] if isinstance(returned[name], tuple) else returned[name]
        if answer is not None:
            answer = torch.as_tensor(answer, device=tensor.device).detach()
            if answer.shape != tensor.shape:
                raise Error(
                    f"the reference's {name} has the shape {list(answer.shape)}, not {list(tensor.shape)}"
                )
            if answer.is_floating_point() and answer.float().isnan().all():
                raise Error(f"the reference's {name} is NaN")
            answer = answer.to(tensor.dtype).contiguous()
        answers[name, index] = answer
    uses.read |= {key for key in uses.tensors if key[0] in parameters_of(checks.reference)[0]}
    return answers


def _poison(region: Region, keys: list[Any], uses: Uses, answers: Mapping[Any, Any]) -> None:
    """A tensor that is only written may hold the right answer already, from an earlier call with the same memory."""
    before = region.memory.clone()
    for key in keys:
        if key in uses.writers and key not in uses.read:
            bits = region.bits(uses.tensors[key], region.memory)
            answer = answers.get(key)
            if answer is None:
                bits.fill_(POISON)
            else:  # but the caller may have cleared it for a kernel that writes only a part
                bits.masked_fill_(((bits | _bits(answer)) != 0).any(-1, keepdim=True), POISON)
    for key in uses.read.intersection(keys):
        region.bits(uses.tensors[key], region.memory).copy_(region.bits(uses.tensors[key], before))


def _bits(dense: torch.Tensor) -> torch.Tensor:
    return dense.reshape(-1).view(torch.uint8).reshape(*dense.shape, dense.itemsize)


def _save(file: Path, memory: torch.Tensor, dtype: str, width: int) -> str:
    numpy.save(file, memory[: memory.numel() // width * width].cpu().numpy().view(npy_type(dtype, width)))
    return file.name


def save_tensors(
    folder: Path, variants: list[Variant], copies: Copies, checks: Checks, named: Mapping[str, Any]
) -> dict[str, Any]:
    """Gives the keys of the op.toml that describe them."""
    uses = Uses(variants, copies)
    if not uses.writers:
        raise Error("tilebook.autotune cannot verify a kernel that writes no tensor")
    answers = _answers(checks, named, uses, copies, len(variants)) if checks.reference else {}
    precision = max(variant.built["precision"] for variant in variants)
    tensors, tolerances, files = [], [], {}
    for region in copies.regions:
        keys = [key for key, tensor in uses.tensors.items() if copies.place(tensor)[0] is region]
        written = [key for key in keys if key in uses.writers]
        types = {uses.tensors[key].dtype for key in written} or {torch.uint8}
        dtype, width = dtype_name(next(iter(types))), next(iter(types)).itemsize
        if len(types) > 1 or not dtype:
            raise Error(
                f"tilebook.autotune cannot compare {region.name}, which holds {' and '.join(map(str, types))}"
            )
        if written:
            _poison(region, keys, uses, answers)
            tolerances.append({"output": region.name, **checks.tolerance(written[0][0], dtype, precision)})
        file = _save(folder / f"{region.name}.npy", region.memory, dtype, width)
        shape = [region.memory.numel() // width]
        tensors.append(
            {"name": region.name, "dtype": dtype, "shape": shape, "file": file, "output": bool(written)}
        )
        if written and all(answers.get(key) is not None for key in written):
            expected = region.memory.clone()
            for key in written:
                region.bits(uses.tensors[key], expected).copy_(_bits(answers[key]))
            files[region.name] = _save(folder / f"{region.name}.answer.npy", expected, dtype, width)
    if checks.reference and not files:
        raise Error("the reference leaves every tensor unchecked")
    return {"tensor": tensors, "tolerance": tolerances, "reference": {"files": files} if files else {}}
