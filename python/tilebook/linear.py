"""A linear layer for PyTorch with a checkpoint's FP4 weights."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from ._experts import Experts
from ._lookup import Book, Options, parse_params
from ._native import Error, NotInBook
from .checkpoint import LinearWeights, Tensors, padded_sizes, read_linear, weights_from
from .pytorch import Kernel, find_kernel, no_gradient, resolve_device

__all__ = ["Experts", "Linear"]


class Linear(torch.nn.Module):
    """bf16 or fp16 activations times the weights of the named layers, merged into one.

    It keeps only their packed form. `dtype` is that of its input and output.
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
        dtype: torch.dtype = torch.bfloat16,
    ) -> None:
        weights = read_linear(tensors, *names, expert=expert)
        self._build(book, weights, " + ".join(names), device, max_tokens, options, dtype)

    @classmethod
    def from_tensors(
        cls,
        book: Book,
        codes: torch.Tensor,
        scales: torch.Tensor,
        row_scale: "torch.Tensor | Sequence[float] | float | None" = None,
        bias: torch.Tensor | None = None,
        *,
        parts: Sequence[int] | None = None,
        device: "torch.device | str | None" = None,
        max_tokens: int = 4096,
        options: Options | None = None,
        dtype: torch.dtype = torch.bfloat16,
    ) -> "Linear":
        """A layer from codes of [N, K / 2] and block scales of [N, K / 16] (NVFP4) or [N, K / 32] (MXFP4).

        `row_scale` multiplies the weights. It is one number, one for each row, or one for each of `parts`, which are
        the output features of the layers that were merged. Codes on a GPU make that GPU the default device.
        """
        weights = weights_from(codes, scales, row_scale, bias, parts)
        device = codes.device if device is None and codes.is_cuda else device
        layer = cls.__new__(cls)
        layer._build(book, weights, "the layer", device, max_tokens, options, dtype)
        return layer

    def _build(
        self,
        book: Book,
        weights: LinearWeights,
        title: str,
        device: "torch.device | str | None",
        max_tokens: int,
        options: Options | None,
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self.in_features = weights.k
        self.out_features = weights.n
        self.parts = weights.parts
        self.dtype = dtype
        self._n, self._k = padded_sizes(weights.n, weights.k)
        try:
            self.kernel = _kernel_for(book, weights.op, resolve_device(device), options_for(dtype, options))
            plain = {name: _dense(each.to(self.kernel.device)) for name, each in weights.padded().items()}
            packed = self.kernel.pack((max_tokens, self._n, self._k), **plain).weights
        except NotInBook as error:
            raise NotInBook(f"{title} needs {weights.op} at Mx{self._n}x{self._k}: {error}") from error
        self._name = self.kernel.name
        self._names = tuple(packed)
        for name in self._names:
            self.register_buffer(name, packed[name])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.dtype != self.dtype:
            raise Error(f"the input is {x.dtype}, not {self.dtype}")
        shape, k = x.shape, self.in_features
        if not shape or shape[-1] != k:
            raise Error(f"the input has the shape {list(shape)}, not [..., {k}]")
        if k != self._k:
            x = torch.nn.functional.pad(x, (0, self._k - k))
        buffers = self._buffers  # a module's attributes are slow to look up
        weights, n = [buffers[name] for name in self._names], self._n
        if not torch.compiler.is_compiling() and not (x.requires_grad and torch.is_grad_enabled()):
            y = _launch(self.kernel, x, weights, n)
        else:
            y = torch.ops.tilebook.linear(x, weights, n, self._name)
        return y if n == self.out_features else y[..., : self.out_features].contiguous()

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


def options_for(dtype: torch.dtype, options: Options | None = None) -> Options:
    """The options of the table for activations of this type."""
    if dtype not in (torch.bfloat16, torch.float16):
        raise Error(f"Tilebook's FP4 layers do not run in {dtype}; use torch.bfloat16 or torch.float16")
    options = options or Options()
    traits, name = parse_params(str(options.traits)), "f16" if dtype == torch.float16 else "bf16"
    if traits.get("T", name) != name:
        raise Error(f"the options ask for T={traits['T']}, and dtype is {dtype}")
    # bf16 is the default and goes unnamed, so that a book from before the trait serves it too.
    return options if name == "bf16" else replace(options, traits=traits | {"T": name})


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
