"""Reading CSV and similar text files as people and spreadsheets save them.

Such a file may have a byte-order mark, any of several delimiters, a title above its header, blank rows and spaces
around its cells. Every cell is returned as text.
"""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hpca_mode.errors import HpcaError

#: UTF-8, with or without the byte-order mark that spreadsheets write.
ENCODING = "utf-8-sig"
DELIMITERS = (",", ";", "\t")
_MAX_LINES_TO_HEADER = 100

_strip = lru_cache(maxsize=4096)(str.strip)  # Repeated cells then share one string, which saves memory.


class TextRow(NamedTuple):
    """One row of a delimited file."""

    #: The number of the row's last line, counted from 1.
    line: int
    cells: tuple[str, ...]


class TextTable(NamedTuple):
    """The header of a delimited file, in lower case, and the rows below it. A row may have any number of cells."""

    header: tuple[str, ...]
    rows: list[TextRow]


class MalformedRowError(csv.Error):
    """A row that the `csv` module cannot parse. The message starts with its line number."""


def strip_cells(cells: Iterable[str]) -> tuple[str, ...]:
    """Remove the spaces around each cell."""
    return tuple(map(_strip, cells))


def split_rows(
    lines: Iterable[str], delimiter: str, *, first_line: int = 1, skip_initial_space: bool = False
) -> Iterator[TextRow]:
    """Yield the rows that are not blank, with the spaces around each cell removed.

    Args:
        lines: The text to split.
        delimiter: The character between cells.
        first_line: The line number of the first of `lines`.
        skip_initial_space: Whether a quote that follows a delimiter and a space starts a quoted cell.
    """
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=skip_initial_space)
    try:
        for row in reader:
            cells = strip_cells(row)
            if any(cells):
                yield TextRow(first_line - 1 + reader.line_num, cells)
    except csv.Error as error:
        raise MalformedRowError(f"line {first_line - 1 + reader.line_num}: {error}") from error


def read_delimited_table(path: Path, required_columns: Collection[str]) -> TextTable | None:
    """Read a table whose header is the first line that names all the `required_columns`, which are in lower case.

    The delimiter is a comma, a semicolon, a tab or a vertical bar. Bytes that are not valid UTF-8 are replaced.

    Returns:
        The table, or None if none of the first 100 lines is such a header.

    Raises:
        HpcaError: If a row cannot be parsed.
    """
    lines = io.StringIO(path.read_text(ENCODING, errors="replace")).readlines()
    for index, line in enumerate(lines[:_MAX_LINES_TO_HEADER]):
        for delimiter in (*DELIMITERS, "|"):
            names = {name.strip().strip('"').lower() for name in line.split(delimiter)}
            if not names.issuperset(required_columns):
                continue
            try:
                header, *rows = split_rows(
                    lines[index:], delimiter, first_line=index + 1, skip_initial_space=delimiter != "\t"
                )
            except MalformedRowError as error:
                raise HpcaError(f"{path}, {error}") from error
            columns = tuple(name.lower() for name in header.cells)
            if set(columns).issuperset(required_columns):  # A line that is quoted as a whole is only one cell.
                return TextTable(columns, rows)
    return None
