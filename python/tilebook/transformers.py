"""Loads an FP4 checkpoint as a model of Hugging Face Transformers, whose FP4 layers run on Tilebook's kernels."""

import os
import re
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key
from transformers.quantizers import HfQuantizer, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from ._books import Books
from ._formats import is_unused
from ._gated_mlp import fuse_gates
from ._lookup import Book, local_devices
from ._native import Error
from ._overlap import overlap_steps
from ._replacement import Replacement, replacements
from .checkpoint import Checkpoint, fp4_layers
from .linear import options_for
from .pytorch import device_id, resolve_device

__all__ = ["load"]

_UNQUANTIZED = (torch.bfloat16, torch.float16, torch.float32, torch.float64)


def load(
    folder: str | os.PathLike[str],
    book: "Book | str | os.PathLike[str] | None" = None,
    device: "torch.device | str | None" = None,
    *,
    dtype: torch.dtype = torch.bfloat16,
    **options: Any,
) -> Any:
    """The model in a folder, on `device`, which is by default the current GPU or else the CPU.

    `dtype` is torch.bfloat16 or torch.float16.
    `book` is by default `tilebook.db`, or the file that TILEBOOK_DB names. The shipped book serves what that lacks,
    and what neither has is tuned briefly into it. Further options, such as `attn_implementation`, go to
    `from_pretrained`.
    """
    folder = Path(folder)
    if not (folder / "config.json").is_file():
        raise Error(f"{folder} is not a model's folder: it has no config.json")
    if taken := options.keys() & {
        "device_map",
        "tp_plan",
        "distributed_config",
        "torch_dtype",
        "key_mapping",
    }:
        raise Error(f"load takes no {min(taken)}; it puts the whole model on `device`, in `dtype`")
    loader = _Loader(folder, book, resolve_device(device), dtype)
    config, generation = _read_configs(folder)
    # Transformers gets only the unquantized tensors, so it never reads the others, and follows the same index.
    model = _class_of(config, folder).from_pretrained(
        None,
        config=config,
        state_dict=loader.unquantized,
        quantization_config=_Config(loader),
        dtype=dtype,
        **{"generation_config": generation, **options},
    )
    loaded = model[0] if isinstance(model, tuple) else model  # with output_loading_info
    loaded.name_or_path = loaded.config.name_or_path = str(folder)
    return model


def _read_configs(folder: Path) -> tuple[Any, Any]:
    file = folder / "config.json"
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if (file := folder / "generation_config.json").exists():
            generation = transformers.GenerationConfig.from_pretrained(folder)
        else:
            generation = transformers.GenerationConfig.from_model_config(config)
    except Exception as error:  # each model's class checks its settings in its own way
        raise Error(f"Transformers cannot read {file}: {' '.join(str(error).split())}") from error
    for part in (config, config.get_text_config(decoder=True)):
        vars(part).pop("quantization_config", None)  # or else that method's quantizer would take over
    return config, generation


def _class_of(config: Any, folder: Path) -> Any:
    for name in config.architectures or ():
        found = getattr(transformers, name, None)
        if isinstance(found, type) and issubclass(found, transformers.PreTrainedModel):
            return found
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise Error(f"{folder / 'config.json'} names no model of Transformers under 'architectures'")
    return transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]


def _is_linear(model: Any, parameter: str | None) -> bool:
    return parameter is not None and isinstance(
        model.get_submodule(parameter.rpartition(".")[0]), torch.nn.Linear
    )


class _Names:
    """Turns the names in a checkpoint into those of a model's parameters, as Transformers will."""

    def __init__(self, model: Any) -> None:
        transforms = get_model_conversion_mapping(model)
        self._renamings = [each for each in transforms if isinstance(each, WeightRenaming)]
        self._converters = [each for each in transforms if isinstance(each, WeightConverter)]
        self._prefix = model.base_model_prefix
        self._parameters = model.state_dict()

    def renamed(self, key: str) -> str | None:
        """The parameter that has this name, whatever Transformers would do to its values; None if there is none."""
        for renamings in (self._renamings, []):
            name: str = rename_source_key(key, renamings, [], self._prefix, self._parameters)[0]
            if name in self._parameters:
                return name
        return None

    def filled_by(self, key: str) -> tuple[list[str], bool]:
        """The parameters that a tensor goes into, and whether it is split, joined or reordered on the way."""
        name, pattern = rename_source_key(
            key, self._renamings, self._converters, self._prefix, self._parameters
        )
        if name not in self._parameters:
            return [key] if key in self._parameters else [], False
        for converter in self._converters:
            if pattern in converter.source_patterns:
                targets = converter.target_patterns
                return [name.replace(targets[0], target) for target in targets], True
        return [name], False


