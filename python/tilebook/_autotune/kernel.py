"""The decorated kernel: finds the configuration for a call's key, and launches it."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import torch
import triton
from torch.compiler import is_compiling

from .._native import Error
from .._triton.relaunch import Relauncher, unwrap
from .book import Entry
from .checks import Checks
from .sweep import sweep_call

Key = tuple[Any, ...]

_tuning = threading.RLock()  # two sweeps at once would disturb each other's times


def _key_function(params: list[Any], keys: list[str]) -> tuple[list[str], Callable[..., Key]]:
    """The names in a key, and a function of the call's arguments that gives it: `keys`, and each tensor's type.

    It is written out because Python binds arguments much faster than a loop does.
    """
    terms = {}
    for param in params:
        name = param.name
        if not param.is_constexpr:
            other = name if name in keys else f"{name}.base.dtype if hasattr({name}, 'block_shape') else None"
            terms[name] = f"getattr({name}, 'dtype', None) or ({other})"
        elif name in keys:
            terms[name] = name
    parameters = "".join(f"{param.name}=None, " for param in params)
    code = f"lambda {parameters}**tilebook_options: ({''.join(term + ', ' for term in terms.values())})"
    return list(terms), eval(code, {"__name__": __name__})


class TunedKernel:
    """Has the attributes of Triton's autotuner, which it uses for pruning and for hooks."""

    def __init__(self, theirs: Any, checks: Checks) -> None:
        self._theirs = theirs
        self._checks = checks
        self._keys = list(theirs.keys)
        self.fn, self.arg_names, self.configs = theirs.fn, theirs.arg_names, theirs.configs
        self.cache: dict[
            Key, Any
        ] = {}  # each key's configuration; clearing it makes calls look in the book again
        self._launchers: dict[Key, Relauncher] = {}
        self._function = unwrap(self.fn)[0]
        self._is_compiled = isinstance(self._function, triton.JITFunction)
        if self._is_compiled:
            self._key_names, self._key = _key_function(self._function.params, self._keys)
        elif type(self._function).__name__ != "InterpretedFunction":
            raise Error(
                "tilebook.autotune goes directly above triton.jit, or above triton.heuristics, "
                f"and not above a {type(self._function).__name__}"
            )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._theirs, name)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(self._launch, grid)

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        return self.warmup(*args, grid=grid, **kwargs) if warmup else self._launch(grid, *args, **kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> Any:
        self._theirs.configs = self.configs
        return self._theirs.warmup(*args, **kwargs)

    def _launch(self, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            self._trace(grid, args, kwargs)
            return None
        if not self._is_compiled:
            return self._launch_with(self._pruned(grid, args, kwargs)[0], grid, args, kwargs)
        key = self._key(*args, **kwargs), triton.runtime.driver.active.get_current_device()
        launcher = self._launchers.get(key) if self.cache else None
        if launcher is None:
            return self._launch_first(key, grid, args, kwargs)
        self.best_config = launcher.config
        return launcher.launch(grid, args, kwargs)

    def _launch_with(self, config: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.best_config = config
        if config.pre_hook is not None:
            config.pre_hook(dict(zip(self.arg_names, args)) | kwargs | config.all_kwargs())
        return self.fn.run(*args, grid=grid, warmup=False, **kwargs, **config.all_kwargs())

    def _pruned(self, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        if len(self.configs) == 1:
            return list(self.configs)
        theirs = self._theirs
        theirs.configs, theirs.nargs = self.configs, dict(zip(self.arg_names, args))
        try:
            return list(theirs.prune_configs(kwargs | {"grid": grid, "warmup": False}))
        finally:
            theirs.nargs = None

    def _entry(self, key: Key, offered: list[Any]) -> Entry:
        values = dict(zip(self._key_names, key[0], strict=True))
        return Entry(self._function, values, self._keys, self.configs, offered, self._checks, key[1])

    def _launch_first(self, key: Key, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_capturing = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
        with _tuning:
            entry = self._entry(key, self._pruned(grid, args, kwargs))
            config = entry.winner()
            if config is None and os.environ.get("TILEBOOK_TUNE") == "0":
                config = entry.guess()
            elif config is None and is_capturing:
                raise Error(f"{entry.title} is not tuned; call it once before capturing a CUDA graph")
            elif config is None:
                config = sweep_call(entry, self._theirs, grid, args, kwargs)
        if config is None:  # this call has nothing to do, and so shows nothing
            return self._launch_with(entry.configs[0], grid, args, kwargs)
        if len(self.configs) > 1 and not is_capturing:  # as Triton does, once for each key
            named = dict(zip(self.arg_names, args)) | kwargs | config.all_kwargs()
            self._theirs.pre_hook(named, reset_only=True)
        if not self.cache:
            self._launchers.clear()
        self.cache[key] = self.best_config = config
        launcher = self._launchers[key] = Relauncher(self.fn, config, key[1])
        return launcher.launch(grid, args, kwargs)

    def _trace(self, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """torch.compile sees a plain launch of the winner, and guards the key's values."""
        from torch.fx.experimental.symbolic_shapes import guard_scalar

        named = dict(zip(self.arg_names, args)) | kwargs
        in_key = {
            name: guard_scalar(value) if isinstance(value, (int, float)) else value
            for name, value in named.items()
            if name in self._keys or not isinstance(value, (int, float))
        }
        attribute = self._publish_winner(*self._key(**in_key))
        if not attribute:
            self._launch_outside_graph(grid, args, kwargs)
            return
        config = getattr(self, attribute)
        settings = {
            name: guard_scalar(value) if isinstance(value, (int, float)) else value
            for name, value in config.all_kwargs().items()
            if name != "num_ctas" or value != 1  # it takes no such option
        }
        if config.pre_hook is not None:
            config.pre_hook(named | settings)
        self.fn.run(*args, grid=grid, warmup=False, **kwargs, **settings)

    def _publish_winner(self, *values: Any) -> str:
        """It is run and not traced, and so can give only a constant: the name of an attribute that holds the winner."""
        key = values, triton.runtime.driver.active.get_current_device()
        config = self.cache.get(key) or self._entry(key, self.configs).winner()
        if config is None:
            return ""
        setattr(self, f"_winner_{id(config)}", config)
        return f"_winner_{id(config)}"

    def _launch_outside_graph(self, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._launch(grid, *args, **kwargs)

    # These are torch.compiler's assume_constant_result and disable, without the second that it takes to import them.
    vars(_publish_winner)["_dynamo_marked_constant"] = True
    _launch_outside_graph = torch._disable_dynamo(_launch_outside_graph)
