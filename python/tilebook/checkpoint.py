"""Reads a linear layer's FP4 weights from a checkpoint's tensors, as their quantizer stored them."""

import difflib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from ._native import Error
from ._scheme import Scheme

__all__ = ["Checkpoint", "LinearWeights", "read_linear"]

Tensors = Mapping[str, torch.Tensor]


class Checkpoint(Tensors):
    """The tensors of a `.safetensors` file, or of all those in a folder. Each is read when it is asked for.

    `scale_order` says how NVFP4 block scales are stored: by "rows", or "swizzled" into cuBLAS's tiles. A diffusion
    model's may be either, with no mark of it, so there it must be given.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, scale_order: Literal["rows", "swizzled"] | None = None
    ) -> None:
        import safetensors  # nothing else here needs it

        place = Path(path)
        paths = sorted(place.glob("*.safetensors")) if place.is_dir() else [place]
        if not paths:
            raise Error(f"{place} has no .safetensors file")
        self._files: dict[str, tuple[Path, Any]] = {}
        headers = {}
        for each in paths:
            try:
                file = safetensors.safe_open(each, framework="pt")
            except (OSError, safetensors.SafetensorError) as error:
                raise Error(f"cannot read {each}: {error}") from error
            names = file.keys()
            if twice := self._files.keys() & names:
                name = min(twice)
                raise Error(f"{name} is in both {self._files[name][0]} and {each}")
            self._files |= dict.fromkeys(names, (each, file))
            headers[each] = file.metadata() or {}
        self._scheme = Scheme(headers, self._files)
        if scale_order not in (None, "rows", "swizzled"):
            raise Error(f"scale_order is 'rows' or 'swizzled', not {scale_order!r}")
        if scale_order is None and self._scheme.is_diffusers:
            raise Error(
                f"{place} is a diffusion model, whose block scales may be swizzled with no mark of it; give "
                "scale_order='swizzled' if it was exported with enable_swizzle_layout, or else 'rows'"
            )
        self.scale_order = scale_order or "rows"
        self.folder = place.absolute() if place.is_dir() else place.absolute().parent

    def __getitem__(self, name: str) -> torch.Tensor:
        tensor: torch.Tensor = self._files[name][1].get_tensor(name)
        return tensor

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


@dataclass(frozen=True)
class LinearWeights:
    """The plain weights of `mxfp4_linear` or `nvfp4_linear`. Codes and block scales are `uint8`."""

    op: str
    tensors: dict[str, torch.Tensor]  # b, b_scale, row_scale and bias
    parts: tuple[int, ...]  # the output features of each layer that was merged

    @property
    def n(self) -> int:
        return sum(self.parts)

    @property
    def k(self) -> int:
        return 2 * int(self.tensors["b"].shape[1])


class _Format(NamedTuple):
    op: str
    block: int  # columns for each scale
    scale_type: str
    largest_scale: int  # as a byte; those above are NaN or negative


_MXFP4 = _Format("mxfp4_linear", 32, "float8_e8m0fnu", 0xFE)
_NVFP4 = _Format("nvfp4_linear", 16, "float8_e4m3fn", 0x7E)


class _Naming(NamedTuple):
    """What a quantizer puts after a layer's name."""

    codes: str
    scales: str
    bias: str
    tensor_scale: str = ""  # NVFP4 has one
    divides: bool = False  # the weights are divided by it, not multiplied
    in_blocks: bool = False  # the codes are [N, K / 32, 16], maybe for each of several experts


_NAMINGS = (
    # compressed-tensors
    _Naming(".weight_packed", ".weight_scale", ".bias", ".weight_global_scale", divides=True),
    # ModelOpt and Quark
    _Naming(".weight", ".weight_scale", ".bias", ".weight_scale_2"),
    # gpt-oss, for Transformers and in its original form
    _Naming("_blocks", "_scales", "_bias", in_blocks=True),
    _Naming("_weight.blocks", "_weight.scales", "_bias", in_blocks=True),
)