class _Loader:
    """What happens to a model before and after Transformers fills it with the unquantized tensors."""

    def __init__(
        self,
        folder: Path,
        book: "Book | str | os.PathLike[str] | None",
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self._folder, self._device, self._dtype = folder, device, dtype
        self._options = options_for(dtype)
        wanted = device_id(device)
        local = next((each for each in local_devices() if wanted in (each.id, f"{each.id}:0")), None)
        if local is None:
            raise Error(
                f"Tilebook has no device {wanted}; `tuner devices` lists those that it has, and says why"
            )
        self._books = Books(book, local)
        self._checkpoint = Checkpoint(folder)
        self._layers = fp4_layers(self._checkpoint)
        if not self._layers:
            self._checkpoint.check_scheme(str(folder))
            raise Error(f"{folder} has no NVFP4 or MXFP4 layer")
        packed = {key for layer in self._layers.values() for key in layer.keys}
        self.unquantized = {key: self._checkpoint[key] for key in self._checkpoint if key not in packed}
        self._replacements: list[Replacement] = []
        self._shapes: dict[str, torch.Size] = {}

    def before(self, model: Any) -> None:
        """The model is on the meta device. Whatever is wrong with the names is found now, before any long step."""
        names = _Names(model)
        self._replacements = replacements(model, self._checkpoint, self._layers, names)
        for replacement in self._replacements:
            for path in replacement.modules:
                # As plain attributes they are not loaded, and the code that initializes weights still finds them.
                module = model.get_submodule(path)
                for name, parameter in list(module.named_parameters(recurse=False)):
                    delattr(module, name)
                    setattr(module, name, parameter.data)
                    model.all_tied_weights_keys.pop(f"{path}.{name}", None)
        wanted = model.state_dict()
        self._shapes = {name: each.shape for name, each in wanted.items()}

        filled, others = set(), []
        for key, tensor in list(self.unquantized.items()):
            targets, _ = names.filled_by(key)
            filled.update(targets)
            if targets and targets[0] in wanted:
                self._check_unquantized(model, key, tensor, targets[0], wanted[targets[0]])
            elif is_unused(key):
                del self.unquantized[key]
            elif _is_linear(model, names.renamed(key.rpartition(".")[0] + ".weight")):
                others.append(key)  # Transformers would only warn of it
        for pair in model.all_tied_weights_keys.items():
            if filled.intersection(pair):
                filled.update(pair)
        optional = model._keys_to_ignore_on_load_missing or ()
        for name in wanted:
            if name not in filled and not any(re.search(pattern, name) for pattern in optional):
                raise Error(f"{self._folder} lacks {name}")
        if others:
            raise Error(f"{others[0]} is a part of the layer that Tilebook cannot apply")

    def _check_unquantized(
        self, model: Any, key: str, tensor: torch.Tensor, name: str, wanted: torch.Tensor
    ) -> None:
        """Transformers would cast FP8 or integer weights, and leave out their scales."""
        if wanted.is_floating_point() and tensor.dtype not in _UNQUANTIZED:
            raise Error(f"Tilebook cannot serve {key}: it is {tensor.dtype}, and neither FP4 nor unquantized")
        if _is_linear(model, name):
            self._checkpoint.check_scheme(key.rpartition(".")[0])

    def after(self, model: Any) -> None:
        # Transformers does not compare shapes in a quantized model.
        for name, tensor in model.state_dict().items():
            if tensor.shape != self._shapes[name]:
                raise Error(
                    f"in {self._folder}, {name} has the shape {list(tensor.shape)}, "
                    f"and config.json asks for {list(self._shapes[name])}"
                )
        titles: dict[tuple[str, str], dict[tuple[int, ...], str]] = {}
        for each in self._replacements:
            titles.setdefault((each.op, each.traits), {}).setdefault(each.sizes, each.title)
        sources = {key: self._books.choose(*key, self._options, layers) for key, layers in titles.items()}

        model.requires_grad_(False).to(self._device)  # the FP4 layers have no gradient
        for each in self._replacements:
            each.install(model, sources[each.op, each.traits], self._device, self._dtype)
        fuse_gates(model)
        if model.can_generate() and self._device.type == "cuda":
            overlap_steps(model)
        self._books.name_guesses(self._folder, self._options)


class _Config(QuantizationConfigMixin):
    """It carries the loader to the quantizer. Transformers copies and prints it, without that."""

    def __init__(self, loader: _Loader | None = None) -> None:
        self.quant_method = "tilebook"
        self.loader = loader

    def to_dict(self) -> dict[str, Any]:
        return {"quant_method": self.quant_method}

    def __deepcopy__(self, memo: object) -> "_Config":
        return _Config()


@register_quantizer("tilebook")
class _Quantizer(HfQuantizer):
    is_trainable = False
    is_compileable = True

    def _process_model_before_weight_loading(self, model: Any, **_: Any) -> None:
        self.quantization_config.loader.before(model)

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> None:
        loader, self.quantization_config.loader = (
            self.quantization_config.loader,
            None,
        )  # it holds the files open
        loader.after(model)
        for module in model.modules():
            if isinstance(module, transformers.PreTrainedModel):
                module.hf_quantizer = self  # an inner model could be saved too

    def is_serializable(self) -> bool:
        """Only `save_pretrained` asks, and its own refusal would name no cause."""
        raise Error(
            "this model cannot be saved, because its FP4 weights are packed for one kind of device; "
            "keep the folder that it was loaded from"
        )
