"""Writes CSV files for spreadsheet programs, which run some text as a formula and lock the files that they open."""

import os
from pathlib import Path
from typing import Any

from hpca_mode.support import console
from hpca_mode.support.files import write_atomically

#: A spreadsheet program evaluates a cell that starts with one of these.
_FORMULA_PREFIXES = "=", "+", "-", "@", "\t", "\r"


def escape_formula(value: Any) -> Any:
    """Put an apostrophe before text that would be evaluated. Any other value is returned unchanged."""
    if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return value


def write_csv(path: Path, content: str | bytes) -> None:
    """Write a table that can be made again. If a spreadsheet has it open, which on Windows locks it, only warn."""
    try:
        write_atomically(path, content)
    except PermissionError:
        if not (path.exists() and os.access(path.parent, os.W_OK)):
            raise
        console.note(f"warning: {path} is not updated, as another program has it open; close it, and run this again")
