"""Sweeps one call's configurations. Each try has a book of its own, and only the last goes into the user's."""

import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import triton

from .._display import text_table
from .._lookup import book_path
from .._native import Error
from .._tuning import Row, results, run_tuner, sweep
from .book import Entry
from .manifests import write_family, write_op
from .memory import Copies
from .tensors import save_tensors
from .variants import build, prepare

_FAULTS = ("wrong", "crash", "timeout")


class NoneIsRight(Error):
    pass


@dataclass
class Try:
    """Configurations go by their place in the entry's."""

    book: Path
    winner: int | None
    rows: dict[int, Row]

    def having(self, *statuses: str) -> set[int]:
        return {place for place, row in self.rows.items() if row["status"] in statuses}


class Sweeper:
    def __init__(self, entry: Entry, folder: Path) -> None:
        self._entry = entry
        self._folder = folder
        self._tries = 0

    def run(self, suffix: str, standard: int | None = None) -> Try:
        """`standard` is the configuration whose results count as right, where there is no reference."""
        entry, folder = self._entry, self._folder
        self._tries += 1
        book = folder / f"{self._tries}.db"
        write_family(folder, entry, entry.name + suffix, "candidate", entry.params)
        if standard is not None:
            write_family(folder, entry, f"{entry.name}_standard", "reference", [entry.params[standard]])
        quiet = not triton.knobs.autotuning.print
        (summary,) = sweep(
            entry.op, [entry.shape], kernels=folder, device=entry.device.id, db=book, quiet=quiet
        )
        rows = {entry.params.index(row["params"]): row for row in results(book, latest=1, role="candidate")}
        winner = entry.params.index(summary["params"]) if summary["params"] in entry.params else None
        return Try(book, winner, rows)

    def against_reference(self) -> Try:
        tried = self.run("_verified")
        if tried.winner is None:
            raise self._none_is_right({place: _fault(row) for place, row in tried.rows.items()})
        return tried

    def against_each_other(self, compiled: list[int]) -> Try:
        """Takes one after another as the standard, until no group could be as large as the largest."""
        left, faults = list(compiled), {}
        groups: list[tuple[set[int], int, Try]] = []
        while left and not any(len(group) > len(left) for group, _, _ in groups):
            standard = left.pop(0)
            try:
                tried = self.run("_agreed" if len(compiled) > 1 else "_unchecked", standard)
            except Error as error:
                if "the reference's answer" not in str(error):
                    raise
                faults[standard] = str(error).partition("the reference's answer: ")[2]
                continue
            group = tried.having("ok")
            if standard in group:
                groups.append((group, standard, tried))
                left = [place for place in left if place in tried.having("wrong")]
            else:  # it wrote out of bounds, or disagrees with itself
                faults[standard] = _fault(tried.rows[standard])
        if not groups:
            raise self._none_is_right(faults)
        largest, standard, tried = max(groups, key=lambda each: len(each[0]))
        for group, rival, _ in groups:
            if len(group) == len(largest) and not group & largest:
                configs = self._entry.configs
                raise Error(
                    f"the configurations of {self._entry.title} disagree, with {len(largest)} on each side: "
                    f"({configs[standard]}) against ({configs[rival]}): {tried.rows[rival]['message']}. "
                    "Give the decorator a reference, or a wider rtol and atol"
                )
        return self.run("_unchecked", standard) if len(largest) == 1 < len(compiled) else tried

    def _none_is_right(self, faults: dict[int, str]) -> NoneIsRight:
        place = min(faults)
        return NoneIsRight(
            f"no configuration of {self._entry.title} is right; ({self._entry.configs[place]}): {faults[place]}"
        )


def _fault(row: Row) -> str:
    return f"{row['status']}: {row['message']}"


def _capture(
    entry: Entry, theirs: Any, grid: Any, named: dict[str, Any], copies: Copies, folder: Path
) -> list[int]:
    """Writes all but the families. Gives the configurations that compiled, or none if the grid is empty."""
    variants = prepare(theirs, entry.configs, grid, named, copies)
    if all(0 in variant.grid for variant in variants) or not copies.regions:
        return []
    build(variants, copies, folder)
    compiled = [place for place, variant in enumerate(variants) if "error" not in variant.built]
    if not compiled:
        cause = variants[0].built["error"]
        raise Error(f"no configuration of {entry.title} can be used; ({entry.configs[0]}): {cause}")
    tensors = save_tensors(folder, [variants[place] for place in compiled], copies, entry.checks, named)
    write_op(folder, entry, tensors, variants)
    return compiled


def _keep(entry: Entry, tried: Try) -> Any:
    run_tuner("merge", {}, True, [book_path(), str(tried.book)])
    if triton.knobs.autotuning.print:
        print(text_table(sorted(tried.rows.values(), key=lambda row: row["time_us"] or float("inf"))))
    if faulty := sorted(tried.having(*_FAULTS)):
        lines = "".join(f"\n  ({entry.configs[place]}): {_fault(tried.rows[place])}" for place in faulty[:5])
        warnings.warn(
            f"{len(faulty)} configuration(s) of {entry.title} failed, and are not used:{lines}", stacklevel=5
        )
    assert tried.winner is not None
    return entry.configs[tried.winner]


def sweep_call(entry: Entry, theirs: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Gives the winner's configuration, or None if the call has nothing to do. It changes none of the arguments."""
    named = dict(zip(theirs.arg_names, args)) | kwargs
    for whole in (False, True):
        with tempfile.TemporaryDirectory(prefix="tilebook-autotune-") as folder:
            with torch.no_grad():
                copies = Copies(named, whole, entry.names)
                compiled = _capture(entry, theirs, grid, named, copies, Path(folder))
            if not compiled:
                return None
            is_partial = copies.is_partial
            del copies
            torch.cuda.empty_cache()  # the sweep is another process
            sweeper = Sweeper(entry, Path(folder))
            try:
                tried = (
                    sweeper.against_reference()
                    if entry.checks.reference
                    else sweeper.against_each_other(compiled)
                )
                return _keep(entry, tried)
            except NoneIsRight:
                if not is_partial:
                    raise
    return None
