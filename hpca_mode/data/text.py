"""Helpers for the text in file names, table cells and messages."""

import io
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import pandas as pd


def normalize_unicode(name: str) -> str:
    """Return a name in a form that is the same on every system, and can be printed.

    macOS and Linux write an accented letter with different code points, and the names in an old archive may not be
    UTF-8 at all.
    """
    printable = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", printable)


@lru_cache(maxsize=4096)
def _normalize_cell(text: str) -> str:
    # pandas writes the integer 3 as `3.0` if its column has a missing value.
    return normalize_unicode(re.sub(r"^(-?\d+)\.0+$", r"\1", text))


def to_text_cells(values: Iterable[object]) -> list[str]:
    """Convert a column's values to normalized text. None becomes an empty cell, and `3.0` becomes `3`."""
    return ["" if value is None else _normalize_cell(str(value)) for value in values]


def find_missing_markers(cells: Iterable[str]) -> set[str]:
    """Return the cells that pandas would read as a missing value, such as the empty one, `NA` and `#N/A`."""
    distinct = pd.Series(list(set(cells)), dtype=object)
    read_back = pd.read_csv(io.StringIO(distinct.to_csv()), dtype=str).iloc[:, 1]
    return set(distinct[read_back.isna()])


def says_unlabelled(name: str) -> bool:
    """Return whether a name is a usual word for images without a class, such as `unlabelled` or CVAT's `no_label`."""
    return bool(re.fullmatch(r"(un|not[ _-]?)labell?ed|no[ _-]?labels?", name, re.IGNORECASE))


def find_missing_labels(labels: Iterable[str]) -> set[str]:
    """Return the labels that mean that an image has none: the missing values, and words such as `unlabelled`."""
    distinct = set(labels)
    return find_missing_markers(distinct) | set(filter(says_unlabelled, distinct))


def format_list(names: Iterable[str], limit: int = 6) -> str:
    """Join the distinct names for a message, as in "a, b, c and 7 more"."""
    distinct = list(dict.fromkeys(names))
    text = ", ".join(distinct[:limit])
    if len(distinct) > limit:
        text += f" and {len(distinct) - limit:,} more"
    return text
