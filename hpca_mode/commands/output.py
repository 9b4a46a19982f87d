"""Standard output. Users' text is printed as it is, never read as markup."""

import json
import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table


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
