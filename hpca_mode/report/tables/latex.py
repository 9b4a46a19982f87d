"""Render tables as LaTeX for a paper. The output is pure ASCII, and needs no package but booktabs."""

from typing import NamedTuple

from hpca_mode.report.number_formats import FormattedNumber
from hpca_mode.report.tables.latex_escape import escape_latex
from hpca_mode.report.tables.table import Cell, NameCell, ReportTable


class _LatexColumn(NamedTuple):
    #: The column's part of the argument of `tabular`, such as `l`.
    alignment: str
    heading: str
    cells: list[str]


def render_latex(table: ReportTable) -> str:
    """Return a `tabular` environment with the table's displayed rows, of which there must be at least one."""
    columns = []
    for heading, cells in table.format_columns(for_latex=True).items():
        if any(isinstance(cell, FormattedNumber) for cell in cells):
            columns.append(_render_number_column(heading, cells))
        else:
            columns.append(_render_text_column(heading, cells))

    alignment = "".join(column.alignment for column in columns)
    rows = zip(*(column.cells for column in columns), strict=True)
    lines = [
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        " & ".join(column.heading for column in columns) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _render_text_column(heading: str, cells: list[Cell]) -> _LatexColumn:
    texts = [cell.title if isinstance(cell, NameCell) else str(cell) for cell in cells]
    return _LatexColumn("l", escape_latex(heading), [escape_latex(text) for text in texts])


def _render_number_column(heading: str, cells: list[Cell]) -> _LatexColumn:
    """Render numbers as two columns that touch, so that the values line up whatever details follow them."""
    numbers = [cell if isinstance(cell, FormattedNumber) else FormattedNumber(str(cell)) for cell in cells]
    max_decimals = max(_count_decimals(number.value) for number in numbers)
    rendered = []
    for number in numbers:
        value = _escape_number(number.value)
        decimals = _count_decimals(number.value)
        if 0 < decimals < max_decimals:  # Invisible zeros bring the decimal points into line.
            value += rf"\phantom{{{'0' * (max_decimals - decimals)}}}"
        details = f"~{_escape_number(number.details)}" if number.details else ""
        rendered.append(f"{value} & {details}")
    return _LatexColumn("r@{}l", rf"\multicolumn{{2}}{{c}}{{{escape_latex(heading)}}}", rendered)


def _count_decimals(value: str) -> int:
    """Return the number of digits after the decimal point. It is 0 for anything else, such as `1.5e-07`."""
    _, _, decimals = value.partition(".")
    return len(decimals) if decimals.isdigit() else 0


def _escape_number(text: str) -> str:
    return escape_latex(text.replace("-", "\N{MINUS SIGN}"))
