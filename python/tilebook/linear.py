"""A linear layer for PyTorch with a checkpoint's FP4 weights."""

import itertools
import weakref
from collections.abc import Callable

import torch

from ._lookup import Book, Options
from ._native import Error, NotInBook
from .checkpoint import LinearWeights, Tensors, read_linear
from .pytorch import Kernel, resolve_device

__all__ = ["Linear"]


class Linear(torch.nn.Module):
    """bf16 activations times the weights of the named layers, merged into one. It keeps only their packed form.

    `device` is by default the current GPU or else the CPU. The variants for up to `max_tokens` rows are loaded now,
    and any others on first use.
    """

    def __init__(
        self,
        book: Book,
        tensors: Tensors,
        *names: str,
        expert: int | None = None,
        device: "torch.device | str | None" = None,
        max_tokens: int = 4096,
        options: Options | None = None,
    ) -> None:
        super().__init__()
        weights = read_linear(tensors, *names, expert=expert)
        self.in_features = weights.k
        self.out_features = weights.n
        self.parts = weights.parts
        try:
            self._runner = _runner_for(book, weights, resolve_device(device), options)
            packed = self._runner.pack(weights, max_tokens)
        except NotInBook as error:
            raise NotInBook(
                f"{' + '.join(names)} needs {weights.op} at Mx{weights.n}x{weights.k}: {error}"
            ) from error
        self._number = self._runner.number
        self._names = self._runner.names
        for name in self._names:
            self.register_buffer(name, packed[name])

    @property
    def kernel(self) -> Kernel:
        return self._runner.kernel

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.dtype != torch.bfloat16:
            raise Error(f"the input is {x.dtype}, not torch.bfloat16")
        if x.dim() == 0 or x.shape[-1] != self.in_features:
            raise Error(f"the input has the shape {list(x.shape)}, not [..., {self.in_features}]")
        weights = [getattr(self, name) for name in self._names]
        linear = torch.ops.tilebook.linear if torch.compiler.is_compiling() else _linear
        result: torch.Tensor = linear(x.detach(), weights, self.out_features, self._number)
        return result

    def extra_repr(self) -> str:
        table = self.kernel.table
        return f"{self.in_features} -> {self.out_features}, {table.op}, layout={table.layout}"

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> "Linear":
        """`model.to(torch.bfloat16)` must not round the scales, and the layout is the device's."""
        here = self.kernel.device
        there = fn(torch.empty(0, device=here)).device
        if there != here:
            raise Error(f"this layer is packed for {here}; make it again with device={str(there)!r}")
        return self


class _Runner:
    """What the layers of one book, op and device share."""

    def __init__(self, kernel: Kernel, example: LinearWeights) -> None:
        self.kernel = kernel
        specs = kernel.launcher.tensors((1, example.n, example.k))
        self.names = tuple(spec.name for spec in specs if spec.role == "weight")
        self.number = next(_numbers)
        _by_number[self.number] = self

    def __deepcopy__(self, memo: object) -> "_Runner":
        return self

    def pack(self, weights: LinearWeights, max_tokens: int) -> dict[str, torch.Tensor]:
        plain = {name: _dense(tensor.to(self.kernel.device)) for name, tensor in weights.tensors.items()}
        return self.kernel.pack((max_tokens, weights.n, weights.k), **plain).weights


# An operator takes only tensors and numbers. As the weights are among them, one compiled graph serves every layer of
# a shape.
_numbers = itertools.count()
_by_number: "weakref.WeakValueDictionary[int, _Runner]" = weakref.WeakValueDictionary()
_by_book: "weakref.WeakKeyDictionary[Book, dict[object, _Runner]]" = weakref.WeakKeyDictionary()


def _runner_for(book: Book, weights: LinearWeights, device: torch.device, options: Options | None) -> _Runner:
    runners = _by_book.setdefault(book, {})
    key = weights.op, device, options or Options()
    if key not in runners:
        runners[key] = _Runner(Kernel(book, *key), weights)
    return runners[key]


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_contiguous() and tensor.data_ptr() % 16 == 0:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def _result(x: torch.Tensor, weights: list[torch.Tensor], n: int, runner: int) -> torch.Tensor:
    return x.new_empty((*x.shape[:-1], n))


def _linear(x: torch.Tensor, weights: list[torch.Tensor], n: int, runner: int) -> torch.Tensor:
    own = _by_number[runner]
    k = x.shape[-1]
    m = x.numel() // k
    c = _result(x, weights, n, runner)
    packed = own.kernel.bind((1, n, k), dict(zip(own.names, weights, strict=True)))
    own.kernel.launch((m, n, k), packed, {"a": _dense(x).view(m, k), "c": c.view(m, n)})
    return c


torch.library.custom_op(
    "tilebook::linear",
    _linear,
    mutates_args=(),
    schema="(Tensor x, Tensor[] weights, SymInt n, SymInt runner) -> Tensor",
).register_fake(_result)
