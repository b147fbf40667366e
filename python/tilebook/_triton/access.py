"""Finds which of its pointers a compiled kernel reads and writes, by following them through its first IR."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from triton._C.libtriton import ir
from triton.compiler import make_backend

from .adapter import Unsupported

_READS = ("tt.load", "tt.descriptor_load", "tt.descriptor_gather")
_WRITES = ("tt.store", "tt.descriptor_store", "tt.descriptor_scatter")
_ENDS = ("scf.yield", "scf.condition")

# From the least precise, with the error that a sum of such values may have.
_PRECISIONS = {r"f8E\w+": 6e-2, "bf16": 2e-2, "f16|tf32": 4e-3, "f32": 1e-4}


def _pointers(get: Callable[[int], Any], count: int) -> list[int]:
    values = map(get, range(count))
    return [each.id() for each in values if re.search(r"!tt\.(ptr|tensordesc)", str(each.get_type()))]


class _Flow:
    """Is shown each operation after those inside it."""

    def __init__(self) -> None:
        self.sources: dict[int, set[int]] = defaultdict(set)
        self.read: list[int] = []
        self.written: list[int] = []
        self.names: set[str] = set()
        self.parameters: dict[str, list[int]] = {}  # by function
        self._arguments: dict[int, list[int]] = {}  # by region, like the next
        self._ends: dict[int, list[int]] = {}

    def visit(self, operation: Any) -> None:
        name, block = operation.get_name(), operation.get_block()
        if block is None:
            return
        self.names.add(name)
        region = block.get_parent().id()
        if region not in self._arguments:
            self._arguments[region] = _pointers(block.get_argument, block.get_num_arguments())
        operands = _pointers(operation.get_operand, operation.get_num_operands())
        results = _pointers(operation.get_result, operation.get_num_results())
        inner = [operation.get_region(i).id() for i in range(operation.get_num_regions())]
        starts, ends = ([found.get(each, []) for each in inner] for found in (self._arguments, self._ends))
        if name == "tt.func":
            self.parameters[operation.get_str_attr("sym_name")] = starts[0]
        elif name in _ENDS:
            self._ends[region] = operands
        elif name in ("scf.for", "scf.if"):
            self._pass([operands, *ends], [results, *starts])
        elif name == "scf.while":
            self._pass([operands, ends[1]], [starts[0]])
            self._pass([ends[0]], [starts[1], results])
        elif name in _READS:
            self.read += operands
            self.names |= {"tt.int_to_ptr"} if results else set()
        elif name in _WRITES and len(operands) == 1:
            self.written += operands
        else:
            for result in results:
                self.sources[result].update(operands)
            if not results or name == "tt.call":  # an atomic, or a way out of sight
                self.read += operands
                self.written += operands

    def _pass(self, givers: list[list[int]], takers: list[list[int]]) -> None:
        for given in filter(None, givers):
            for taken in filter(None, takers):
                for source, target in zip(given, taken, strict=True):
                    self.sources[target].add(source)

    def origins(self, values: list[int]) -> set[int]:
        found, left = set(values), list(values)
        while left:
            fresh = self.sources[left.pop()] - found
            found |= fresh
            left += fresh
        return found


def accesses(compiled: Any) -> list[tuple[bool, bool]]:
    """For each parameter that is a pointer or a descriptor, whether it may be read, and whether written."""
    context = ir.context()
    ir.load_dialects(context)
    make_backend(compiled.metadata.target).load_dialects(context)
    files = [path for name, path in compiled.metadata_group.items() if name.endswith(".ttir")]
    if not files:
        raise Unsupported("no Triton IR, as under TRITON_STORE_BINARY_ONLY")
    flow = _Flow()
    module = ir.parse_mlir_module(files[0], context)
    module.walk(flow.visit)
    if "tt.int_to_ptr" in flow.names and "tt.ptr_to_int" not in flow.names:
        raise Unsupported("pointers that are not among its arguments, such as a table of addresses")
    read, written = flow.origins(flow.read), flow.origins(flow.written)
    return [(each in read, each in written) for each in flow.parameters[module.get_entry_func_name()]]


def precision(compiled: Any) -> float:
    """How far two right answers may be apart, for their size, by the narrowest type that the kernel uses."""
    text = compiled.asm["ttir"]
    found = (error for kind, error in _PRECISIONS.items() if re.search(rf"(\dx|[< ])({kind})[>, \n]", text))
    return next(found, 1e-9)
