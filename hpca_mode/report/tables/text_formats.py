"""Render tables as CSV and as Markdown. Text from users is escaped, so that it is never read as a formula or markup."""

import re

import pandas as pd

from hpca_mode.report.tables.table import TextRows
from hpca_mode.support.spreadsheets import escape_formula

#: A character with a meaning in Markdown. A closing bracket has one only in a link, before a parenthesis.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_|<>&]|\](?=\()")


def render_csv(frame: pd.DataFrame) -> str:
    """Return the DataFrame as CSV, or an empty string if it has no rows."""
    if frame.empty:
        return ""
    return str(frame.map(escape_formula).to_csv(index=False, lineterminator="\n"))


def escape_markdown(text: str) -> str:
    """Return the text on one line, with a backslash before each character that Markdown would interpret."""
    single_line = " ".join(text.split())
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", single_line)


def render_markdown(rows: TextRows) -> str:
    """Return a Markdown table of one or more rows."""
    headings = list(rows[0])
    lines = [headings, ["---"] * len(headings)]
    for row in rows:
        lines.append([escape_markdown(cell) for cell in row.values()])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
