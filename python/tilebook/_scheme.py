"""What a checkpoint's configuration says about its layers that their tensors do not show."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ._native import Error

_METHODS = ("compressed-tensors", "modelopt", "modelopt_fp4", "modelopt_mixed", "mxfp4", "quark")
_FORMATS = ("nvfp4-pack-quantized", "mxfp4-pack-quantized", "mixed-precision")
_ALGORITHMS = ("NVFP4", "W4A16_NVFP4", "NVFP4_AWQ", "W4A8_NVFP4_FP8", "W4A8_MXFP4_FP8", "MIXED_PRECISION")

# The first two are already in the stored weights. The others turn queries and keys alike, inside attention.
_HARMLESS_LOCATIONS = ("weight_input", "weight_output", "q_attn", "k_cache")


class _Objection(NamedTuple):
    """Why some layers are not served. They are named as in compressed-tensors."""

    cause: str
    targets: Sequence[str] = ("Linear",)
    ignore: Sequence[str] = ()


def _matches(layer: str, targets: Sequence[str]) -> bool:
    return any(
        re.match(target[3:], layer) if target.startswith("re:") else target in (layer, "Linear")
        for target in targets
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _transforms(transform: Any, modules: Collection[str]) -> Iterator[_Objection]:
    if "config_groups" not in transform:
        yield _Objection("transform_config has a form that Tilebook does not know")
        return
    for name, group in transform["config_groups"].items():
        for use in group.get("apply", ()):
            if use["location"] in _HARMLESS_LOCATIONS:
                continue
            cause = f"transform_config {name!r} rotates the {use['location']} at run time"
            targets, ignore = _listed(use["targets"]), _listed(use.get("ignore"))
            for pattern in targets + ignore:
                _matches("", [pattern])  # a malformed one is reported now, with its file
            # A target that names no stored module, such as a class of blocks, may cover any layer.
            if all(any(_matches(module, [target]) for module in modules) for target in targets):
                yield _Objection(cause, targets, ignore)
            else:
                yield _Objection(cause)


def _objections(config: Any, model: Any, modules: Collection[str]) -> Iterator[_Objection]:
    method, algorithm = config.get("quant_method"), config.get("quant_algo")
    # DeepSeek V4 names its method after the layers that are not FP4.
    has_fp4_experts = method == "fp8" and "fp4" in (model.get("expert_dtype"), config.get("expert_dtype"))
    if method and method not in _METHODS and not has_fp4_experts:
        yield _Objection(f"quant_method is {method!r}, and only these are served: {', '.join(_METHODS)}")
    if algorithm and algorithm not in _ALGORITHMS:
        yield _Objection(f"quant_algo is {algorithm!r}, and only these are served: {', '.join(_ALGORITHMS)}")
    if method == "compressed-tensors" and config.get("format"):
        groups = [group for group in (config.get("config_groups") or {}).values() if isinstance(group, dict)]
        if all(each.get("format") not in _FORMATS for each in (config, *groups)):
            yield _Objection(f"format is {config['format']!r}, which is not packed FP4")
    if (sparse := (config.get("sparsity_config") or {}).get("format", "dense")) != "dense":
        yield _Objection(f"sparsity_config has the format {sparse!r}, not 'dense'")
    if config.get("transform_config"):
        yield from _transforms(config["transform_config"], modules)
    for key in ("rotation_config", "spinquant_config"):  # AutoRound's
        if config.get(key):
            yield _Objection(f"{key} describes rotations")
    for step in _listed(config.get("algo_config")):  # Quark's
        online = step.get("name") == "quarot" or step.get("online_r1_rotation") or step.get("r4")
        if online or (step.get("online_config") or {}).get("online_rotation_layers"):
            yield _Objection(f"algo_config {step.get('name')!r} rotates activations at run time")


class Scheme:
    """The configuration that lies beside a checkpoint's files, or in their headers."""

    def __init__(self, headers: Mapping[Path, Mapping[str, str]], tensors: Collection[str]) -> None:
        folder = next(iter(headers)).absolute().parent
        self._modules = {name.rpartition(".")[0] for name in tensors}
        self._objections: list[tuple[Path, _Objection]] = []
        self.is_diffusers = any((each / "model_index.json").exists() for each in (folder, folder.parent))
        for path in (folder / "config.json", folder / "hf_quant_config.json"):
            if path.exists():
                self._read(path, None)
        for path, header in headers.items():
            # ModelOpt writes these keys only for diffusion models.
            marks = header.keys() & {"_class_name", "_quantization_metadata", "quantization_config"}
            self.is_diffusers |= bool(marks) or path.name.startswith("diffusion_pytorch_model")
            if "quantization_config" in header:
                self._read(path, f'{{"quantization_config": {header["quantization_config"]}}}')

    def _read(self, path: Path, text: str | None) -> None:
        try:
            whole = json.loads(text or path.read_bytes())
            self.is_diffusers |= "_diffusers_version" in whole or "_class_name" in whole
            for part in (whole, whole.get("text_config") or {}):
                for key in ("quantization_config", "compression_config", "quantization"):
                    found = _objections(part.get(key) or {}, part, self._modules)
                    self._objections += [(path, objection) for objection in found]
        except (OSError, ValueError, RecursionError, re.error) as error:
            raise Error(f"cannot read the configuration in {path}: {error}") from error
        except (AttributeError, KeyError, TypeError) as error:
            raise Error(f"the configuration in {path} has an unknown form: {error!r}") from error

    def check(self, layer: str) -> None:
        """Raises unless the layer is the plain product with its stored weights."""
        for path, objection in self._objections:
            if _matches(layer, objection.targets) and not _matches(layer, objection.ignore):
                raise Error(f"Tilebook cannot serve {layer}: in {path}, {objection.cause}")
