"""Shows a sweep's progress and its rows, in a terminal or in a notebook."""

import html
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import Any

# The tuner's state: a title, the variants done and in all, and then the time left and the best so far.
_STATE = re.compile(r"(.*?)  (\d+)/(\d+)(  .*)?")
_BAR_WIDTH = 20
_MOST_ROWS = 200
_COLUMNS = ("op", "shape", "traits", "family", "params", "time_us", "status", "message")


def _notebook() -> Any:
    """IPython's display module if this is a notebook's kernel, and else None."""
    ipython = sys.modules.get("IPython")
    return (
        sys.modules.get("IPython.display") if ipython and hasattr(ipython.get_ipython(), "kernel") else None
    )


class Progress:
    """Takes the lines of the tuner's standard error. It draws its states as one bar, and prints the rest."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._notebook = _notebook()
        self._place: Any = None  # the bar in the notebook
        self._drawn = False  # the bar is the terminal's current line
        self.live = not quiet and (self._notebook is not None or sys.stderr.isatty())

    def show(self, line: str) -> None:
        state = _STATE.fullmatch(line) if self.live else None
        if state is None:
            if not self._quiet:
                print("\r\033[K" * self._drawn + line, file=sys.stderr)
                self._drawn = False
            return
        done, total = int(state[2]), max(int(state[3]), 1)
        if self._notebook is None:
            bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, "-")
            text = f"[{bar}] {line}"[: shutil.get_terminal_size().columns - 1]
            print("\r\033[K" + text, end="", file=sys.stderr, flush=True)
            self._drawn = True
            return
        bar = f'<progress value="{done}" max="{total}"></progress> <code>{html.escape(line)}</code>'
        forms = {"text/html": bar, "text/plain": line}
        if self._place is None:
            self._place = self._notebook.display(forms, raw=True, display_id=True)
        else:
            self._place.update(forms, raw=True)

    def close(self) -> None:
        if self._drawn:
            print(file=sys.stderr)


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={each}" for name, each in value.items())
    return "" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)


def _cells(rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """A heading and a line for each row, without the columns that are empty."""
    shown = rows[:_MOST_ROWS]
    columns = [name for name in _COLUMNS if any(row.get(name) for row in shown)]
    return [columns, *([_text(row.get(name)) for name in columns] for row in shown)]


def _left_out(rows: Sequence[object]) -> str:
    return f"and {len(rows) - _MOST_ROWS} more" if len(rows) > _MOST_ROWS else ""


def text_table(rows: Sequence[Mapping[str, Any]]) -> str:
    cells = [[text.partition("\n")[0] for text in line] for line in _cells(rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]
    return "\n".join([*lines, _left_out(rows)]).rstrip()


def html_table(rows: Sequence[Mapping[str, Any]]) -> str:
    def line(tag: str, texts: list[str]) -> str:
        start = f'<{tag} style="text-align: left; white-space: pre-wrap">'
        return "<tr>" + "".join(f"{start}{html.escape(text)}</{tag}>" for text in texts) + "</tr>"

    heading, *cells = _cells(rows)
    body = "".join(line("td", texts) for texts in cells)
    return f"<table><thead>{line('th', heading)}</thead><tbody>{body}</tbody></table>{_left_out(rows)}"


class Rows(list[dict[str, Any]]):
    """A list of results that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        return html_table(self)
