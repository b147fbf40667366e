"""The steps of `tune`: sort the arguments, call the reference, write the files, sweep, and read the results."""

import math
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._display import Rows
from .._launch import Launcher
from .._lookup import Book, Device, Options, format_params, parse_params
from .._native import Error
from .._tuning import File, Row, results, run_tuner, sweep
from .arguments import Arguments
from .arrays import Array
from .manifests import Manifests
from .reference import Bound, Reference, parameters_of, tolerances_of
from .source import choose_device, read_source
from .tuned import Tuned

Expression = str | int
Extents = Expression | Sequence[Expression] | None

_COLUMNS = (
    "params",
    "status",
    "time_us",
    "message",
    "registers",
    "shared_bytes",
    "spill_bytes",
    "reproducible",
)
_SWEEP_OPTIONS = ("budget", "cache", "calls", "retune", "seed", "strategy", "time_limit", "timeout")


def tune(
    source: File,
    kernel: str,
    *,
    args: Mapping[str, Any],
    outputs: Sequence[str],
    reference: Callable[..., Any],
    axes: Mapping[str, Iterable[int | bool | str]] | None = None,
    traits: Mapping[str, object] | None = None,
    require: Sequence[str] = (),
    grid: Extents = None,
    block: Extents = None,
    smem: Expression | None = None,
    rtol: Bound = None,
    atol: Bound = None,
    language: str | None = None,
    options: Sequence[str] = (),
    include: Sequence[File] = (),
    family: Mapping[str, Any] | None = None,
    name: str | None = None,
    device: object = None,
    db: File = "tilebook.db",
    quiet: bool = False,
    **sweep_options: Any,
) -> Tuned:
    """Verifies and times every variant of a kernel on these arguments, and gives the fastest right one.

    `source` is a .cu, .hip or .cpp file, or source text in the given `language`.
    `args` are in the kernel's order: arrays, tensors, numbers, None, or expressions such as "x.stride(0)".
    `reference` takes inputs, numbers and traits by keyword, and returns a dict with the `outputs`.
    `axes` are the settings to try, and `traits` those that the call fixes: `{"T": x.dtype, "CAUSAL": True}`.
    `family` has further keys of a family.toml or its step. Other keywords, such as `budget`, go to the sweep.
    The arrays are not changed. docs/python.md has the details.
    """
    if unknown := sweep_options.keys() - _SWEEP_OPTIONS:
        raise TypeError(f"tune() got an unexpected keyword argument {min(unknown)!r}")
    code = read_source(source, language)
    values = {axis: _listed(each) for axis, each in (axes or {}).items()}
    keys: dict[str, Any] = {
        "require": require,
        "options": options,
        "grid": grid,
        "block": block,
        "smem": smem,
        "axes": values,
    }
    if code.backend == "cpu":  # a source for every back end may be tuned with one set of arguments
        del keys["block"]
    keys["include"] = [Path(folder).resolve() for folder in _listed(include)]
    read = parameters_of(reference)[0]
    arguments = Arguments(args, _listed(outputs), read, traits or {}, keys | dict(family or {}))
    chosen = choose_device(
        code.backend, device, (Array(each, args[each]).device for each in arguments.tensors)
    )
    tolerances = tolerances_of(arguments, rtol, atol)
    answers = Reference(reference, args, arguments, tolerances).answers()
    name = name or re.sub(r"<.*", "", kernel).rpartition(":")[2].strip()
    manifests = Manifests(name, kernel, code, arguments, tolerances, answers[-1].scalars)

    folder = Path(tempfile.mkdtemp(prefix="tilebook-tune-"))
    try:
        manifests.write(folder, args, answers)
        del answers
        rows = _sweep(manifests, values, chosen, db, {"kernels": folder, "quiet": quiet, **sweep_options})
        key = Options(cache=sweep_options.get("cache") or "cold", calls=sweep_options.get("calls"))
        launcher = Launcher(Book(db), manifests.op, chosen.id, key)
        winner = launcher.table.best(arguments.shape)
        if winner is None:
            raise Error(f"{os.fspath(db)} has lost the winner of {manifests.op}")
        return Tuned(manifests, folder, chosen, launcher, winner, rows)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _listed(values: Any) -> list[Any]:
    """One value stands for a list of it."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _sweep(
    manifests: Manifests, axes: Mapping[str, list[Any]], device: Device, db: File, options: dict[str, Any]
) -> Rows:
    """Sweeps until the winner is a variant of this call, and gives a row for each of those."""
    op = manifests.op
    allowed = {axis: [parse_params(format_params({axis: each})) for each in axes[axis]] for axis in axes}

    def is_offered(row: Row) -> bool:
        params = row["params"]
        return params.keys() == axes.keys() and all({axis: params[axis]} in allowed[axis] for axis in axes)

    while True:
        (summary,) = sweep(op, suite="captured", device=device.id, db=db, **options)
        key = {name: summary[name] for name in ("op", "device", "cache", "calls") if name in summary}
        latest = results(db, latest=1, **key)
        rows = [row for row in latest if is_offered(row) and row["status"] != "withdrawn"]
        rows.sort(key=lambda row: (row["params"] != summary["params"], row["time_us"] or math.inf))
        right = [row["params"] for row in rows if row["status"] == "ok"]
        if not right:
            raise Error(_why_none(manifests.kernel, rows))
        if summary["params"] in right:
            return Rows({column: row[column] for column in _COLUMNS} for row in rows)
        # A book keeps serving the binary of a variant that is gone from the source or no longer compiles.
        gone = f"{op}:{format_params(summary['params'])}"
        run_tuner("withdraw", {"db": os.fspath(db), "op": op, "device": device.name, "variant": gone}, True)
        options = options | {"retune": False}


def _why_none(kernel: str, rows: Sequence[Row]) -> str:
    if not rows:
        return f"no variant of {kernel} is valid for these arguments"
    statuses = [row["status"] for row in rows]
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses))
    variant = format_params(rows[0]["params"]) or kernel
    return f"no variant of {kernel} is right ({counts}); {variant}: {rows[0]['message']}"
