"""Reads the FP4 weights of a layer's experts, and brings them into the form that the ops take."""

import difflib
import enum
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

from ._formats import ACTIVATION_SCALES, CODE_TYPES, MXFP4, NAMINGS, NVFP4, STACKED, type_of
from ._native import Error
from .checkpoint import Checkpoint, Tensors, read_linear

_FORMATS = {form.block: form for form in (MXFP4, NVFP4)}

# The layers of one expert that make its first product, and the one that is its second.
_PROJECTIONS: Sequence[tuple[tuple[str, ...], str]] = (
    (("gate_proj", "up_proj"), "down_proj"),
    (("w1", "w3"), "w2"),
    (("gate_up_proj",), "down_proj"),
    (("up_proj",), "down_proj"),
    (("mlp1",), "mlp2"),
)


class Stack(NamedTuple):
    """One projection of all the experts, each with N rows and K columns."""

    codes: torch.Tensor  # uint8, [E, N, K / 2]
    scales: torch.Tensor  # uint8, [E, N, K / 32 or K / 16]
    row_scale: torch.Tensor  # float32, [E, N]
    bias: torch.Tensor

    @property
    def block(self) -> int:
        return int(2 * self.codes.shape[2] // self.scales.shape[2])

    def describe(self) -> str:
        experts, n, half = self.codes.shape
        return f"{experts} x {n} x {2 * half} in {_FORMATS[self.block].name.upper()}"


class Gate(enum.Enum):
    """Which of a projection's rows are a gate."""

    NONE = enum.auto()
    FIRST_HALF = enum.auto()
    EVEN_ROWS = enum.auto()

    @classmethod
    def of(cls, gated: bool, interleaved: bool) -> "Gate":
        return cls.NONE if not gated else cls.EVEN_ROWS if interleaved else cls.FIRST_HALF


def _typed(name: str, tensor: torch.Tensor, *types: str) -> torch.Tensor:
    if not isinstance(tensor, torch.Tensor):
        raise Error(f"{name} is a {type(tensor).__name__}, not a tensor")
    if (own := type_of(tensor)) not in types:
        raise Error(f"{name} is {own}, not {' or '.join(types)}")
    if tensor.is_meta:
        raise Error(f"{name} is on the meta device, and has no values")
    return tensor.detach()


def _for_each_row(name: str, tensor: torch.Tensor, experts: int, n: int, gate: Gate) -> torch.Tensor:
    """From a number for all the experts, for each, for its gate and the rest, or for each row."""
    values = _typed(name, tensor, "float32", "bfloat16", "float16").float()
    if not values.isfinite().all():
        raise Error(f"{name} has a value that is NaN or infinite")
    if values.numel() == 1:
        return values.reshape(1, 1).expand(experts, n)
    each = values.numel() // experts
    if len(values) != experts or values.dim() > 3 or each not in (1, n if gate is Gate.NONE else 2, n):
        raise Error(f"{name} has the shape {list(values.shape)}, not {[experts]} or {[experts, n]}")
    if gate is Gate.EVEN_ROWS:
        return values.reshape(experts, each).repeat(1, n // each)
    return values.reshape(experts, each).repeat_interleave(n // each, dim=1)


def make_stack(
    tensors: Mapping[str, torch.Tensor | None],
    names: Sequence[str],
    gate: Gate = Gate.NONE,
    divides: bool = False,
) -> Stack:
    """Checks the codes, block scales, row scales and biases that have these names. The last two may be None."""
    codes, scales, row_scale, bias = (tensors.get(name) for name in names)
    if codes is None or scales is None:
        raise Error(f"{names[codes is not None]} is missing")
    codes = _typed(names[0], codes, *CODE_TYPES, "int8").view(torch.uint8)
    if codes.dim() == 4 and codes.shape[3] == 16:
        codes = codes.flatten(2)
    if codes.dim() != 3 or not codes.numel():
        raise Error(f"{names[0]} has the shape {list(codes.shape)}, not [experts, N, K / 2]")
    scales = _typed(names[1], scales, "uint8", MXFP4.scale_type, NVFP4.scale_type)
    if scales.dim() == 3 and scales.shape[2] == codes.shape[2]:  # ModelOpt may store [experts, K, N]
        codes, scales = codes.mT, scales.mT
    experts, n, half = codes.shape
    block = next((size for size in _FORMATS if scales.shape == (experts, n, 2 * half / size)), 0)
    if not block:
        raise Error(
            f"{names[1]} has the shape {list(scales.shape)}, and not a scale for each 16 or 32 columns "
            f"of {experts} x {n} x {2 * half} weights"
        )
    form = _FORMATS[block]
    scales = _typed(names[1], scales, "uint8", form.scale_type).view(torch.uint8)
    if int(scales.max()) > form.largest_scale:
        raise Error(f"{names[1]} is NaN or negative at {(scales > form.largest_scale).nonzero()[0].tolist()}")
    if gate is not Gate.NONE and n % 2 != 0:
        raise Error(f"{names[0]} has {n} rows, which cannot be a gate and as many others")

    ones = torch.ones(experts, n, dtype=torch.float32, device=codes.device)
    factors = ones if row_scale is None else _for_each_row(names[2], row_scale, experts, n, gate)
    factors = 1 / factors if divides else factors
    if not (factors.isfinite() & (factors >= 0)).all():
        raise Error(f"{names[2]} has a value that is no scale")
    if bias is not None and _typed(names[3], bias, "float32", "bfloat16", "float16").shape != (experts, n):
        raise Error(f"{names[3]} has the shape {list(bias.shape)}, not {[experts, n]}")
    biases = 0 * ones if bias is None else _for_each_row(names[3], bias, experts, n, gate)
    return Stack(codes, scales, factors.to(codes.device), biases.to(codes.device))


def _read_stacked(tensors: Tensors, keys: Sequence[str], name: str, gate: Gate) -> Stack:
    form = next((each for each in (*NAMINGS, STACKED) if name + each.codes in keys), None)
    if form is None:
        raise Error(f"the checkpoint has no tensor of codes for {name}")
    if isinstance(tensors, Checkpoint):
        tensors.check_scheme(name)
        if tensors.scale_order != "rows":
            raise Error(f"{name} holds all the experts, and its scales cannot be read swizzled")
    names = [name + form.codes, name + form.scales, name + (form.tensor_scale or "?"), name + form.bias]
    for key in keys:
        if (
            key.startswith((name + ".", name + "_"))
            and key not in names
            and key[len(name) + 1 :] not in ACTIVATION_SCALES
        ):
            raise Error(f"{key} is a part of the layer that Tilebook cannot apply")
    stack = make_stack({key: tensors[key] for key in names if key in keys}, names, gate, form.divides)
    if stack.block == NVFP4.block and names[2] not in keys:
        raise Error(f"{names[2]} is missing" if form.tensor_scale else f"{names[1]} is not of MXFP4")
    return stack


def _read_one_by_one(tensors: Tensors, names: Sequence[str]) -> Stack:
    layers = []
    for name in names:
        layer = read_linear(tensors, name)
        layers.append(Stack(*(layer.tensors[key][None] for key in ("b", "b_scale", "row_scale", "bias"))))
        if layers[-1].describe() != layers[0].describe():
            raise Error(
                f"{name} is {layers[-1].describe()[4:]}, and {names[0]} is {layers[0].describe()[4:]}"
            )
    return Stack(*map(torch.cat, zip(*layers, strict=True)))


def _no_experts(tensors: Tensors, name: str) -> Error:
    downs = "|".join({down for _, down in _PROJECTIONS})
    layers = {
        found[1] for key in tensors if (found := re.match(rf"(.*?)(\.\d+\.({downs})\.|\.({downs})_)", key))
    }
    near = difflib.get_close_matches(name, layers - {name}, n=1)
    return Error(
        f"the checkpoint has no experts under {name!r}" + (f"; the nearest is {near[0]!r}" if near else "")
    )


class StoredExperts:
    """The experts under a name, whether each has tensors of its own or they are stacked."""

    def __init__(self, tensors: Tensors, name: str) -> None:
        self._tensors = tensors
        self._name = name
        self._keys = [key for key in tensors if key.startswith(name + ".")]
        rests = [key[len(name) + 1 :] for key in self._keys]
        numbered = [found for rest in rests if (found := re.match(r"([0-9]+)\.([^.]*)", rest))]
        self._count = max((int(found[1]) + 1 for found in numbered), default=0)  # 0 if they are stacked
        if self._count > len(numbered):
            raise Error(f"{name} has an expert number {self._count - 1}, but not all those before it")
        present = [found[2] for found in numbered] or rests
        forms = [form for form in _PROJECTIONS if any(rest.startswith(form[0][0]) for rest in present)]
        if not forms:
            raise _no_experts(tensors, name)
        self._ups, self._down = forms[0]
        # A router may lie beside stacked tensors, but nothing lies inside one expert by chance.
        for found in numbered:
            if found[2] not in (*self._ups, self._down):
                raise Error(f"{name}.{found.string} is a part of an expert that Tilebook cannot apply")
        self.gated = self._ups != ("up_proj",)
        self.fused = self.gated and len(self._ups) == 1  # the gate is in one tensor with the other rows
        self.model_type = "gpt_oss" if self._ups == ("mlp1",) or "gate_up_proj_blocks" in rests else None

    def _read(self, projection: str, gate: Gate) -> Stack:
        if self._count:
            return _read_one_by_one(
                self._tensors, [f"{self._name}.{i}.{projection}" for i in range(self._count)]
            )
        return _read_stacked(self._tensors, self._keys, f"{self._name}.{projection}", gate)

    def read(self, interleaved: bool) -> tuple[Stack, Stack]:
        """The two products. A gate that is stored by itself becomes the first half of the first."""
        first, *others = (
            self._read(projection, Gate.of(self.fused, interleaved)) for projection in self._ups
        )
        for other in others:
            if other.describe() != first.describe():
                gate, up = self._ups
                raise Error(f"in {self._name}, {gate} is {first.describe()}, and {up} is {other.describe()}")
            first = Stack(*(torch.cat(pair, dim=1) for pair in zip(first, other, strict=True)))
        return first, self._read(self._down, Gate.NONE)


def padded(size: int) -> int:
    return -(-size // 64) * 64


def _pad(stack: Stack, n: int, k: int) -> Stack:
    """With zeros, which give zeros under every activation."""
    shapes = ((n, k // 2), (n, k // stack.block), (n,), (n,))
    tensors = []
    for tensor, shape in zip(stack, shapes, strict=True):
        more = [
            each
            for want, have in zip(shape[::-1], tensor.shape[::-1], strict=False)
            for each in (0, want - have)
        ]
        tensors.append(torch.nn.functional.pad(tensor, more) if any(more) else tensor)
    return Stack(*tensors)


def plain_weights(up: Stack, down: Stack, gate: Gate) -> tuple[str, dict[str, torch.Tensor]]:
    """The op, and its weights: each row of the gate before its partner, and sizes that are multiples of 64."""
    experts, hidden, half = down.codes.shape
    rows = 1 if gate is Gate.NONE else 2
    if up.codes.shape != (experts, rows * 2 * half, hidden / 2) or up.block != down.block:
        wanted = f"{experts} x {rows * 2 * half} x {hidden}"
        raise Error(
            f"the second product is {down.describe()}, so the first must be {wanted} in the same format "
            f"{'without' if gate is Gate.NONE else 'with'} a gate, but it is {up.describe()}"
        )
    if gate is Gate.FIRST_HALF:
        up = Stack(*(tensor.unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2) for tensor in up))
    stacks = {
        "up": _pad(up, rows * padded(2 * half), padded(hidden)),
        "down": _pad(down, padded(hidden), padded(2 * half)),
    }
    suffixes = ("", "_scale", "_row_scale", "_bias")
    return f"{_FORMATS[up.block].name}_experts", {
        name + suffix: tensor
        for name, stack in stacks.items()
        for suffix, tensor in zip(suffixes, stack, strict=True)
    }
