"""`tilebook.autotune`, which takes the place of `triton.autotune`. Only a use of it imports Triton and PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._tune.reference import Bound

__all__ = ["autotune"]


def autotune(
    configs: Sequence[Any],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., Any] | None = None,
    post_hook: Callable[..., Any] | None = None,
    warmup: object = None,
    rep: object = None,
    use_cuda_graph: bool = False,
    do_bench: object = None,
    cache_results: bool = False,
    *,
    reference: Callable[..., Any] | None = None,
    rtol: Bound = None,
    atol: Bound = None,
) -> Callable[[Any], Any]:
    """Tunes a `triton.jit` function for each `key`, launches only a configuration that was verified, and keeps it in a book.

    `reference` takes the kernel's arguments by keyword, and returns a dict of the tensors that it writes. Without one,
    the configurations are compared with each other. The options of Triton's timing and caching, and `restore_value`,
    are accepted and not needed. docs/triton.md has the details.
    """
    from triton.runtime.autotuner import Autotuner

    from .checks import Checks
    from .kernel import TunedKernel

    def decorate(kernel: Any) -> TunedKernel:
        theirs = Autotuner(
            kernel, kernel.arg_names, configs, key, reset_to_zero, None, pre_hook, post_hook, prune_configs_by
        )
        return TunedKernel(theirs, Checks(reference, rtol, atol))

    return decorate
