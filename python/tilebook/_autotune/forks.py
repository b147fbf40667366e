"""Compiles in forked processes. They have the kernel as it is, even a notebook's, and have nothing to import."""

import gc
import json
import os
import signal
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

_MOST_SECONDS = 900  # for one job
_MOST_PROCESSES = 32


def _work(count: int, job: Callable[[int], Any], folder: Path) -> NoReturn:
    try:
        gc.disable()  # it could free one of the parent's CUDA objects, which no fork may touch
        for number in (signal.SIGALRM, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        for index in range(count):
            try:
                claimed = (folder / f"{index}.result").open("x")
            except FileExistsError:
                continue
            signal.alarm(int(os.environ.get("TILEBOOK_COMPILE_TIMEOUT") or _MOST_SECONDS))
            with claimed:
                claimed.write(json.dumps(job(index)))
    finally:
        os._exit(0)


def run_in_forks(count: int, job: Callable[[int], Any], folder: Path) -> list[Any]:
    """Each job's result through JSON, or None if it ended its process. The processes claim jobs by files in `folder`."""
    files = [folder / f"{index}.result" for index in range(count)]
    left = count + 1
    while left > (left := sum(not file.exists() for file in files)) > 0:
        children = []
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)  # of forks beside threads
                for _ in range(min(left, len(os.sched_getaffinity(0)), _MOST_PROCESSES)):
                    children.append(os.fork() or _work(count, job, folder))
            while children:
                os.waitpid(children[-1], 0)
                children.pop()
        finally:
            for child in children:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
    return [json.loads(file.read_text() or "null") if file.exists() else None for file in files]
