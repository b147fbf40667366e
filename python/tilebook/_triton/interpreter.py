"""Runs a step in Triton's interpreter. It adds checks of every address, and bf16, which NumPy lacks."""

import functools
import inspect
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorHandle
from triton.runtime.jit import KernelParam

from . import adapter, family

_LACKING = {"dot_scaled": "tl.dot_scaled", "inline_asm": "inline assembly", "extern_elementwise": "libdevice"}


class _Memory:
    """The buffers, at the addresses that the kernel sees."""

    def __init__(self) -> None:
        self.starts = self.ends = np.zeros(0, "u8")

    def hold(self, buffers: list[Any]) -> None:
        spans = sorted((each.ctypes.data, each.ctypes.data + each.size) for each in buffers)
        self.starts, self.ends = np.array(spans, "u8").T

    def check(self, verb: str, pointers: Any, mask: Any) -> None:
        addresses = (
            pointers.data if mask is None else pointers.data[np.broadcast_to(mask.data, pointers.data.shape)]
        )
        owners = np.searchsorted(self.starts, addresses, "right") - 1
        width = max(pointers.get_element_ty().primitive_bitwidth // 8, 1)
        if np.any((owners < 0) | (addresses + width > self.ends[owners])):
            raise IndexError(f"the program {interpreter.interpreter_builder.grid_idx} {verb} out of bounds")


def _widened(handle: Any) -> Any:
    if handle.dtype.scalar.is_fp8():
        raise NotImplementedError("arithmetic on 8-bit floats")
    if not handle.dtype.scalar.is_bf16():
        return handle
    return TensorHandle((handle.data.astype("u4") << 16).view("f4"), tl.float32)


def _narrowed(values: Any) -> Any:
    bits = values.astype("f4").view("u4")
    rounded = np.where(np.isnan(values), 0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)
    return TensorHandle(rounded.astype("u2"), tl.bfloat16)


def _cast(original: Any, source: Any, kind: Any) -> Any:
    if kind.scalar.is_fp8():
        raise NotImplementedError("conversion to 8-bit floats")
    return _narrowed(_widened(source).data) if kind.scalar.is_bf16() else original(_widened(source), kind)


def _binary(original: Any, a: Any, b: Any, operation: Any) -> Any:
    result = original(_widened(a), _widened(b), operation)
    return _narrowed(result.data) if a.dtype.scalar.is_bf16() and result.data.dtype.kind == "f" else result


def _reduce(original: Any, self: Any, given: Any) -> Any:
    if any(
        each.dtype.is_bf16() or each.dtype.is_fp8()
        for each in (given if isinstance(given, tuple) else [given])
    ):
        raise NotImplementedError("a reduction in bf16 or 8-bit floats")
    return original(self, given)


def _with_language(original: Any, function: Any) -> Any:
    """For a function whose module does not import triton.language."""
    function.__globals__.setdefault("tilebook_language", tl)
    return original(function)


@functools.cache
def _patched() -> _Memory:
    builder, memory = interpreter.interpreter_builder, _Memory()

    def wrap(name: str, wrapper: Callable[..., Any]) -> None:
        setattr(builder, name, functools.partial(wrapper, getattr(builder, name)))

    def checked(verb: str, pointers: int, mask: int | None) -> Callable[..., Any]:
        def access(original: Any, *args: Any) -> Any:
            memory.check(verb, args[pointers], None if mask is None else args[mask])
            return original(*args)

        return access

    wrap("create_masked_load", checked("reads", 0, 1))
    wrap("create_masked_store", checked("writes", 0, 2))
    wrap("create_atomic_rmw", checked("writes", 1, 3))
    wrap("create_atomic_cas", checked("writes", 0, None))
    wrap("cast_impl", _cast)
    wrap("binary_op", _binary)
    wrap("create_fp_to_fp", lambda _, source, kind, rounding: builder.cast_impl(source, kind))
    wrap("create_dot", lambda original, a, b, *rest: original(_widened(a), _widened(b), *rest))
    reductions = interpreter.ReduceScanOpInterface
    reductions.apply = functools.partialmethod(functools.partial(_reduce, reductions.apply))
    # The compiler takes both of these, and the interpreter would not.
    tl.constexpr.__rmod__ = lambda self, other: tl.constexpr(other % self.value)
    interpreter._patch_lang = functools.partial(_with_language, interpreter._patch_lang)
    return memory


def _argument(arg: family.Request, bits: int) -> Any:
    kind = tl.str_to_ty(family.type_of(arg), None)
    storage = np.dtype("u8" if "pointer" in arg else interpreter._get_np_dtype(kind))
    return tl.tensor(TensorHandle(np.frombuffer(struct.pack("<Q", bits), storage, 1).copy(), kind), kind)


def interpret(request: family.Request, buffers: list[bytearray]) -> dict[str, Any]:
    """Works on `buffers` in place. Triton must have been imported with TRITON_INTERPRET=1."""
    arrays = [np.frombuffer(each, "u1") for each in buffers]
    _patched().hold(arrays)
    moved = {old: new.ctypes.data for old, new in zip(request["addresses"], arrays, strict=True)}
    step = request["step"]
    try:
        kernel = family.kernel_of(request, step["kernel"])
        declared = inspect.signature(kernel.fn).parameters.values()
        params = [KernelParam(number, each, False, False) for number, each in enumerate(declared)]
        args = {}
        for param, index, value in family.matched(params, step, request["constants"]):
            if index is not None:
                arg, bits = step["args"][index], request["values"][index]
                value = _argument(arg, moved[bits] if "pointer" in arg else bits)
            args[param.name] = value
        with np.errstate(all="ignore"):
            kernel[tuple(request["grid"])](**args)
    except Exception as error:  # noqa: BLE001 - it is the kernel's
        said = adapter.explain(error)
        if said.startswith("NotImplementedError") or "InterpreterBuilder" in said:
            lacking = [ours for theirs, ours in _LACKING.items() if theirs in said]
            return {"cannot": f"it has no {lacking[0] if lacking else said.partition(': ')[2]}"}
        return {"error": said}
    return {}
