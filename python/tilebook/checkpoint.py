"""Reads a linear layer's FP4 weights from a checkpoint's tensors, as their quantizer stored them."""

import copy
import difflib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from ._formats import (
    CODE_TYPES,
    DEEPSEEK,
    MXFP4,
    NAMINGS,
    NVFP4,
    STACKED,
    UNUSED,
    Format,
    Naming,
    naming_of,
    type_of,
)
from ._native import Error
from ._scheme import Scheme

__all__ = ["Checkpoint", "LinearWeights", "read_linear"]

Tensors = Mapping[str, torch.Tensor]

_ARGUMENTS = Naming("codes", "scales", "bias")  # of `weights_from`


def _read_index(path: Path) -> dict[Path, list[str]]:
    """The names of the tensors that count in each file."""
    names: dict[str, list[str]] = {}
    try:
        for name, file in json.loads(path.read_bytes())["weight_map"].items():
            names.setdefault(file, []).append(name)
        if outside := [file for file in names if Path(file).is_absolute() or ".." in Path(file).parts]:
            raise Error(f"{path} names {outside[0]}, which is outside its folder")
    except (OSError, ValueError, RecursionError) as error:
        raise Error(f"cannot read {path}: {error}") from error
    except (AttributeError, KeyError, TypeError) as error:
        raise Error(f"{path} needs a 'weight_map' from each tensor's name to its file") from error
    return {path.parent / file: names[file] for file in sorted(names)}


def _files_in(place: Path) -> Mapping[Path, list[str] | None]:
    """None stands for all of a file's tensors."""
    if not place.is_dir():
        return {place: None}
    if (index := place / "model.safetensors.index.json").exists():
        return _read_index(index)
    # macOS leaves a hidden file of attributes beside each one that it copies.
    return dict.fromkeys(sorted(place.glob("[!.]*.safetensors")))


