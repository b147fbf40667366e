"""Writes a call's op, and the families whose variants are its configurations."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from .._lookup import Params
from .._triton.adapter import VERSION
from .._tune.manifests import document
from .book import Entry
from .variants import Variant


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _only(rows: list[Params]) -> list[str]:
    """Rules that leave these of all the combinations of their values: one for each start that has fewer ways on."""
    rules = []
    axes = list(rows[0])
    for depth, axis in enumerate(axes):
        following: dict[str, set[str]] = defaultdict(set)
        for row in rows:
            start = " and ".join(f"{each} == {row[each]!r}" for each in axes[:depth])
            following[start].add(f"{axis} == {row[axis]!r}")
        count = len({row[axis] for row in rows})
        rules += [
            f"not ({start}) or {' or '.join(sorted(ways))}"
            for start, ways in following.items()
            if len(ways) < count
        ]
    return rules


def write_op(folder: Path, entry: Entry, tensors: dict[str, Any], variants: list[Variant]) -> None:
    built = {
        ",".join(f"{axis}={_text(value)}" for axis, value in params.items()): variant.built
        for params, variant in zip(entry.params, variants, strict=True)
    }
    index = {"version": VERSION, "hash": entry.source_hash, "variants": built}
    (folder / "compiled.json").write_text(json.dumps(index))
    op = {
        "name": entry.op,
        "description": f"{entry.title}, captured by tilebook.autotune",
        "dims": list(entry.dims),
        "dynamic": False,
        "equal_nan": True,
        "traits": {name: [value] for name, value in entry.traits.items()},
        **tensors,
    }
    (folder / "op.toml").write_text(document(op), encoding="utf-8")


def write_family(folder: Path, entry: Entry, name: str, role: str, rows: list[Params]) -> None:
    family = {
        "name": name,
        "op": entry.op,
        "role": role,
        "backend": ["cuda", "hip"],
        "compiler": "triton",
        "source": "../compiled.json",
        "require": _only(rows),
        "axes": {axis: list(dict.fromkeys(row[axis] for row in rows)) for axis in rows[0]},
        "step": [{"kernel": entry.name}],
    }
    (folder / role).mkdir(exist_ok=True)
    (folder / role / "family.toml").write_text(document(family), encoding="utf-8")
