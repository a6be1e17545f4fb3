"""Text, tables and the progress bar. Users' text is never read as markup or as an escape code."""

import sys
import time
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Self

from lrpipe.wording import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

_QUIET_SECONDS = 1.0  # shorter work shows no bar


@cache
def _console() -> "Console":
    from rich.console import Console

    on_screen = sys.stdout.isatty()
    return Console(
        force_terminal=on_screen, width=None if on_screen else 400, markup=False, highlight=False, emoji=False
    )


def say(text: str = "", style: str | None = None) -> None:
    """Print one line on stdout, with control characters spelt out."""
    _console().print(printable(text), style=style, soft_wrap=True)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table with its first column of names set left, and its other columns set right."""
    from rich.table import Table

    grid = Table(box=None, pad_edge=False, header_style="bold")
    for at, name in enumerate(header):
        grid.add_column(printable(name), justify="left" if at == 0 else "right", overflow="fold")
    for row in rows:
        cells = [cell if len(cell) <= 70 else cell[:69] + "…" for cell in row]
        grid.add_row(*map(printable, cells))
    say()
    _console().print(grid)


class ProgressBar:
    """A bar on stderr, which appears only if that is a terminal and the work is not over quickly."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else float("inf")
        self._bar: Progress | None = None

    def __call__(self, doing: str, done: int, expected: int) -> None:
        """Show that `done` rows are finished. `expected` is 0 if the total is unknown."""
        if time.monotonic() < self._due:
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress

            columns = "{task.description}", BarColumn(), "{task.completed:,.0f} rows"
            self._bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task(doing, total=None)
            self._bar.start()
        self._bar.update(
            self._bar.task_ids[0],
            description=doing,
            completed=done,
            total=max(expected, done + 1) if expected else None,
        )

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
