"""Keeps a user's text from being read as a formula when a CSV file is opened in a spreadsheet program."""

from typing import Any

#: A spreadsheet program evaluates a cell that starts with one of these.
_FORMULA_PREFIXES = "=", "+", "-", "@", "\t", "\r"


def escape_formula(value: Any) -> Any:
    """Put an apostrophe before text that would be evaluated. Any other value is returned unchanged."""
    if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return value
