"""What a model's config.json says about its experts."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._native import Error

ACTIVATIONS = ("silu", "gelu", "gelu_tanh", "gpt_oss", "relu2")  # the values of the ops' trait

# Transformers' other names for them.
_SYNONYMS = {
    "swish": "silu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_python_tanh": "gelu_tanh",
    "gelu_accurate": "gelu_tanh",
    "swigluoai": "gpt_oss",
}

_TOP_K_KEYS = (
    "num_experts_per_tok",
    "num_experts_per_token",
    "experts_per_token",
    "top_k_experts",
    "moe_top_k",
    "moe_topk",
    "moe_k",
)
_ACTIVATION_KEYS = ("mlp_hidden_act", "hidden_activation", "hidden_act")

# These models name SiLU or nothing, and compute gpt-oss's activation.
_LIKE_GPT_OSS = ("gpt_oss", "openai_privacy_filter", "minimax_m3")
# This one has no setting for its activation.
_ALWAYS_SILU = ("lfm2_moe",)
# These clamp at 10 unless their configuration says otherwise.
_CLAMPED = ("deepseek_v4", "glm5_next", "hy_v4")


class ExpertConfig:
    """Each answer is worked out when it is asked for, so a caller who gives one needs no setting for it."""

    def __init__(self, folder: Path | None, model_type: str | None) -> None:
        """`model_type` is what the tensors' names show, for a configuration that has none."""
        self._settings: Mapping[str, Any] = {"model_type": model_type}
        self._place = "there is no config.json, so nothing"
        if folder is None or not (path := folder / "config.json").exists():
            return
        try:
            whole = json.loads(path.read_bytes())
            self._settings = {**self._settings, **whole, **(whole.get("text_config") or {})}
        except (OSError, ValueError, RecursionError, TypeError) as error:
            raise Error(f"cannot read the configuration in {path}: {error}") from error
        self._place = f"nothing in {path}"
        self._path = path

    def _first(self, keys: tuple[str, ...]) -> tuple[str, Any]:
        return next(
            ((key, self._settings[key]) for key in keys if self._settings.get(key) is not None), ("", None)
        )

    def _is(self, model_types: tuple[str, ...]) -> bool:
        return str(self._settings.get("model_type")).startswith(model_types)

    def _unserved(self, key: str, why: str) -> Error:
        return Error(f"in {self._path}, {key} is {self._settings[key]!r}, {why}")

    @property
    def is_gpt_oss(self) -> bool:
        return self._is(("gpt_oss",))

    def top_k(self) -> int:
        key, value = self._first(_TOP_K_KEYS)
        if not key:
            raise Error(f"{self._place} says how many experts a token has; give top_k")
        each = value if isinstance(value, list) and value else [value]  # for each block
        if not all(type(number) is int and number == each[0] for number in each):
            raise self._unserved(key, "which is not one whole number for every block; give top_k")
        return int(each[0])

    def activation(self) -> str:
        if self._settings.get("swiglu_alpha") not in (None, 1.702):
            raise self._unserved("swiglu_alpha", "and only 1.702 is served")
        if self._is(_LIKE_GPT_OSS):
            return "gpt_oss"
        if self._is(_ALWAYS_SILU):
            return "silu"
        key, value = self._first(_ACTIVATION_KEYS)
        if not key:
            raise Error(f"{self._place} names the experts' activation; give activation")
        name = _SYNONYMS.get(str(value), str(value))
        if name not in ACTIVATIONS:
            raise self._unserved(key, f"and only these are served: {', '.join(ACTIVATIONS)}")
        return name

    def limit(self) -> float | None:
        limits = self._settings.get("swiglu_limits")
        if any(limits) if isinstance(limits, list) else limits:
            raise self._unserved("swiglu_limits", "and a clamp after the gate's activation is not served")
        value = self._settings.get("swiglu_limit", 10 if self._is(_CLAMPED) else None)
        if value is not None and (type(value) not in (int, float) or not value > 0):
            raise self._unserved("swiglu_limit", "which is not a positive number; give limit")
        return None if value is None else float(value)
