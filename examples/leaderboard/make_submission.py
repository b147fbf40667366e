#!/usr/bin/env python3
"""Writes the one Python file that a GPU MODE leaderboard takes, from a book's winners."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import shutil
import sqlite3
import statistics
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
TASKS: dict[str, Any] = json.loads((HERE / "tasks.json").read_text())
BUDGET = 16  # variants to measure for a shape that the book lacks
LARGEST_FILE = 1_000_000  # bytes that the leaderboards take


class Refused(Exception):
    """No submission can be written."""


class Table(NamedTuple):
    device: str
    layout: str
    cache: str
    calls: int

    def options(self) -> list[str]:
        calls = ["--calls", str(self.calls)] if self.cache == "flush" and self.calls else []
        return ["--layout", self.layout, "--cache", self.cache, *calls]


def note(text: str) -> None:
    print(f"make_submission: {text}", file=sys.stderr)


def tuner(*arguments: str, may_fail: bool = False) -> str | None:
    """Gives the command's output, or None if it `may_fail` and has no answer."""
    program = os.environ.get("TILEBOOK_TUNER") or shutil.which("tuner") or HERE.parents[1] / "build/bin/tuner"
    errors = subprocess.PIPE if may_fail else None
    done = subprocess.run(
        [program, *arguments], stdout=subprocess.PIPE, stderr=errors, text=True, check=False
    )
    if done.returncode == 0:
        return done.stdout
    if may_fail and done.returncode == 1:
        return None
    raise Refused(f"{done.stderr or ''}`tuner {shlex.join(arguments)}` ended with status {done.returncode}")


def local_devices() -> dict[str, str]:
    """The name that a book has for each id."""
    return {
        each["id"]: each["device"] for each in json.loads(tuner("devices", "--json", may_fail=True) or "[]")
    }


def read_tables(book: Path, op: str) -> dict[Table, dict[str, float]]:
    """The time of each tuned shape's winner."""
    tables: dict[Table, dict[str, float]] = {}
    try:
        with closing(sqlite3.connect(f"{book.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            connection.row_factory = sqlite3.Row
            rows = [dict(row) for row in connection.execute("SELECT * FROM winners WHERE op = ?", (op,))]
    except sqlite3.Error as error:
        raise Refused(f"cannot read the book {book}: {error}") from None
    for row in rows:
        if not row.get("inputs") and row["origin"] not in ("imported", "replayed"):
            table = Table(row["device"], row["layout"], row["cache"], row.get("calls", 0))
            tables.setdefault(table, {})[row["shape"]] = row["time_us"]
    return tables


def choose_table(options: argparse.Namespace, ranked: list[str]) -> tuple[Table, dict[str, float]]:
    task = TASKS[options.op]
    tables = read_tables(options.db, options.op)
    devices = sorted({table.device for table in tables})
    if not devices:
        raise Refused(f"{options.db} has no winner of {options.op}; sweep its --suite leaderboard first")
    device = local_devices().get(options.device, options.device) if options.device else devices[0]
    if device not in devices or (len(devices) > 1 and not options.device):
        raise Refused(f"{options.db} has {options.op} for {', '.join(devices)}; name one with --device")

    def rank(table: Table) -> tuple[object, ...]:
        times = [tables[table][shape] for shape in ranked if shape in tables[table]]
        as_the_task_times = (table.cache, table.calls) == ("flush", task["calls"])
        return (
            table.layout not in task["layouts"],
            -len(times),
            not as_the_task_times,
            table.cache == "warm",
            statistics.geometric_mean(times or [1]),
        )

    table = min((table for table in tables if table.device == device), key=rank)
    return table, tables[table]


def tune_missing(shapes: list[str], table: Table, common: list[str]) -> None:
    sweep = ["sweep", *common, "--budget", str(BUDGET), "--shape", *shapes]
    here = [device for device, name in local_devices().items() if name == table.device]
    if not here:
        command = shlex.join(["tuner", *sweep])
        raise Refused(f"the book lacks shapes that the task runs; on the {table.device}, run `{command}`")
    note(f"the book lacks {', '.join(shapes)}, which the task runs; sweeping them briefly")
    print(tuner(*sweep, "--device", here[0]), end="", file=sys.stderr)


def submission(options: argparse.Namespace) -> str:
    task = TASKS[options.op]
    ranked, tests = (options.shape, []) if options.shape else (task["shapes"], task["tests"])
    table, tuned = choose_table(options, ranked)
    common = ["--db", str(options.db.resolve()), "--op", options.op, *table.options()]
    lookup = [*common, "--device", table.device]
    # A test needs only a right answer, so a guess will do for it.
    missing = [shape for shape in ranked if shape not in tuned]
    missing += [shape for shape in tests if tuner("best", *lookup, "--shape", shape, may_fail=True) is None]
    if missing:
        tune_missing(missing, table, common)
    if table.layout not in task["layouts"]:
        note(
            f"the task has no weights in the layout {table.layout}, so each call packs them, in its own time"
        )

    # The leaderboards allow work on the default stream only.
    export = tuner(
        "export", *lookup, "--format", "torch", "--default-stream", "--out", "-", "--shape", *ranked, *tests
    )
    call = re.sub(r"(?m)^from exported import .*\n", "", (HERE / f"{options.op}.py").read_text())
    return f"#!POPCORN leaderboard {task['leaderboard']}\n{export}\n\n{call}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("op", choices=TASKS)
    parser.add_argument(
        "--db", type=Path, default=Path("tilebook.db"), help="the book (default: %(default)s)"
    )
    parser.add_argument("--device", help="an id or a name in the book (default: the book's only device)")
    parser.add_argument("--out", type=Path, default=Path("submission.py"), help="(default: %(default)s)")
    parser.add_argument("--shape", nargs="+", help="these shapes in place of the task's")
    options = parser.parse_args()
    if options.out.suffix != ".py":
        parser.error("--out must end in .py")
    text = submission(options)
    options.out.write_text(text)
    print(f"Wrote {options.out}.")
    if "stream" in text.lower():
        note("these kernels' source has the word 'stream', and the leaderboards refuse any file that has it")
    if len(text.encode()) > LARGEST_FILE:
        note(f"the file has more than the {LARGEST_FILE} bytes that the leaderboards take")


if __name__ == "__main__":
    try:
        main()
    except (Refused, OSError) as error:
        note(str(error))
        sys.exit(2)
