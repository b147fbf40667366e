"""Sorts a call's arguments into the tensors, integers and scalars of an op."""

import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._dtypes import REAL_SCALARS, dtype_name
from .._native import MAX_RANK, Error
from .arrays import Array, is_array, numpy

# What an expression may ask of an array: x.stride(0), x.size(0) or x.shape[0].
_QUESTION = re.compile(r"\b(\w+)\.(stride|size|shape)\s*[(\[]\s*(-?\d+)\s*[)\]]")


@dataclass
class TensorArgument:
    """An array of the call. Unless it is `strided`, a launch needs the very strides that it was tuned with."""

    dtype: str
    shape: tuple[int, ...]
    steps: dict[int, int]
    is_output: bool
    is_read: bool
    strided: bool
    flat: int  # the span of an array that the op can only describe as one row with gaps, and else 0

    @property
    def declared_shape(self) -> tuple[int, ...]:
        return (self.flat,) if self.flat else self.shape


@dataclass
class Number:
    value: Any
    dtype: str


def _number(name: str, value: Any) -> Number:
    if isinstance(value, numpy().generic):
        dtype = dtype_name(value.dtype) or ""
        if dtype not in (*REAL_SCALARS, "bool") and not dtype.startswith(("i", "u")):
            raise Error(f"{name} is a {value.dtype}; a number is an integer, a bool, a float32 or a float64")
        if dtype == "u64" and value.item() >= 2**63:
            raise Error(f"{name} = {value} does not fit in the 63 bits of an expression")
        return Number(value.item(), dtype)
    if isinstance(value, bool):
        return Number(value, "bool")
    if isinstance(value, int):
        if not -(2**31) <= value < 2**31:
            raise Error(f"{name} = {value} does not fit in an int; pass numpy.int64({value})")
        return Number(int(value), "i32")
    if isinstance(value, float):
        return Number(value, "f32")
    raise Error(
        f"{name} is a {type(value).__name__}; an argument is an array, a number, an expression or None"
    )


def _texts(value: object) -> Iterable[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(each)


class Arguments:
    """What `tune` was given, in the terms of a manifest. It holds none of the caller's arrays.

    `read` are the outputs that are inputs too, and `keys` the family's other keys, which may hold expressions.
    """

    def __init__(
        self,
        args: Mapping[str, Any],
        outputs: Sequence[str],
        read: Iterable[str],
        traits: Mapping[str, object],
        keys: Mapping[str, object],
    ) -> None:
        for name in (*args, *traits):
            if not (isinstance(name, str) and name.isidentifier() and name.isascii()) or keyword.iskeyword(
                name
            ):
                raise Error(f"{name!r} is no name for an argument or a trait")
        self.traits = dict(traits)
        self.absent = [name for name, value in args.items() if value is None]
        expressions = {name: value for name, value in args.items() if isinstance(value, str | Mapping)}
        self.order = [name for name in args if name not in expressions]  # what a launch takes

        arrays = {name: Array(name, value) for name, value in args.items() if is_array(value)}
        numbers = {
            name: _number(name, args[name]) for name in self.order if name not in (*arrays, *self.absent)
        }
        self.scalars = {name: each for name, each in numbers.items() if each.dtype in REAL_SCALARS}
        self.integers = {name: each for name, each in numbers.items() if name not in self.scalars}
        # A dimension is a size, and input sets have the name `seed`. The other integers are constants of the op.
        sizes = [name for name, each in self.integers.items() if each.dtype != "bool" and each.value > 0]
        self.dims = [name for name in sizes if name != "seed"][:MAX_RANK]

        if unknown := [name for name in outputs if name not in (*arrays, *self.absent)]:
            raise Error(f"the output {unknown[0]!r} is not an array in args; those are {', '.join(arrays)}")
        if not arrays.keys() & outputs:
            raise Error("outputs must name an array that the kernel writes")
        strided = _strided(arrays, expressions, keys)
        self.tensors = {}
        for name, array in arrays.items():
            if 0 in array.shape:
                raise Error(f"{name} is empty; pass None for a null pointer")
            as_it_is = name in strided or (array.is_dense and 0 < len(array.shape) <= MAX_RANK)
            roles = name in outputs, name not in outputs or name in read
            self.tensors[name] = TensorArgument(
                array.dtype, array.shape, array.steps, *roles, name in strided, 0 if as_it_is else array.span
            )

        self.keys = _answered(keys, arrays, strided)
        given = _answered(expressions, arrays, strided) | {name: name for name in self.order}
        for name, each in self.integers.items():
            if each.dtype != "i32":
                given[name] = {"type": "u8" if each.dtype == "bool" else each.dtype, "value": name}
        self.step_args = [given[name] for name in args]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.integers[name].value for name in self.dims)


def _dimension(question: re.Match[str], arrays: Mapping[str, Array]) -> int:
    if question[1] not in arrays:
        raise Error(f"{question[0]}: {question[1]} is not an array in args")
    rank = len(arrays[question[1]].shape)
    if not -rank <= int(question[3]) < rank:
        raise Error(f"{question[0]}: {question[1]} has {rank} dimension(s)")
    return int(question[3]) % rank


def _strided(arrays: Mapping[str, Array], expressions: Mapping[str, Any], keys: object) -> set[str]:
    """The arrays whose strides may change from launch to launch, because the kernel gets each as an argument."""
    passed = set()
    computed_with = list(_texts(keys))
    for text in _texts(expressions):
        if (question := _QUESTION.fullmatch(text.strip())) and question[2] == "stride":
            passed.add((question[1], _dimension(question, arrays)))
        else:
            computed_with.append(text)
    fixed = {each[1] for text in computed_with for each in _QUESTION.finditer(text) if each[2] == "stride"}
    return {
        name
        for name in {name for name, _ in passed} - fixed
        if (array := arrays[name]).has_aligned_rows
        and all((name, dim) in passed for dim in array.steps if dim < len(array.shape) - 1)
    }


def _answered(value: Any, arrays: Mapping[str, Array], strided: set[str]) -> Any:
    """`value` with a number in place of each size, and of each stride that cannot change."""

    def answer(question: re.Match[str]) -> str:
        name, dim = question[1], _dimension(question, arrays)
        if question[2] != "stride":
            return str(arrays[name].shape[dim])
        changes = name in strided and dim < len(arrays[name].shape) - 1
        return f"{name}.stride({dim})" if changes else str(arrays[name].strides[dim])

    if isinstance(value, str):
        return _QUESTION.sub(answer, value.strip())
    if isinstance(value, Mapping):
        return {key: _answered(each, arrays, strided) for key, each in value.items()}
    return [_answered(each, arrays, strided) for each in value] if isinstance(value, list | tuple) else value
