"""Lets `generate` queue a compiled step while the GPU still runs the one before.

By default the host waits for each token, to see whether it is the last, and the GPU then waits for the host. With FP4
layers the two waits are about equally long. Transformers can also look one step late and undo that step, but it does so
only on Apple's GPUs. This turns that on for the models that ask, and for no other.
"""

import contextvars
import functools
from collections.abc import Callable
from typing import Any

import torch
from transformers.generation.utils import DeferredStopCheck, GenerationMixin

_is_wanted = contextvars.ContextVar("is_wanted", default=False)
_their_check: Callable[..., bool] = DeferredStopCheck.is_supported
_their_generate: Callable[..., Any] = GenerationMixin.generate


def overlap_steps(model: Any) -> None:
    """The model gets only a mark. A method of its own would hold it, and its memory, until a garbage collection."""
    DeferredStopCheck.is_supported = staticmethod(_is_supported)
    GenerationMixin.generate = _generate
    model._overlaps_steps = True


@functools.wraps(_their_generate)
def _generate(model: Any, /, *args: Any, **options: Any) -> Any:
    token = _is_wanted.set(getattr(model, "_overlaps_steps", False))
    try:
        return _their_generate(model, *args, **options)
    finally:
        _is_wanted.reset(token)


def _is_supported(device: torch.device, cache: Any, *args: Any, **options: Any) -> bool:
    """Transformers still declines where a step cannot be undone, as in a static cache that the caller keeps."""
    if _is_wanted.get() and cache is not None and cache.is_compileable:
        device = torch.device("mps")
    return _their_check(device, cache, *args, **options)
