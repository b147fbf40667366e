"""Starts sweeps, and reads a book's results as rows."""

import contextlib
import fcntl
import importlib.util
import io
import json
import os
import pty
import sqlite3
import struct
import subprocess
import sys
import tempfile
import termios
import tty
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ._display import Progress, Rows
from ._lookup import Book, format_params, parse_params
from ._native import Error, installed

Row = dict[str, Any]
File = str | os.PathLike[str]


def _tuner() -> str:
    found = os.environ.get("TILEBOOK_TUNER") or installed("bin/tuner")
    if not found or Path(found).resolve() == Path(sys.argv[0]).resolve():  # pip's `tuner` is only this module
        raise Error("this Tilebook was installed without the tuner; TILEBOOK_TUNER may name one")
    return str(found)


def _environment() -> dict[str, str]:
    """The tuner uses this interpreter's packages: for a Python reference, and the NVRTC that PyTorch brings."""
    defaults = {"TILEBOOK_PYTHON": sys.executable or "python3"}
    nvidia = importlib.util.find_spec("nvidia")
    for folder in (nvidia and nvidia.submodule_search_locations) or ():
        if any(Path(folder).glob("*/lib/libnvrtc.so*")):
            defaults.setdefault("TILEBOOK_CUDA_WHEELS", folder)
    return {**defaults, **os.environ}


def main() -> None:
    """The `tuner` that pip installs."""
    try:
        os.execve(_tuner(), ["tuner", *sys.argv[1:]], _environment())
    except (Error, OSError) as error:
        print(f"tuner: {error}", file=sys.stderr)
        sys.exit(2)


def _words(name: str, value: object) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    return [f"{flag}={item}" for item in (value if isinstance(value, list | tuple) else [value])]


def _lines(stream: io.TextIOWrapper) -> Iterator[str]:
    """A carriage return ends a line too, as the tuner redraws its state with one."""
    with contextlib.suppress(OSError):  # a terminal's way to say that its other end is closed
        for line in stream:
            if text := line.replace("\033[K", "").rstrip():
                yield text


def run_tuner(command: str, options: Mapping[str, object], quiet: bool, files: Sequence[str] = ()) -> str:
    """Runs a command and gives its standard output. An exit status of 1 is not an error."""
    words = [_tuner(), command, *(word for name, value in options.items() for word in _words(name, value))]
    words += map(os.path.abspath, files)
    cause: list[str] = []
    with contextlib.ExitStack() as stack:
        out = stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))
        progress = stack.enter_context(contextlib.closing(Progress(quiet)))
        # On a terminal the tuner reports ten times a second, and otherwise every five seconds.
        ours, theirs = pty.openpty() if progress.live else os.pipe()
        said = stack.enter_context(open(ours, encoding="utf-8", errors="replace"))
        try:
            if progress.live:
                tty.setraw(theirs)
                fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 1000, 0, 0))
            process = subprocess.Popen(words, stdout=out, stderr=theirs, env=_environment())
        except OSError as error:
            raise Error(f"cannot start the tuner: {error}") from error
        finally:
            os.close(theirs)
        stack.enter_context(process)
        stack.callback(process.terminate)  # if this is interrupted; what was measured is in the book
        for line in _lines(said):
            progress.show(line)
            if line.startswith("tuner: "):
                cause = [line.removeprefix("tuner: ")]
            elif cause:
                cause.append(line)  # such as a reference's traceback
        if process.wait() not in (0, 1):
            raise Error("\n".join(cause) or f"the tuner ended with status {process.returncode}")
        out.seek(0)
        return out.read().strip()


def sweep(
    op: str | None = None,
    shapes: Iterable[Sequence[int] | str] | File = (),
    *,
    traits: Mapping[str, object] | None = None,
    db: File = "tilebook.db",
    quiet: bool = False,
    **options: object,
) -> list[Row]:
    """Runs `tuner sweep`, and gives the rows of its summary.

    `shapes` is a list of them, or what `--shapes` takes, such as a model's folder, which needs no `op`.
    `traits` chooses among the op's, as in `{"T": torch.float16, "causal": True}`.
    Each further option is a keyword: `suite="leaderboard"`, `inputs="outliers"`, `retune=True`, `family=["a", "b"]`.
    A shape with no winner is not an error.
    """
    given: dict[str, object] = {"op": op, "db": os.fspath(db), "json": True, **options}
    if traits:
        given["trait"] = format_params(traits).split(",")
    if isinstance(shapes, str | os.PathLike):
        given["shapes"] = os.fspath(shapes)
    else:
        texts = [shape if isinstance(shape, str) else "x".join(map(str, shape)) for shape in shapes]
        given = {"shape": [text for text in texts if text]} | given
    text = run_tuner("sweep", given, quiet)

    rows = Rows()
    while text:  # missed shapes of several ops give an array each
        array, end = json.JSONDecoder().raw_decode(text)
        rows += array
        text = text[end:].lstrip()
    return rows


def _rows(view: str, db: File, equal: dict[str, object]) -> list[Row]:
    Book(db)  # refuses a missing, foreign or newer file
    if isinstance(traits := equal.get("traits"), Mapping):
        equal["traits"] = format_params(traits)
    try:
        with contextlib.closing(sqlite3.connect(Path(db).resolve().as_uri() + "?mode=ro", uri=True)) as book:
            book.execute("PRAGMA trusted_schema = OFF")
            columns = [column[0] for column in book.execute(f"SELECT * FROM {view} LIMIT 0").description]
            if unknown := equal.keys() - columns:
                raise Error(f"there is no column {min(unknown)!r}; there are {', '.join(columns)}")
            condition = " AND ".join([f'"{name}" IS ?' for name in equal] or ["1"])
            found = book.execute(f"SELECT * FROM {view} WHERE {condition}", list(equal.values()))
            rows = [dict(zip(columns, values, strict=True)) for values in found]
    except sqlite3.Error as error:
        raise Error(f"{db}: {error}") from error
    return Rows(row | {"params": parse_params(row["params"])} for row in rows)


def results(db: File = "tilebook.db", **equal: object) -> list[Row]:
    """Every measurement whose columns have these values: `results(op="mxfp4_gemm", status="ok")`."""
    return _rows("results", db, equal)


def winners(db: File = "tilebook.db", **equal: object) -> list[Row]:
    """The winner of each key, likewise."""
    return _rows("winners", db, equal)
