"""A linear layer for PyTorch with a checkpoint's FP4 weights."""

import weakref
from collections.abc import Callable, Sequence

import torch

from ._experts import Experts
from ._lookup import Book, Options
from ._native import Error, NotInBook
from .checkpoint import Tensors, read_linear
from .pytorch import Kernel, find_kernel, no_gradient, resolve_device

__all__ = ["Experts", "Linear"]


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
            self.kernel = _kernel_for(book, weights.op, resolve_device(device), options)
            plain = {name: _dense(each.to(self.kernel.device)) for name, each in weights.tensors.items()}
            packed = self.kernel.pack((max_tokens, weights.n, weights.k), **plain).weights
        except NotInBook as error:
            raise NotInBook(
                f"{' + '.join(names)} needs {weights.op} at Mx{weights.n}x{weights.k}: {error}"
            ) from error
        self._name = self.kernel.name
        self._names = tuple(packed)
        for name in self._names:
            self.register_buffer(name, packed[name])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.dtype != torch.bfloat16:
            raise Error(f"the input is {x.dtype}, not torch.bfloat16")
        shape = x.shape
        if not shape or shape[-1] != self.in_features:
            raise Error(f"the input has the shape {list(shape)}, not [..., {self.in_features}]")
        buffers = self._buffers  # a module's attributes are slow to look up
        weights = [buffers[name] for name in self._names]
        if not torch.compiler.is_compiling() and not (x.requires_grad and torch.is_grad_enabled()):
            return _launch(self.kernel, x, weights, self.out_features)
        result: torch.Tensor = torch.ops.tilebook.linear(x, weights, self.out_features, self._name)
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


# The layers of one book, op and device share a kernel.
_by_book: "weakref.WeakKeyDictionary[Book, dict[object, Kernel]]" = weakref.WeakKeyDictionary()


def _kernel_for(book: Book, op: str, device: torch.device, options: Options | None) -> Kernel:
    kernels = _by_book.setdefault(book, {})
    key = op, device, options or Options()
    if key not in kernels:
        kernels[key] = Kernel(book, *key)
    return kernels[key]


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_contiguous() and tensor.data_ptr() % 16 == 0:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def _result(x: torch.Tensor, weights: list[torch.Tensor], n: int, kernel: str) -> torch.Tensor:
    return x.new_empty((*x.shape[:-1], n))


def _launch(kernel: Kernel, x: torch.Tensor, weights: Sequence[torch.Tensor], n: int) -> torch.Tensor:
    """Every eager call comes this way, so all that can be is left to the first call of its kind."""
    x = _dense(x)
    shape = x.shape
    c = x.new_empty((*shape[:-1], n))
    # The weights' addresses are in the key because a module's buffers may be replaced at any time.
    key = (shape, x.dtype, x.device, n, *map(torch.Tensor.data_ptr, weights))
    call = kernel.calls.get(key)
    if call is None:
        k = shape[-1]
        m = x.numel() // k
        packed = kernel.bind((1, n, k), dict(zip(kernel.names((1, n, k)).weights, weights, strict=True)))
        call = kernel.bind_call(key, (m, n, k), packed, {"a": x.view(m, k), "c": c.view(m, n)})
    kernel.run(call, (x.data_ptr(), c.data_ptr()))
    return c


def _linear(x: torch.Tensor, weights: list[torch.Tensor], n: int, kernel: str) -> torch.Tensor:
    k = x.shape[-1]
    return _launch(find_kernel(kernel, x.device, (x.numel() // k, n, k)), x, weights, n)


# As the weights are among its arguments, one compiled graph serves every layer of a shape.
_operator = torch.library.custom_op(
    "tilebook::linear",
    _linear,
    mutates_args=(),
    schema="(Tensor x, Tensor[] weights, SymInt n, str kernel) -> Tensor",
)
_operator.register_fake(_result)
no_gradient(_operator)
