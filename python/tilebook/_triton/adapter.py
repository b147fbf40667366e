"""Compiles one kernel with no device, and says how to launch it.

A *launch* is a dict that the tuner reads:
  symbol, threads, ctas, shared, tensor_memory    what a block is and takes
  args      an item for each parameter of the binary: {"arg": index of the step's own}, {"bits": n},
            {"tensor": name, "offset": bytes}, {"map": a tensor map}, or {"scratch": bytes for each block}
  require   optional: conditions on the dimensions that the binary relies on
  grid      optional: in place of the step's
  clear     optional: tensors to fill with zeros first
"""

import os
import tempfile
from dataclasses import dataclass
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.cache import get_cache_key

VERSION = f"Triton {triton.__version__}"

TYPES = {
    **{f"{kind}{bits}": f"{kind}{bits}" for kind in "iu" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    "bf16": "bf16",
    "bool": "u1",
    "e4m3": "fp8e4nv",
    "e5m2": "fp8e5",
    "e8m0": "u8",
    "e2m1x2": "u8",
}


class Unsupported(Exception):
    """The kernel needs something that Tilebook cannot give it."""


def target_for(arch: str) -> Any:
    if arch.startswith("sm_"):
        return GPUTarget("cuda", int(arch[3:].rstrip("af")), 32)
    return GPUTarget("hip", arch, 64 if arch.startswith("gfx9") else 32)


def identity_of(function: Any) -> str:
    """It changes with the function, with those that it calls, and with its decorator's options."""
    hints = [(each.do_not_specialize, each.do_not_specialize_on_alignment) for each in function.params]
    return f"{function.cache_key} {hints} {function.debug}"


def option_names(target: Any) -> set[str]:
    return set(vars(make_backend(target).parse_options({})))


@dataclass
class Job:
    """A function with all that Triton compiles into it."""

    function: Any
    signature: dict[str, Any]
    constants: dict[tuple[int, ...], Any]
    hints: dict[tuple[int, ...], Any]
    options: dict[str, Any]
    target: Any

    def source(self) -> Any:
        return ASTSource(self.function, self.signature, self.constants, self.hints)

    def warm_up(self) -> None:
        """Does what the first compile of a process does: it hashes Triton's library, and asks ptxas its version."""
        backend = make_backend(self.target)
        get_cache_key(self.source(), backend, backend.parse_options(self.options), {})
        __import__("triton.compiler.code_generator")

    def compile(self) -> Any:
        """A pass that fails says why on descriptor 2, so the error takes its words from there."""
        with tempfile.TemporaryFile("w+", errors="replace") as said, open(os.dup(2), "w") as ours:
            os.dup2(said.fileno(), 2)
            try:
                return triton.compile(self.source(), target=self.target, options=self.options)
            except RuntimeError as error:
                said.seek(0)
                causes = [line.strip() for line in said if "error" in line or "Assertion" in line]
                raise RuntimeError(f"{error}: {causes[0]}" if causes else error) from None
            finally:
                os.dup2(ours.fileno(), 2)


def bind(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Job, dict[str, Any]]:
    """What a launch with these arguments would compile, and the arguments by name."""
    kwargs = kwargs | {
        "debug": kwargs.get("debug", function.debug) or triton.knobs.runtime.debug,
        "instrumentation_mode": triton.knobs.compilation.instrumentation_mode,
    }
    *_, target, backend, binder = function.device_caches[triton.runtime.driver.active.get_current_device()]
    bound, specialization, options = binder(*args, **kwargs)
    # Triton refuses these as keywords, but they may be parameters that were given by position.
    kwargs = {
        name: value for name, value in kwargs.items() if name not in ("device", "device_type", "stream")
    }
    options, signature, constants, hints = function._pack_args(
        backend, kwargs, bound, specialization, options
    )
    return Job(function, signature, constants, hints, vars(options), target), bound


def launch_of(compiled: Any, args: list[dict[str, Any]]) -> dict[str, Any]:
    """`args` are for the parameters that are not constants."""
    metadata = compiled.metadata
    if metadata.launch_cooperative_grid:
        raise Unsupported("launch_cooperative_grid")
    if metadata.profile_scratch_size:
        raise Unsupported("a profiler's instrumentation")
    scratch = getattr(metadata, "global_scratch_size", 0)
    return {
        "symbol": metadata.name,
        "threads": metadata.num_warps * metadata.target.warp_size,
        "ctas": metadata.num_ctas,
        "shared": metadata.shared,
        "tensor_memory": getattr(metadata, "tmem_size", None) or 0,
        "args": [*args, {"scratch": scratch} if scratch else {"bits": 0}, {"bits": 0}],
    }


def explain(error: BaseException) -> str:
    """The innermost cause in one line, and then the places in the source that led there."""
    chain = [error]
    while cause := chain[-1].__cause__:
        chain.append(cause)
    last = chain[-1]
    summary = getattr(last, "error_message", None) or str(last).strip()
    places = [str(each) for each in chain if hasattr(each, "error_message")]
    return "\n".join([f"{type(last).__name__}: {summary}", *places])
