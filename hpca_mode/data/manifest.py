"""`Manifest`: a table with a row for each image, which gives its label, split and group.

Every path that the user gives is first read into a manifest, whatever its format.
"""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from hpca_mode.data.text import find_missing_labels
from hpca_mode.errors import HpcaError
from hpca_mode.support.files import write_atomically

#: The columns of a manifest that is saved as CSV.
CSV_COLUMNS = ("image", "label", "split", "group")
#: The prefix that marks an extra column in `Manifest.rows`: one that came with the source, and may hold the groups.
EXTRA_PREFIX = "other:"
#: The value in the column `row` for an image that is a file of its own.
NO_ROW = -1
#: The remedy that messages offer for a layout that cannot be read.
MANIFEST_HINT = (
    "`hpca data SOURCE --manifest FILE.csv` writes a table of the images, which you can edit and pass to --data"
)

#: Text that a spreadsheet would run as a formula, or would turn into a number, a boolean or a date.
_ALTERED_BY_SPREADSHEETS = re.compile(
    r"[=+@'\s-].*"  # A formula, or text with a leading apostrophe or space.
    r"|(?!(0|[1-9]\d{0,10})$)[\d.($#].*"  # Text that starts like a number, unless it is a short, plain integer.
    r"|true|false"
    r"|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\w*[ -]?\d+",
    re.IGNORECASE | re.DOTALL,
)


@dataclass
class Manifest:
    """The images of a data source, before their pixels are decoded.

    `rows` has one row for each image, and these columns:

    - `file`: an index into `files`.
    - `row`: the image's row in that file if it is an array or a Parquet file, and otherwise NO_ROW.
    - `label`, `split`, `group` and any extra columns: text, which is empty where the source says nothing.
    """

    #: The folder or archive that the paths are relative to.
    root: Path
    #: The paths of image files, of Parquet files, or of arrays such as `a.npz/x_train`.
    files: list[str]
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: The order of the classes, if the source gives one. Otherwise it is alphabetical.
    classes: tuple[str, ...] = ()
    #: Labels that are classes even if they look like a missing value, such as the name of a folder called `NA`.
    literal_labels: set[str] = field(default_factory=set)
    #: The extra column that the source itself declares to hold the groups.
    group_column: str | None = None
    #: The arrays that are already open, by their index in `files`.
    arrays: dict[int, np.ndarray] = field(default_factory=dict)
    #: What the user should know about how the source was read.
    notes: list[str] = field(default_factory=list)
    #: The reason for each file or image that is not used, by its name.
    left_out: dict[str, str] = field(default_factory=dict)

    def iter_image_names(self, rows: pd.DataFrame) -> Iterator[str]:
        """Yield the name of the image in each of these rows, such as `cat/1.png` or `a.npz/x_train[7]`."""
        for file, row in zip(rows.file, rows.row, strict=True):
            yield self.files[file] if row == NO_ROW else f"{self.files[file]}[{row}]"

    def leave_out(self, mask: pd.Series, reason: str, remedy: str = "") -> None:
        """Remove the rows for which `mask` is true, and tell the user why in `left_out` and in a note."""
        names = list(self.iter_image_names(self.rows[mask]))
        if not names:
            return
        self.left_out |= dict.fromkeys(names, reason)
        note = f"{len(names):,} images, such as {names[0]}, are left out: {reason}"
        self.notes.append(f"{note}; {remedy}" if remedy else note)
        self.rows = self.rows[~mask]

    def write_csv(self, path: Path) -> None:
        """Save the manifest in a form that survives editing in a spreadsheet, with paths relative to its folder."""
        rows = self.rows
        missing_markers = find_missing_labels(rows.label) - {""}
        columns = {
            "image": self._iter_relative_paths(path.parent.resolve()),
            "label": _escape_for_spreadsheets(rows.label, missing_markers),
            "split": rows.split.mask((rows.split == "train") & (rows.label == ""), "unlabelled"),
            "group": _escape_for_spreadsheets(rows.group, set()),
        }
        if list(self.classes) != sorted(self.classes):
            class_numbers = {name: number for number, name in enumerate(self.classes)}
            columns["class_number"] = map(class_numbers.get, rows.label)
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
        # The byte-order mark tells a spreadsheet that the file is UTF-8.
        write_atomically(path, text.getvalue().encode("utf-8-sig", "surrogateescape"))

    def _iter_relative_paths(self, folder: Path) -> Iterator[str]:
        root = os.path.relpath(self.root, folder)
        for name in self.iter_image_names(self.rows):
            path = os.path.normpath(os.path.join(root, name)).replace(os.sep, "/")  # noqa: PTH118
            looks_like_formula = path[0] in "=+-@' \t\r"
            yield f"./{path}" if looks_like_formula else path


class NeedsManifestError(HpcaError):
    """An error for a source that cannot be read as it is. `draft` lists its images, for the user to complete."""

    def __init__(self, message: str, draft: Manifest) -> None:
        super().__init__(message)
        self.draft = draft


def is_one_to_one(first: pd.Series, second: pd.Series) -> bool:
    """Return whether two columns divide the rows in the same way, so that each value determines the other."""
    num_pairs = len(set(zip(first, second, strict=True)))
    return first.nunique() == second.nunique() == num_pairs


def _escape_for_spreadsheets(cells: pd.Series, missing_markers: set[str]) -> Iterable[str]:
    """Put an apostrophe before each cell that a spreadsheet would alter, or that would be read back as missing."""
    unsafe = missing_markers | set(filter(_ALTERED_BY_SPREADSHEETS.fullmatch, set(cells)))
    return (f"'{cell}" if cell in unsafe else cell for cell in cells)
