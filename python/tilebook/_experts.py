"""A layer of routed experts for PyTorch with a checkpoint's FP4 weights."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from . import linear
from ._expert_config import ACTIVATIONS, ExpertConfig
from ._expert_weights import Gate, Stack, StoredExperts, make_stack, padded, plain_weights
from ._lookup import Book, Options
from ._native import Error, NotInBook
from .checkpoint import Checkpoint, Tensors
from .pytorch import Kernel, find_kernel, no_gradient, resolve_device

_NO_LIMIT = torch.finfo(torch.float32).max
_GPT_OSS_LIMIT = 7.0


class Experts(torch.nn.Module):
    """Each token goes through its experts, whose results are weighted and added. It keeps only packed weights.

    `top_k`, `activation` and `limit` come from the checkpoint's config.json unless they are given. `device`,
    `max_tokens`, `options` and `dtype` are as for `Linear`.
    """

    def __init__(
        self,
        book: Book,
        tensors: Tensors,
        name: str,
        *,
        top_k: int | None = None,
        activation: str | None = None,
        limit: float | None = None,
        device: "torch.device | str | None" = None,
        max_tokens: int = 4096,
        options: Options | None = None,
        dtype: torch.dtype = torch.bfloat16,
    ) -> None:
        super().__init__()
        stored = StoredExperts(tensors, name)
        config = ExpertConfig(tensors.folder if isinstance(tensors, Checkpoint) else None, stored.model_type)
        self._set_function(
            config.top_k() if top_k is None else top_k,
            activation or config.activation(),
            config.limit() if limit is None else limit,
        )
        if stored.gated == (self.activation == "relu2"):
            has = "has a gate" if stored.gated else "has no gate"
            raise Error(f"{name} {has}, and with that the activation {self.activation} is not served")
        interleaved = stored.fused and config.is_gpt_oss
        up, down = stored.read(interleaved)
        try:
            self._pack(book, up, down, interleaved, device, max_tokens, options, dtype)
        except Error as error:
            raise type(error)(f"{name}: {error}") from error

    @classmethod
    def from_tensors(
        cls,
        book: Book,
        up: torch.Tensor,
        up_scale: torch.Tensor,
        down: torch.Tensor,
        down_scale: torch.Tensor,
        *,
        top_k: int,
        activation: str,
        limit: float | None = None,
        interleaved: bool | None = None,
        up_row_scale: torch.Tensor | None = None,
        up_bias: torch.Tensor | None = None,
        down_row_scale: torch.Tensor | None = None,
        down_bias: torch.Tensor | None = None,
        device: "torch.device | str | None" = None,
        max_tokens: int = 4096,
        options: Options | None = None,
        dtype: torch.dtype = torch.bfloat16,
    ) -> "Experts":
        """Takes codes as [experts, N, K / 2], and their block scales as [experts, N, K / 32 or K / 16].

        `up` has the gate's rows and then the others, or both in turn if they are `interleaved`, as they are by default
        for "gpt_oss". A row scale is one number, or one for each expert, for its gate and the rest, or for each row.
        """
        self = cls.__new__(cls)
        torch.nn.Module.__init__(self)
        self._set_function(top_k, activation, limit)
        interleaved = activation == "gpt_oss" if interleaved is None else interleaved
        first = {"up": up, "up_scale": up_scale, "up_row_scale": up_row_scale, "up_bias": up_bias}
        second = {
            "down": down,
            "down_scale": down_scale,
            "down_row_scale": down_row_scale,
            "down_bias": down_bias,
        }
        stacks = (
            make_stack(first, list(first), Gate.of(activation != "relu2", interleaved)),
            make_stack(second, list(second)),
        )
        self._pack(book, *stacks, interleaved, device, max_tokens, options, dtype)
        return self

    def _set_function(self, top_k: int, activation: str, limit: float | None) -> None:
        if activation not in ACTIVATIONS:
            raise Error(f"the activation is {activation!r}, not one of {', '.join(ACTIVATIONS)}")
        if not 1 <= top_k <= 32:
            raise Error(f"top_k is {top_k}, not from 1 to 32")
        if limit is not None and (not limit > 0 or activation == "relu2"):
            raise Error(f"the limit is {limit}, but must be positive, and needs an activation with a gate")
        self.top_k = top_k
        self.activation = activation
        self.limit = float(
            min(limit or (_GPT_OSS_LIMIT if activation == "gpt_oss" else _NO_LIMIT), _NO_LIMIT)
        )

    def _pack(
        self,
        book: Book,
        up: Stack,
        down: Stack,
        interleaved: bool,
        device: "torch.device | str | None",
        max_tokens: int,
        options: Options | None,
        dtype: torch.dtype,
    ) -> None:
        op, plain = plain_weights(up, down, Gate.of(self.activation != "relu2", interleaved))
        self.num_experts, self.hidden_size, half = down.codes.shape
        self.intermediate_size = 2 * half
        if self.num_experts > 1024:
            raise Error(f"there are {self.num_experts} experts, and at most 1024 are served")
        self._sizes = [self.num_experts, self.top_k, padded(self.hidden_size), padded(self.intermediate_size)]
        self.dtype = dtype
        options = replace(options or Options(), traits={"activation": self.activation})
        options = linear.options_for(dtype, options)
        try:
            self.kernel = linear._kernel_for(book, op, resolve_device(device), options)
            plain = {name: linear._dense(each.to(self.kernel.device)) for name, each in plain.items()}
            packed = self.kernel.pack((max_tokens, *self._sizes), **plain).weights
        except NotInBook as error:
            shape = "x".join(map(str, self._sizes))
            raise NotInBook(f"the experts need {op} at Mx{shape} with {options.traits}: {error}") from error
        self._name = self.kernel.name
        self._names = tuple(packed)
        for name in self._names:
            self.register_buffer(name, packed[name])

    def forward(
        self, x: torch.Tensor, top_k_index: torch.Tensor, top_k_weights: torch.Tensor
    ) -> torch.Tensor:
        self._check(x, top_k_index, top_k_weights)
        missing = self._sizes[2] - self.hidden_size
        if missing:
            x = torch.nn.functional.pad(x, (0, missing))
        if top_k_index.dtype != torch.int64:
            top_k_index = top_k_index.long()
        if top_k_weights.dtype != torch.float32:
            top_k_weights = top_k_weights.float()
        buffers = self._buffers  # a module's attributes are slow to look up
        arguments = (
            x,
            top_k_index,
            top_k_weights,
            [buffers[name] for name in self._names],
            self._sizes,
            self.limit,
        )
        if torch.compiler.is_compiling() or (
            (x.requires_grad or top_k_weights.requires_grad) and torch.is_grad_enabled()
        ):
            y: torch.Tensor = torch.ops.tilebook.experts(*arguments, self._name)
        else:
            y = _launch(self.kernel, *arguments)
        return y[..., : self.hidden_size].contiguous() if missing else y

    def _check(self, x: torch.Tensor, index: torch.Tensor, weights: torch.Tensor) -> None:
        if x.dtype != self.dtype:
            raise Error(f"the input is {x.dtype}, not {self.dtype}")
        if not x.shape or x.shape[-1] != self.hidden_size:
            raise Error(f"the input has the shape {list(x.shape)}, not [..., {self.hidden_size}]")
        if index.dtype not in (torch.int64, torch.int32):
            raise Error(f"top_k_index is {index.dtype}, not torch.int32 or torch.int64")
        if weights.dtype not in (torch.float32, torch.bfloat16, torch.float16):
            raise Error(
                f"top_k_weights is {weights.dtype}, not torch.float32, torch.bfloat16 or torch.float16"
            )
        wanted = (*x.shape[:-1], self.top_k)
        for name, tensor in (("top_k_index", index), ("top_k_weights", weights)):
            if tensor.shape != wanted:
                raise Error(f"{name} has the shape {list(tensor.shape)}, not {list(wanted)}")

    def extra_repr(self) -> str:
        table = self.kernel.table
        sizes = f"{self.hidden_size} -> {self.intermediate_size} -> {self.hidden_size}"
        return f"{self.top_k} of {self.num_experts}, {sizes}, {self.activation}, {table.op}, layout={table.layout}"

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> "Experts":
        """As a `Linear`, it is neither cast nor moved."""
        if (there := fn(torch.empty(0, device=self.kernel.device)).device) != self.kernel.device:
            raise Error(
                f"these experts are packed for {self.kernel.device}; make them again with device={str(there)!r}"
            )
        return self


def _launch(
    kernel: Kernel,
    x: torch.Tensor,
    index: torch.Tensor,
    routing: torch.Tensor,
    weights: Sequence[torch.Tensor],
    sizes: Sequence[int],
    limit: float,
) -> torch.Tensor:
    """Every eager call comes this way, so all that can be is left to the first call of its kind."""
    tensors = (*map(linear._dense, (x, index, routing)), x.new_empty(x.shape))
    # The weights' addresses are in the key because a module's buffers may be replaced at any time.
    forms = [(each.shape, each.dtype, each.device) for each in tensors[:3]]
    key = (*forms, *sizes, *map(torch.Tensor.data_ptr, weights))
    call = kernel.calls.get(key)
    if call is None:
        one = (1, *sizes)
        packed = kernel.bind(one, dict(zip(kernel.names(one).weights, weights, strict=True)))
        names = ("x", "top_k_index", "top_k_weights", "y")
        rows = {name: each.view(-1, each.shape[-1]) for name, each in zip(names, tensors, strict=True)}
        call = kernel.bind_call(key, (len(rows["x"]), *sizes), packed, rows)
    kernel.run(call, [each.data_ptr() for each in tensors], (limit,))
    return tensors[3]


def _experts(
    x: torch.Tensor,
    index: torch.Tensor,
    routing: torch.Tensor,
    weights: list[torch.Tensor],
    sizes: list[int],
    limit: float,
    kernel: str,
) -> torch.Tensor:
    own = find_kernel(kernel, x.device, (x.numel() // x.shape[-1], *sizes))
    return _launch(own, x, index, routing, weights, sizes, limit)


_operator = torch.library.custom_op(
    "tilebook::experts",
    _experts,
    mutates_args=(),
    schema="(Tensor x, Tensor index, Tensor routing, Tensor[] weights, SymInt[] sizes, float limit, str kernel) "
    "-> Tensor",
)
_operator.register_fake(lambda x, *_: x.new_empty(x.shape))
no_gradient(_operator)
