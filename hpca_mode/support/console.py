"""Results go to standard output, and notes and progress bars to standard error. Text is never read as markup."""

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
_NOTEBOOK_SECONDS = 10
_shown: list[Progress] = []


def note(line: str) -> None:
    _errors.print(line, soft_wrap=True)


@contextmanager
def silenced() -> Iterator[None]:
    """Drop the notes of everything inside."""
    before = _errors.quiet
    _errors.quiet = True
    try:
        yield
    finally:
        _errors.quiet = before


@contextmanager
def bars() -> Iterator[None]:
    """Show the progress of everything inside. Without it, as in workers, tasks are silent."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(
        *columns,
        TimeRemainingColumn(),
        TextColumn("left"),
        console=_errors,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=3600,
        redirect_stdout=False,
        disable=_errors.is_jupyter or not _errors.is_terminal,
    ) as progress:
        _shown.append(progress)
        try:
            yield
        finally:
            _shown.pop()


def _in_lines(description: str, total: int | None) -> Callable[[int], None]:
    """For a notebook, where a live bar would need ipywidgets: a line at the start, and then one every few seconds."""
    done, shown = 0, time.monotonic()
    note(f"{description}…")

    def advance(amount: int) -> None:
        nonlocal done, shown
        done += amount
        if total and time.monotonic() - shown > _NOTEBOOK_SECONDS:
            note(f"{description}: {done / total:.0%}")
            shown = time.monotonic()

    return advance


@contextmanager
def task(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """One bar; gives the function that advances it."""
    if not _shown:
        yield lambda amount: None
        return
    if _errors.is_jupyter:
        yield _in_lines(description, total)
        return
    progress = _shown[-1]
    bar = progress.add_task(description, total=total)
    progress.advance(bar, 0)
    try:
        yield lambda amount: progress.advance(bar, amount)
    finally:
        progress.remove_task(bar)


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2, allow_nan=False))


def print_table(rows: list[dict[str, str]]) -> None:
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for number, heading in enumerate(rows[0]):
        short = max(len(row[heading]) for row in rows) <= 12  # A figure, which must not be split over lines.
        table.add_column(heading, overflow="fold", no_wrap=number == 0 or short)
    for row in rows:
        table.add_row(*row.values())
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 240).print(table)
