"""Checks every family on one device, times the leaderboard shapes as their leaderboards do, and writes a report and the submissions."""

from __future__ import annotations

import argparse
import array
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

Record = dict[str, Any]
LEADERBOARD = Path(__file__).resolve().parents[1] / "examples/leaderboard"


class Refused(Exception):
    """The tuner could not do what it was asked."""


def tuner(*arguments: object) -> list[Record]:
    """Runs a command with --json. Its progress goes to the terminal, and a failed variant is only a result."""
    command = [os.environ["TILEBOOK_TUNER"], *map(str, arguments), "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode not in (0, 1):
        raise Refused(f"`tuner {' '.join(command[1:])}` ended with status {done.returncode}")
    records: list[Record] = json.loads(done.stdout or "[]")
    return records


def name_of(record: Record) -> str:
    """The variant as the book writes it."""
    settings = (f"{axis}={json.dumps(value).strip(chr(34))}" for axis, value in record["params"].items())
    return f"{record['family']}:{','.join(settings)}"


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


class Validation:
    def __init__(self, options: argparse.Namespace, device: Record, book: Path) -> None:
        self.options = options
        self.device = device
        self.book = book
        self.checks: list[Record] = []
        self.times: list[Record] = []
        self.problems: list[str] = []

    def run(self, op: str, board: Record) -> None:
        shapes: list[str] = self.options.shape or board["shapes"]
        common = ["--op", op, "--device", self.device["id"]]
        sweep = ["sweep", *common, "--db", self.book, "--cache", "flush", "--calls", board["calls"]]
        for shape in self.options.shape or board["ragged"] + shapes:
            self.checks += tuner("check", *common, "--shape", shape, "--sample", self.options.sample)

        # A preset goes into the book first, so that a short sweep cannot miss it.
        presets: list[Record] = []
        for name in board["presets"] if self.device["arch"] in board["archs"] else []:
            shape = name.rpartition("_")[2]
            if shape not in shapes:
                continue
            (preset,) = tuner("check", *common, "--shape", shape, "--variant", name)
            where = " and ".join(f"{axis} == {value!r}" for axis, value in preset["params"].items())
            tuner(*sweep, "--shape", shape, "--family", preset["family"], "--where", where)
            presets.append(preset)
        self.checks += presets

        # A submission cannot hold Triton's kernels.
        offered = {
            each["family"] for shape in shapes for each in tuner("variants", *common, "--shape", shape)
        }
        families = sorted(family for family in offered if not family.startswith("triton_"))
        winners = tuner(
            *sweep, "--time-limit", self.options.time_limit, "--family", *families, "--shape", *shapes
        )
        recorded = dict(zip(board["shapes"], board["recorded"]["us"]))
        for shape in shapes:
            winner = self.fastest(op, shape, winners)
            if winner is None:
                self.problems.append(f"{op} {shape} has no winner")
            preset_time = self.fastest(op, shape, presets)
            self.times.append(
                {
                    "op": op,
                    "shape": shape,
                    "recorded_us": recorded.get(shape),
                    "preset": preset_time,
                    "winner": winner,
                }
            )

    def write_submission(self, op: str, file: Path) -> None:
        shapes = ["--shape", *self.options.shape] if self.options.shape else []
        command = [sys.executable, LEADERBOARD / "make_submission.py", op, "--db", self.book, *shapes]
        if (
            subprocess.run([*command, "--out", file.resolve()], stdout=sys.stderr, check=False).returncode
            != 0
        ):
            self.problems.append(f"{op} has no submission")

    def fastest(self, op: str, shape: str, records: list[Record]) -> Record | None:
        """The leaderboards rank by the mean of the samples, where the book's own time is their median."""
        timed: list[Record] = []
        for record in records:
            if record["shape"] != shape or record["status"] != "ok":
                continue
            for (blob,) in self.query(
                "SELECT samples FROM measurements JOIN keys ON keys.id = key_id"
                " WHERE op = ? AND shape = ? AND family || ':' || params = ? AND status = 'ok'"
                " ORDER BY created DESC LIMIT 1",
                (op, shape, name_of(record)),
            ):
                samples = array.array("f", blob)
                timed.append(
                    {
                        "variant": name_of(record),
                        "mean_us": statistics.fmean(samples),
                        "samples": len(samples),
                    }
                )
        return min(timed, key=lambda each: each["mean_us"], default=None)

    def query(self, sql: str, values: tuple[str, ...] = ()) -> list[Any]:
        if not self.book.exists():
            return []
        with closing(sqlite3.connect(self.book)) as book:
            return book.execute(sql, values).fetchall()

    def failures(self) -> list[str]:
        checked = [(c["op"], c["shape"], name_of(c), c["status"], c["message"]) for c in self.checks]
        swept = self.query("SELECT op, shape, family || ':' || params, status, message FROM results")
        lines = (
            f"{op} {shape} {name}: {status}: {' '.join(message.split())}"
            for op, shape, name, status, message in checked + swept
            if status != "ok"
        )
        return self.problems + list(dict.fromkeys(lines))

    def time_table(self, op: str, board: Record) -> str:
        def figure(value: float | None) -> str:
            return "-" if value is None else f"{value:.3f}"

        rows = [["shape", "recorded", "preset", "winner", "variant"]]
        figures = []
        for time in self.times:
            if time["op"] == op:
                preset, winner = time["preset"] or {}, time["winner"] or {}
                figures.append([time["recorded_us"], preset.get("mean_us"), winner.get("mean_us")])
                rows.append([time["shape"], *map(figure, figures[-1]), winner.get("variant", "none")])
        means = [None if None in column else statistics.geometric_mean(column) for column in zip(*figures)]
        if len(figures) > 1:
            rows.append(["geometric mean", *map(figure, means), ""])
        method = f"mean microseconds a call, {board['calls']} after each cache flush"
        return f"{op}: {method}\nrecorded: {board['recorded']['by']}\n{table(rows)}"

    def report(self, boards: Record) -> str:
        tried = Counter(check["family"] for check in self.checks)
        right = Counter(check["family"] for check in self.checks if check["status"] == "ok")
        families = [[family, str(count), str(right[family])] for family, count in sorted(tried.items())]
        parts = ["{device}, {arch}, driver {driver}".format_map(self.device).removesuffix(", driver ")]
        parts.append(table([["family", "checked", "right"], *families]))
        parts += [self.time_table(op, board) for op, board in boards.items()]
        failures = self.failures()
        parts.append("\n".join([f"{len(failures)} failures", *failures]))
        return "\n\n".join(parts) + "\n"


def parse_options(ops: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/validate", description=__doc__)
    parser.add_argument("--device", help="one that `tuner devices` lists (default: the first GPU)")
    parser.add_argument(
        "--out", type=Path, default=Path("tilebook-validation.zip"), help="(default: %(default)s)"
    )
    parser.add_argument(
        "--time-limit", type=float, default=600, help="seconds for each op's sweep (default: 600)"
    )
    parser.add_argument(
        "--sample", type=int, default=32, help="variants to check for each shape (default: 32)"
    )
    parser.add_argument("--op", choices=ops, help="only this op")
    parser.add_argument("--shape", nargs="+", help="these shapes in place of the leaderboard's")
    options = parser.parse_args()
    if options.sample < 1 or not options.time_limit > 0:
        parser.error("--sample and --time-limit must be above 0")
    return options


def choose_device(wanted: str | None) -> Record:
    devices = tuner("devices")
    for device in devices:
        if device["id"] == wanted or (wanted is None and device["backend"] != "cpu"):
            return device
    known = ", ".join(device["id"] for device in devices)
    raise Refused(
        f"there is no {'GPU' if wanted is None else 'device ' + repr(wanted)}; --device takes {known}"
    )


def main() -> int:
    boards: Record = json.loads((LEADERBOARD / "tasks.json").read_text())
    options = parse_options(list(boards))
    boards = {op: board for op, board in boards.items() if options.op in (None, op)}
    device = choose_device(options.device)
    submissions = {op: options.out.with_name(f"{options.out.stem}-{op}.py") for op in boards}
    for file in (options.out, *submissions.values()):
        if file.exists():
            raise Refused(f"{file} exists; remove it, or give another --out")
    # The file is opened first, so that a place which cannot be written is found before the work and not after it.
    with (
        zipfile.ZipFile(options.out, "x", zipfile.ZIP_DEFLATED) as out,
        tempfile.TemporaryDirectory() as folder,
    ):
        validation = Validation(options, device, Path(folder) / "tilebook.db")
        try:
            for op, board in boards.items():
                try:
                    validation.run(op, board)
                except Refused as refusal:
                    validation.problems.append(str(refusal))
            for op, file in submissions.items():
                validation.write_submission(op, file)
        except KeyboardInterrupt:
            validation.problems.append("interrupted")
        report = validation.report(boards)
        results = {"format": 1, "device": device, "checks": validation.checks, "times": validation.times}
        out.writestr("report.txt", report)
        out.writestr("results.json", json.dumps(results, indent=1))
        for file in (validation.book, *submissions.values()):
            if file.exists():
                out.write(file, file.name)
        failed = bool(validation.failures())
    print(report, end="")
    print(f"Wrote {options.out}; that is the file to send back.", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Refused, OSError) as error:
        print(f"validate: {error}", file=sys.stderr)
        sys.exit(2)
