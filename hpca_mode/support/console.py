"""Terminal output. Results go to standard output, and notes and progress bars go to standard error.

Rich's markup is turned off throughout, so that a user's text is printed as it was written.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

_errors = Console(stderr=True, markup=False, highlight=False, emoji=False)
#: The seconds between two progress lines in a notebook.
_NOTEBOOK_SECONDS = 10
#: A column whose cells are at most this wide holds figures, which must not be split over lines.
_MAX_FIGURE_WIDTH = 12
#: The width of a table that goes to a file or a pipe.
_PIPED_WIDTH = 240
#: The progress displays that are open, with the innermost last.
_displays: list[Progress] = []


def note(line: str) -> None:
    """Print one line to standard error."""
    _errors.print(line, soft_wrap=True)


@contextmanager
def silenced() -> Iterator[None]:
    """Suppress notes inside the `with` block."""
    before = _errors.quiet
    _errors.quiet = True
    try:
        yield
    finally:
        _errors.quiet = before


@contextmanager
def bars() -> Iterator[None]:
    """Show progress bars for the tasks inside the `with` block. Outside one, as in a worker, tasks print nothing."""
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=_errors,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=3600,
        redirect_stdout=False,
        disable=_errors.is_jupyter or not _errors.is_terminal,
    ) as progress:
        _displays.append(progress)
        try:
            yield
        finally:
            _displays.pop()


def _progress_as_lines(description: str, total: int | None) -> Callable[[int], None]:
    """Report progress as a line every few seconds, since a live bar in a notebook would need ipywidgets.

    A task that ends sooner prints nothing, or a study of small trials would fill the notebook.
    """
    completed = 0
    last_printed = time.monotonic()

    def advance(amount: int) -> None:
        nonlocal completed, last_printed
        completed += amount
        if total and time.monotonic() - last_printed > _NOTEBOOK_SECONDS:
            note(f"{description}: {completed / total:.0%}")
            last_printed = time.monotonic()

    return advance


@contextmanager
def task(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Add a progress bar of `total` steps, and yield the function that advances it by a number of steps."""
    if not _displays:
        yield lambda amount: None
        return
    if _errors.is_jupyter:
        yield _progress_as_lines(description, total)
        return
    progress = _displays[-1]
    bar = progress.add_task(description, total=total)
    progress.advance(bar, 0)
    try:
        yield lambda amount: progress.advance(bar, amount)
    finally:
        progress.remove_task(bar)


def print_json(content: Any) -> None:
    """Print strict JSON to standard output, raising ValueError for NaN and infinity."""
    print(json.dumps(content, indent=2, allow_nan=False))


def print_table(rows: list[dict[str, str]]) -> None:
    """Print rows that map headings to cells as a table on standard output."""
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for index, heading in enumerate(rows[0]):
        holds_figures = max(len(row[heading]) for row in rows) <= _MAX_FIGURE_WIDTH
        table.add_column(heading, overflow="fold", no_wrap=index == 0 or holds_figures)
    for row in rows:
        table.add_row(*row.values())
    width = None if sys.stdout.isatty() else _PIPED_WIDTH
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)
