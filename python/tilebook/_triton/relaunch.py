"""Launches a configuration of a kernel for less than `kernel[grid](...)` costs, which pays for choosing it."""

from typing import Any

import triton
from triton.runtime.autotuner import Heuristics

_KNOBS = triton.knobs.runtime
_IS_TESTED = triton.__version__.startswith("3.6.")
_ABSENT = object()


def unwrap(kernel: Any) -> tuple[Any, list[tuple[str, Any]]]:
    """What lies below any `triton.heuristics`, and those in the order in which they apply."""
    heuristics = []
    while isinstance(kernel, Heuristics):
        heuristics += kernel.values.items()
        kernel = kernel.fn
    return kernel, heuristics


class Relauncher:
    """For one configuration on one device. Triton's own binder looks at every call's arguments, so a pointer or a size
    that breaks a binary's hints gets another binary, from Triton's own launch."""

    def __init__(self, kernel: Any, config: Any, device: int) -> None:
        self.config = config
        self._kernel = kernel
        self._settings = config.all_kwargs()
        self._function, self._heuristics = unwrap(kernel)
        self._names = kernel.arg_names
        self._constants = {name: value for name, value in self._settings.items() if name in self._names}
        self._device = device
        self._binder = self._function.device_caches[device][-1]
        self._stream = triton.runtime.driver.active.get_current_stream
        self._compiled: dict[tuple[Any, ...], Any] = {}

    def _is_watched(self) -> bool:
        """Whether Triton's own launch has more to do: a hook to call, or a changed global to complain of."""
        function = self._function
        for (name, _), (value, scope) in function.used_global_vals.items():
            if (now := scope.get(name, _ABSENT)) is not value and now != value:
                return True
        enter, leave = _KNOBS.launch_enter_hook, _KNOBS.launch_exit_hook
        hooks = function.pre_run_hooks or getattr(enter, "calls", enter) or getattr(leave, "calls", leave)
        return bool(hooks or _KNOBS.debug)

    def launch(self, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.config.pre_hook is not None:
            self.config.pre_hook(dict(zip(self._names, args)) | kwargs | self._settings)
        if not _IS_TESTED or self._is_watched():
            return self._kernel.run(*args, grid=grid, warmup=False, **kwargs, **self._settings)
        given = kwargs
        if self._heuristics:
            named, given = dict(zip(self._names, args), **kwargs, **self._settings), kwargs.copy()
            for name, heuristic in self._heuristics:
                named[name] = given[name] = heuristic(named)
            bound, specialization, options = self._binder(*args, **self._constants | given)
        else:
            bound, specialization, options = self._binder(*args, **kwargs, **self._constants)
        key = (*specialization, str(options)) if options else tuple(specialization)
        compiled = self._compiled.get(key)
        if compiled is None:
            compiled = self._function.run(*args, grid=grid, warmup=False, **self._settings | given)
            self._compiled[key] = compiled
            return compiled
        x, y, z = (*(grid(bound) if callable(grid) else grid), 1, 1)[:3]
        stream, metadata = self._stream(self._device), compiled.packed_metadata
        compiled.run(x, y, z, stream, compiled.function, metadata, None, None, None, *bound.values())
        return compiled
