"""`ReportTable`: the one DataFrame behind a table, and the columns in which people read it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from hpca_mode.report.number_formats import FormattedNumber

#: One row of a table's DataFrame, by column name.
Row = Mapping[str, Any]
#: A table as text. Each row maps a heading to the text of its cell.
TextRows = list[dict[str, str]]


@dataclass(frozen=True)
class NameCell:
    """A cell that names a condition. LaTeX shows the title, and the other formats show the name."""

    name: str
    title: str

    def __str__(self) -> str:
        return self.name


Cell = str | FormattedNumber | NameCell


@dataclass(frozen=True)
class DisplayColumn:
    """A column for people to read, which may combine several columns of the DataFrame, such as a mean and its SD."""

    heading: str
    format_cell: Callable[[Row], Cell]
    #: Whether it appears on the terminal, in Markdown and on the page.
    in_text: bool = True
    in_latex: bool = True


@dataclass(frozen=True)
class ReportTable:
    """One table of one section, from which CSV, Markdown, LaTeX, HTML and terminal output are all rendered.

    `frame` holds the unformatted values. Its columns are those of the CSV file, plus some whose names start with an
    underscore, which only the display columns use. If there is a column `_displayed`, the rows in which it is False
    appear only in the CSV file.
    """

    frame: pd.DataFrame
    display_columns: Sequence[DisplayColumn] = ()

    @classmethod
    def from_rows(cls, rows: Sequence[Row], display_columns: Sequence[DisplayColumn] = ()) -> Self:
        """Build a table from one mapping per row."""
        # With any other dtype, a None in a column of numbers would become NaN, and its integers would become floats.
        return cls(pd.DataFrame(rows, dtype=object), display_columns)

    @property
    def csv_frame(self) -> pd.DataFrame:
        """The columns that the CSV file holds."""
        return self.frame[[name for name in self.frame.columns if not name.startswith("_")]]

    @property
    def displayed_rows(self) -> list[Row]:
        return [row for row in self.frame.to_dict("records") if row.get("_displayed", True)]

    def without_columns(self, *headings: str) -> Self:
        """Return the table without the display columns that have these headings."""
        kept = [column for column in self.display_columns if column.heading not in headings]
        return replace(self, display_columns=kept)

    def format_columns(self, for_latex: bool = False) -> dict[str, list[Cell]]:
        """Return the cells of each display column, by heading. A column whose cells are all empty is left out."""
        rows = self.displayed_rows
        columns = {}
        for column in self.display_columns:
            is_included = column.in_latex if for_latex else column.in_text
            if not is_included:
                continue
            cells = [column.format_cell(row) for row in rows]
            if any(str(cell) for cell in cells):
                columns[column.heading] = cells
        return columns

    def to_text(self, with_intervals: bool = True) -> TextRows:
        """Return the rows as text, for the terminal, Markdown or the page."""
        columns = self.format_columns()
        rows = []
        for cells in zip(*columns.values(), strict=True):
            texts = [_cell_to_text(cell, with_intervals) for cell in cells]
            rows.append(dict(zip(columns, texts, strict=True)))
        return rows


def _cell_to_text(cell: Cell, with_interval: bool) -> str:
    if isinstance(cell, FormattedNumber) and not with_interval:
        return str(replace(cell, interval=""))
    return str(cell)