# These serve to quantize activations or the attention cache, and leave the layer's meaning alone.
_UNUSED = {
    ".input_scale",
    ".input_global_scale",
    ".output_scale",
    ".q_scale",
    ".k_scale",
    ".v_scale",
    ".k_bias",
    ".v_bias",
}


def _type_of(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


class _StoredLayer:
    """One layer's tensors. Every error names the tensor at fault."""

    def __init__(self, tensors: Tensors, name: str, expert: int | None) -> None:
        self.tensors = tensors
        self.name = name
        self.expert = expert
        self.naming = self._find_naming()
        self.swizzled = isinstance(tensors, Checkpoint) and tensors.scale_order == "swizzled"
        if isinstance(tensors, Checkpoint):
            tensors._scheme.check(name)

    def _find_naming(self) -> _Naming:
        for naming in _NAMINGS:
            if self.has(naming.codes):
                return naming
        layers = {
            key.removesuffix(naming.codes)
            for key in self.tensors
            for naming in _NAMINGS
            if key.endswith(naming.codes)
        }
        near = difflib.get_close_matches(self.name, layers, n=1)
        raise Error(
            f"the checkpoint has no layer {self.name!r}" + (f"; the nearest is {near[0]!r}" if near else "")
        )

    def has(self, suffix: str) -> bool:
        return bool(suffix) and self.name + suffix in self.tensors

    def fault(self, suffix: str, text: str) -> Error:
        return Error(f"{self.name}{suffix} {text}")

    def get(self, suffix: str, *types: str) -> torch.Tensor:
        if not self.has(suffix):
            raise self.fault(suffix, "is missing")
        tensor = self.tensors[self.name + suffix].detach()
        if _type_of(tensor) not in types:
            raise self.fault(suffix, f"is {_type_of(tensor)}, not {' or '.join(types)}")
        if tensor.is_meta:
            raise self.fault(suffix, "is on the meta device, and has no values")
        if self.expert is None:
            return tensor
        count = len(tensor) if tensor.dim() > 1 else 0
        if not 0 <= self.expert < count:
            raise self.fault(suffix, f"holds {count} experts, so none is number {self.expert}")
        return tensor[self.expert]

    def numbers(self, suffix: str, *shapes: tuple[int, ...]) -> torch.Tensor:
        tensor = self.get(suffix, "float32", "bfloat16", "float16").float()
        if tensor.shape not in shapes:
            raise self.fault(suffix, f"has the shape {list(tensor.shape)}, not {list(shapes[0])}")
        if not tensor.isfinite().all():
            raise self.fault(suffix, "has a value that is NaN or infinite")
        return tensor

    def codes(self) -> torch.Tensor:
        suffix, in_blocks = self.naming.codes, self.naming.in_blocks
        codes = self.get(suffix, "uint8", "float4_e2m1fn_x2").view(torch.uint8)
        rank = 3 if in_blocks else 2
        if codes.dim() == rank + 1 and self.expert is None:
            raise self.fault(suffix, f"holds {len(codes)} experts; choose one with `expert`")
        if codes.dim() != rank or not codes.numel() or (in_blocks and codes.shape[2] != 16):
            wanted = "[N, K / 32, 16]" if in_blocks else "[N, K / 2]"
            raise self.fault(suffix, f"has the shape {list(codes.shape)}, not {wanted}")
        return codes.flatten(1)

    def unswizzle(self, scales: torch.Tensor, n: int, columns: int) -> torch.Tensor:
        """Tiles of 128 rows by 4 columns follow each other, and in each the rows come as 0, 32, 64, 96, 1 ..."""
        tiles = -(-n // 128)
        if scales.shape not in ((128 * tiles, columns), (128 * tiles, -(-columns // 16) * 16)):
            wanted = f"{[128 * tiles, columns]}, as swizzled scales of {n} rows have"
            raise self.fault(self.naming.scales, f"has the shape {list(scales.shape)}, not {wanted}")
        by_rows = scales.reshape(tiles, -1, 32, 4, 4).permute(0, 3, 2, 1, 4)
        return by_rows.reshape(scales.shape)[:n, :columns].contiguous()

    def block_scales(self, n: int, k: int) -> tuple[_Format, torch.Tensor]:
        suffix = self.naming.scales
        scales = self.get(suffix, "uint8", _NVFP4.scale_type, _MXFP4.scale_type)
        is_e4m3 = _type_of(scales) == _NVFP4.scale_type and self.naming.tensor_scale
        form = _NVFP4 if is_e4m3 or self.has(self.naming.tensor_scale) else _MXFP4
        if _type_of(scales) not in ("uint8", form.scale_type):
            raise self.fault(suffix, f"is {_type_of(scales)}, not {form.scale_type}")
        scales = scales.view(torch.uint8)
        if self.swizzled:
            if form is not _NVFP4:
                raise self.fault(suffix, "is of MXFP4, and scale_order='swizzled' is only for NVFP4")
            scales = self.unswizzle(scales, n, k // form.block)
        if scales.shape != (n, k // form.block):
            raise self.fault(
                suffix,
                f"has the shape {list(scales.shape)}, not {[n, k // form.block]}: "
                f"a scale for each {form.block} of {k} columns",
            )
        if (wrong := scales > form.largest_scale).any():
            row, column = divmod(int(wrong.flatten().byte().argmax()), scales.shape[1])
            what = "NaN" if scales[row, column] & 0x7F == 0x7F else "negative"
            raise self.fault(suffix, f"is {what} at [{row}, {column}]")
        return form, scales

    def tensor_scale(self) -> float:
        suffix = self.naming.tensor_scale
        value = float(self.numbers(suffix, (), (1,), (1, 1)))
        if value < 0 or (self.naming.divides and value < torch.finfo(torch.float32).tiny):
            raise self.fault(suffix, f"is {value:g}, which is no scale")
        return 1 / value if self.naming.divides else value

    def refuse_others(self) -> None:
        """A zero point, a column order or a smoothing scale would change the result."""
        naming = self.naming
        known = _UNUSED | {naming.codes, naming.scales, naming.bias, naming.tensor_scale}
        start = self.name + "."
        for key in self.tensors:
            if key.startswith(start) and key.removeprefix(self.name) not in known:
                raise Error(f"{key} is a part of the layer that Tilebook cannot apply")

    def read(self) -> LinearWeights:
        codes = self.codes()
        n, k = len(codes), 2 * codes.shape[1]
        if k % 64 != 0:
            raise self.fault("", f"has {k} input features, which is not a multiple of 64")
        form, scales = self.block_scales(n, k)
        scale = self.tensor_scale() if form is _NVFP4 else 1.0
        self.refuse_others()
        ones = torch.ones(n, dtype=torch.float32, device=codes.device)
        bias = self.numbers(self.naming.bias, (n,)) if self.has(self.naming.bias) else 0 * ones
        tensors = {"b": codes, "b_scale": scales, "row_scale": scale * ones, "bias": bias}
        return LinearWeights(form.op, tensors, (n,))


def read_linear(tensors: Tensors, *names: str, expert: int | None = None) -> LinearWeights:
    """Checks and reads the layer of this name. Several layers are merged into one, whose outputs are theirs in order.

    `expert` chooses one from tensors that hold all of a layer's experts.
    """
    if not names or not all(isinstance(name, str) for name in names):
        raise Error(f"give each layer's name as an argument of its own, not {names!r}")
    layers = [_StoredLayer(tensors, name, expert).read() for name in names]
    first = layers[0]
    for name, layer in zip(names, layers, strict=True):
        if (layer.op, layer.k) != (first.op, first.k):
            raise Error(
                f"cannot merge {name} ({layer.op}, {layer.k} input features) "
                f"with {names[0]} ({first.op}, {first.k})"
            )
    parts = tuple(layer.n for layer in layers)
    if sum(parts) % 16 != 0:
        raise Error(f"{' + '.join(names)} has {sum(parts)} output features, which is not a multiple of 16")
    if len(layers) == 1:
        return first
    merged = {
        key: torch.cat([layer.tensors[key].to(tensor.device) for layer in layers])
        for key, tensor in first.tensors.items()
    }
    return LinearWeights(first.op, merged, parts)
