"""How a decorated kernel's keys and configurations are named in the book, and finding a winner there."""

import hashlib
import math
import os
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import torch

from .._dtypes import dtype_name
from .._lookup import Params, book_path, format_params, local_devices
from .._native import MAX_RANK, Error
from .._triton.adapter import VERSION, identity_of
from .._tuning import winners
from .checks import Checks


def word(value: object) -> str:
    """Any value or name as an identifier that no manifest takes for something else."""
    text = re.sub(r"[^A-Za-z0-9_]", "_", dtype_name(value) or str(value))
    return text if re.match(r"(?!(true|false|seed|and|or|not|in|if|else)$)[A-Za-z_]", text) else "_" + text


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def unlike(name: str, taken: Container[str]) -> str:
    return unlike(name + "_", taken) if name in taken else name


def _axes_of(configs: Sequence[Any], taken: Iterable[str]) -> list[Params]:
    """An axis holds only integers, only booleans, or else words."""
    settings = [config.all_kwargs() for config in configs]
    rows: list[Params] = [{} for _ in configs]
    for name in dict.fromkeys(name for each in settings for name in each):
        values = [each.get(name, "default") for each in settings]
        is_plain = {type(value) for value in values} in ({int}, {bool})
        for row, value in zip(rows, values, strict=True):
            row[word(name)] = value if is_plain else word(value)
    if len(set(map(format_params, rows))) == len(rows):
        return rows
    place = unlike("config", {*taken, *rows[0]})  # they differ in a hook, or not at all
    return [row | {place: index} for index, row in enumerate(rows)]


class Entry:
    """One key of one kernel. Its captured tensors verify no other key, so it is an op of its own.

    `values` has the key's values and the tensors' types by parameter. `offered` is what pruning left of `declared`.
    """

    def __init__(
        self,
        function: Any,
        values: Mapping[str, Any],
        keys: Sequence[str],
        declared: Sequence[Any],
        offered: Sequence[Any],
        checks: Checks,
        device: int,
    ) -> None:
        self.name = word(function.__name__)
        self.checks = checks
        wanted = f"{'hip' if torch.version.hip else 'cuda'}:{device}"
        found = [each for each in local_devices() if each.id == wanted]
        if not found:
            raise Error(f"this Tilebook finds no {wanted}; `tuner devices` says why")
        self.device = found[0]

        every = [*declared, *(each for each in offered if each not in declared)]
        # Triton lets a key name what the configurations set, and passes over it.
        given = set(keys).difference(*(config.all_kwargs() for config in every))
        shown = {name: value for name, value in values.items() if name in given or value is not None}
        sizes = [name for name, value in shown.items() if type(value) is int and 0 < value < 2**63]
        self.dims = {word(name): shown[name] for name in sizes[:MAX_RANK]}
        self.traits: Params = {
            word(unlike(f"{name}_dtype", function.arg_names) if isinstance(value, torch.dtype) else name): (
                value if type(value) in (bool, int) else word(value)
            )
            for name, value in shown.items()
            if name not in sizes[:MAX_RANK]
        }
        self.shape = "x".join(map(str, self.dims.values())) or "-"
        self.title = f"{self.name}({', '.join(f'{name}={value}' for name, value in shown.items())})"
        self._stem = f"{self.name}_{_digest(function.__module__, function.__qualname__)[:4]}"
        self.op = self._stem + _digest(shown)[:8]
        self.source_hash = _digest(
            identity_of(function), VERSION, list(map(str, declared)), checks.identity()
        )

        named = _axes_of(every, [*self.dims, *self.traits])
        self.names = {*self.dims, *self.traits, *named[0]}
        places = sorted({every.index(each): None for each in offered}, key=lambda i: offered.index(every[i]))
        self.configs = [every[place] for place in places]
        self.params = [named[place] for place in places]

    def _rows(self, **equal: object) -> list[dict[str, Any]]:
        if not os.path.exists(book_path()):
            return []
        rows = winners(book_path(), device=self.device.name, source_hash=self.source_hash[:16], **equal)
        return [row for row in rows if row["params"] in self.params]

    def winner(self) -> Any:
        """Its configuration, or None."""
        return next((self.configs[self.params.index(row["params"])] for row in self._rows(op=self.op)), None)

    def guess(self) -> Any:
        """The winner of the nearest key that differs only in its sizes, or else the first. It records a miss."""
        if file := os.environ.get("TILEBOOK_MISSES"):
            with open(file, "a", encoding="utf-8") as misses:
                header = "" if misses.tell() else "count\top\tshape\tdevice\tlayout\tcache\n"
                misses.write(f"{header}1\t{self.op}\t{self.shape}\t{self.device.name}\tplain\tcold\n")

        def distance(row: Mapping[str, Any]) -> float:
            sizes = zip(re.findall(r"\d+", row["shape"]), self.dims.values(), strict=True)
            return sum(abs(math.log(int(theirs) / ours)) for theirs, ours in sizes)

        rows = [row for row in self._rows(traits=self.traits) if row["op"].startswith(self._stem)]
        return self.configs[self.params.index(min(rows, key=distance)["params"]) if rows else 0]
