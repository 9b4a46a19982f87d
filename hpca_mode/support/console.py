"""Notes and progress bars. Both go to standard error; standard output is for results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_errors = Console(stderr=True, markup=False, highlight=False, emoji=False)
_shown: list[Progress] = []


def note(line: str) -> None:
    _errors.print(line, soft_wrap=True)


@contextmanager
def bars() -> Iterator[None]:
    """Show the progress of everything inside. Without it (library use, workers) tasks are silent."""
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
        disable=not (_errors.is_terminal or _errors.is_jupyter),
    ) as progress:
        _shown.append(progress)
        try:
            yield
        finally:
            _shown.pop()


@contextmanager
def task(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """One bar; gives the function that advances it."""
    if not _shown:
        yield lambda amount: None
        return
    progress = _shown[-1]
    bar = progress.add_task(description, total=total)
    progress.advance(bar, 0)
    try:
        yield lambda amount: progress.advance(bar, amount)
    finally:
        progress.remove_task(bar)