class Checkpoint(Tensors):
    """The tensors of a `.safetensors` file or of a model's folder. Each is read when it is asked for.

    In a folder, `model.safetensors.index.json` says which files count. Without it, all of them do.

    `scale_order` says how NVFP4 block scales are stored: by "rows", or "swizzled" into cuBLAS's tiles. A diffusion
    model's may be either, with no mark of it, so there it must be given.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, scale_order: Literal["rows", "swizzled"] | None = None
    ) -> None:
        import safetensors  # nothing else here needs it

        place = Path(path)
        paths = _files_in(place)
        if not paths:
            raise Error(f"{place} has no .safetensors file")
        self._files: dict[str, tuple[Path, Any]] = {}
        headers = {}
        for each, listed in paths.items():
            try:
                file = safetensors.safe_open(each, framework="pt")
            except (OSError, safetensors.SafetensorError) as error:
                raise Error(f"cannot read {each}: {error}") from error
            names = file.keys() if listed is None else listed
            if absent := set(names).difference(file.keys()):
                raise Error(f"{each} lacks {min(absent)}, which the index places there")
            if twice := [name for name in names if name in self._files]:
                name = min(twice)
                raise Error(f"{name} is in both {self._files[name][0]} and {each}")
            self._files |= dict.fromkeys(names, (each, file))
            headers[each] = file.metadata() or {}
        self._below: dict[str, list[str]] = {}  # the tensors under each module
        for name in self._files:
            module = name
            while module := module.rpartition(".")[0]:
                self._below.setdefault(module, []).append(name)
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

    def check_scheme(self, layer: str) -> None:
        """Raises if the configuration makes this layer more than the product with its stored weights."""
        self._scheme.check(layer)

    def below(self, module: str) -> "Checkpoint":
        """The tensors whose names start with this one and a dot. The time does not grow with the others."""
        part = copy.copy(self)
        part._files = {name: self._files[name] for name in self._below.get(module, ()) if name in self._files}
        return part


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

    def padded(self) -> dict[str, torch.Tensor]:
        """The tensors at `padded_sizes`, with weights of zero in the new rows and columns."""
        n, k = padded_sizes(self.n, self.k)
        if (n, k) == (self.n, self.k):
            return self.tensors
        block = (NVFP4 if self.op == NVFP4.linear_op else MXFP4).block
        codes, scales = self.tensors["b"], self.tensors["b_scale"]
        # New scales repeat the last, since a packer takes a slower form for scales that lie far apart.
        rows = torch.arange(n, device=scales.device).clamp(max=self.n - 1)
        columns = torch.arange(k // block, device=scales.device).clamp(max=scales.shape[1] - 1)
        pad = torch.nn.functional.pad
        return {
            "b": pad(codes, (0, (k - self.k) // 2, 0, n - self.n)),
            "b_scale": scales[rows][:, columns],
            "row_scale": pad(self.tensors["row_scale"], (0, n - self.n)),
            "bias": pad(self.tensors["bias"], (0, n - self.n)),
        }


def padded_sizes(n: int, k: int) -> tuple[int, int]:
    """The least N and K that the linear ops take and that hold a layer of these sizes."""
    return n + -n % 16, k + -k % 64


class _StoredLayer:
    """One layer's tensors. Every error names the tensor at fault."""

    def __init__(self, tensors: Tensors, name: str, expert: int | None, naming: Naming | None = None) -> None:
        self.tensors = tensors
        self.name = name
        self.expert = expert
        self.naming = naming or self._find_naming()
        self.swizzled = isinstance(tensors, Checkpoint) and tensors.scale_order == "swizzled"
        if isinstance(tensors, Checkpoint):
            tensors.check_scheme(name)
        self.transposed = self.naming is STACKED and self._has_columns_first()

    def _find_naming(self) -> Naming:
        if naming := naming_of(self.tensors, self.name):
            return naming
        layers = {
            key.removesuffix(naming.codes)
            for key in self.tensors
            for naming in NAMINGS
            if key.endswith(naming.codes)
        }
        near = difflib.get_close_matches(self.name, layers, n=1)
        raise Error(
            f"the checkpoint has no layer {self.name!r}" + (f"; the nearest is {near[0]!r}" if near else "")
        )

    def _has_columns_first(self) -> bool:
        """ModelOpt keeps a model's own order, and Llama 4 and gpt-oss have [experts, K, N]."""
        codes, scales = self.whole(""), self.whole(self.naming.scales)
        return bool(codes.dim() == scales.dim() == 3 and codes.shape[2] == scales.shape[2])

    def has(self, suffix: str | None) -> bool:
        return suffix is not None and self.name + suffix in self.tensors

    def fault(self, suffix: str, text: str) -> Error:
        return Error(f"{self.name}{suffix} {text}")

    def whole(self, suffix: str, *types: str) -> torch.Tensor:
        """A tensor as it is stored, with all its experts."""
        if not self.has(suffix):
            raise self.fault(suffix, "is missing")
        tensor = self.tensors[self.name + suffix].detach()
        if types and type_of(tensor) not in types:
            raise self.fault(suffix, f"is {type_of(tensor)}, not {' or '.join(types)}")
        if tensor.is_meta:
            raise self.fault(suffix, "is on the meta device, and has no values")
        return tensor

    def get(self, suffix: str, *types: str) -> torch.Tensor:
        tensor = self.whole(suffix, *types)
        is_tensor_scale = suffix == self.naming.tensor_scale
        if self.expert is None or (is_tensor_scale and tensor.numel() == 1):  # the experts may share one
            return tensor
        count = len(tensor) if tensor.dim() > (0 if is_tensor_scale else 1) else 0
        if not 0 <= self.expert < count:
            raise self.fault(suffix, f"holds {count} experts, so none is number {self.expert}")
        is_matrix = suffix in (self.naming.codes, self.naming.scales)
        return tensor[self.expert].T if self.transposed and is_matrix else tensor[self.expert]

    def numbers(self, suffix: str, *shapes: tuple[int, ...]) -> torch.Tensor:
        tensor = self.get(suffix, "float32", "bfloat16", "float16").float()
        if tensor.shape not in shapes:
            raise self.fault(suffix, f"has the shape {list(tensor.shape)}, not {list(shapes[0])}")
        if not tensor.isfinite().all():
            raise self.fault(suffix, "has a value that is NaN or infinite")
        return tensor

    def codes(self) -> torch.Tensor:
        suffix, in_blocks = self.naming.codes, self.naming.in_blocks
        signed = ("int8",) if self.naming in (DEEPSEEK, _ARGUMENTS) else ()
        codes = self.get(suffix, *CODE_TYPES, *signed).view(torch.uint8)
        rank = 3 if in_blocks else 2
        if codes.dim() == rank + 1 and self.expert is None and self.naming is not _ARGUMENTS:
            raise self.fault(suffix, f"holds {len(codes)} experts; choose one with `expert`")
        if codes.dim() != rank or not codes.numel() or (in_blocks and codes.shape[2] != 16):
            wanted = "[N, K / 32, 16]" if in_blocks else "[N, K / 2]"
            raise self.fault(suffix, f"has the shape {list(codes.shape)}, not {wanted}")
        return codes.flatten(1)

    def sizes(self) -> tuple[Format, int, int]:
        """The format, N and K, for which no value is read."""
        n, pairs = self.codes().shape
        scales = self.get(self.naming.scales, "uint8", NVFP4.scale_type, MXFP4.scale_type)
        is_e4m3 = type_of(scales) == NVFP4.scale_type
        if self.naming is _ARGUMENTS:  # as bytes, the scales tell their format only by their number
            is_nvfp4 = is_e4m3 or (scales.dtype == torch.uint8 and scales.numel() > n * pairs // 16)
        else:
            is_nvfp4 = (is_e4m3 and bool(self.naming.tensor_scale)) or self.has(self.naming.tensor_scale)
        return NVFP4 if is_nvfp4 else MXFP4, n, 2 * pairs

    def unswizzle(self, scales: torch.Tensor, n: int, columns: int) -> torch.Tensor:
        """Tiles of 128 rows by 4 columns follow each other, and in each the rows come as 0, 32, 64, 96, 1 ..."""
        tiles = -(-n // 128)
        if scales.shape not in ((128 * tiles, columns), (128 * tiles, -(-columns // 16) * 16)):
            wanted = f"{[128 * tiles, columns]}, as swizzled scales of {n} rows have"
            raise self.fault(self.naming.scales, f"has the shape {list(scales.shape)}, not {wanted}")
        by_rows = scales.reshape(tiles, -1, 32, 4, 4).permute(0, 3, 2, 1, 4)
        return by_rows.reshape(scales.shape)[:n, :columns].contiguous()

    def block_scales(self, form: Format, n: int, k: int) -> torch.Tensor:
        suffix, columns = self.naming.scales, k // form.block
        if k % form.block != 0:
            raise self.fault(self.naming.codes, f"has {k} columns, which do not fill blocks of {form.block}")
        scales = self.get(suffix)
        if type_of(scales) not in ("uint8", form.scale_type):
            raise self.fault(suffix, f"is {type_of(scales)}, not {form.scale_type}")
        scales = scales.view(torch.uint8)
        if self.swizzled:
            if form is not NVFP4:
                raise self.fault(suffix, "is of MXFP4, and scale_order='swizzled' is only for NVFP4")
            scales = self.unswizzle(scales, n, columns)
        if scales.shape != (n, columns):
            raise self.fault(
                suffix,
                f"has the shape {list(scales.shape)}, not {[n, columns]}: "
                f"a scale for each {form.block} of {k} columns",
            )
        if scales.amax() > form.largest_scale:
            row, column = divmod(int((scales > form.largest_scale).flatten().byte().argmax()), columns)
            what = "NaN" if scales[row, column] & 0x7F == 0x7F else "negative"
            raise self.fault(suffix, f"is {what} at [{row}, {column}]")
        return scales

    def row_scale(self, n: int) -> torch.Tensor:
        """NVFP4's scale of the whole tensor, for each row. Stacked experts may have one for gate and one for up."""
        suffix = self.naming.tensor_scale or ""
        halves = (
            [(2,)] if self.expert is not None and self.name.endswith("gate_up_proj") and n % 2 == 0 else []
        )
        values = self.numbers(suffix, (), (1,), (1, 1), *halves).flatten().double()
        least = float(values.min())
        if least < 0 or (self.naming.divides and least < torch.finfo(torch.float32).tiny):
            raise self.fault(suffix, f"is {least:g}, which is no scale")
        return (1 / values if self.naming.divides else values).float().repeat_interleave(n // len(values))

    def keys(self) -> list[str]:
        """The names of all its tensors."""
        naming, start = self.naming, self.name + "."
        below = self.tensors.below(self.name) if isinstance(self.tensors, Checkpoint) else self.tensors
        own = (naming.codes, naming.scales, naming.bias, naming.tensor_scale, "_input_scale")
        beside = [f"{self.name}{suffix}" for suffix in own if self.has(suffix)]
        return list(dict.fromkeys(beside + [key for key in below if key.startswith(start)]))

    def refuse_others(self) -> None:
        """A zero point, a column order or a smoothing scale would change the result."""
        naming = self.naming
        known = UNUSED | {naming.codes, naming.scales, naming.bias, naming.tensor_scale}
        for key in self.keys():
            if key.removeprefix(self.name) not in known:
                raise Error(f"{key} is a part of the layer that Tilebook cannot apply")

    def read(self) -> LinearWeights:
        form, n, k = self.sizes()
        codes, scales = self.codes(), self.block_scales(form, n, k)
        ones = torch.ones(n, dtype=torch.float32, device=codes.device)
        has_tensor_scale = form is NVFP4 and self.naming.tensor_scale
        row_scale = self.row_scale(n).to(codes.device) if has_tensor_scale else ones
        self.refuse_others()
        bias = self.numbers(self.naming.bias, (n,)) if self.has(self.naming.bias) else 0 * ones
        return LinearWeights(
            form.linear_op, {"b": codes, "b_scale": scales, "row_scale": row_scale, "bias": bias}, (n,)
        )


class StoredSizes(NamedTuple):
    """What a file's header shows of an FP4 layer."""

    op: str
    n: int
    k: int
    stacked: int  # the experts that its tensors hold, or else 0
    has_bias: bool
    keys: list[str]  # of its tensors


def fp4_layers(checkpoint: Checkpoint) -> dict[str, StoredSizes]:
    """Every layer that has FP4 codes, by name. For stacked experts, the sizes are those of one."""
    layers = {}
    for key, (_, file) in checkpoint._files.items():
        header = file.get_slice(key)
        if header.get_dtype() not in ("U8", "F4", "I8"):
            continue
        for naming in (*NAMINGS, DEEPSEEK, STACKED):
            name = key.removesuffix(naming.codes)
            if name + naming.codes != key or naming_of(checkpoint, name) is not naming:
                continue
            if naming is STACKED and name + naming.scales not in checkpoint:
                continue  # any tensor of bytes has that form, such as another layer's scales
            shape = header.get_shape()
            stacked = shape[0] if len(shape) > (3 if naming.in_blocks else 2) else 0
            layer = _StoredLayer(checkpoint, name, 0 if stacked else None)
            form, n, k = layer.sizes()
            layers[name] = StoredSizes(form.linear_op, n, k, stacked, layer.has(naming.bias), layer.keys())
    return layers


def weights_from(
    codes: torch.Tensor,
    scales: torch.Tensor,
    row_scale: "torch.Tensor | Sequence[float] | float | None",
    bias: torch.Tensor | None,
    parts: Sequence[int] | None,
) -> LinearWeights:
    """Checks the arguments of `Linear.from_tensors`."""
    given = {"codes": codes, "scales": scales} | ({} if bias is None else {"bias": bias})
    weights = _StoredLayer(given, "", None, _ARGUMENTS).read()
    n, sizes = weights.n, tuple(parts or weights.parts)
    if sum(sizes) != n or min(sizes) < 1:
        raise Error(f"parts is {list(sizes)}, which does not divide the {n} rows of the codes")
    factors = torch.as_tensor(1 if row_scale is None else row_scale, dtype=torch.float32).detach().flatten()
    if not (factors.isfinite() & (factors >= 0)).all():
        raise Error("row_scale has a value that is negative, NaN or infinite")
    if len(factors) == len(sizes):
        factors = factors.repeat_interleave(torch.tensor(sizes, device=factors.device))
    elif len(factors) not in (1, n):
        raise Error(
            f"row_scale has {len(factors)} values, and needs one in all, one for each of the {n} rows, "
            f"or one for each of `parts`, of which there are {len(sizes)}"
        )
    return LinearWeights(weights.op, weights.tensors | {"row_scale": factors.expand(n)}, sizes)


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
    if len(layers) == 1:
        return first
    merged = {
        key: torch.cat([layer.tensors[key].to(tensor.device) for layer in layers])
        for key, tensor in first.tensors.items()
    }
    return LinearWeights(first.op, merged, parts)
