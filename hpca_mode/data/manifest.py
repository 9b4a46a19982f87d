"""The manifest: a row for each image, with its label, split and group. Every source is first read into one."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from hpca_mode.data.load_options import LoadOptions
from hpca_mode.errors import HpcaError, unknown
from hpca_mode.support.files import write_atomically

COLUMNS = "image", "label", "split", "group"
WAY_IN = "`hpca data SOURCE --manifest FILE.csv` writes a table of the images, which you can edit and give to --data"
#: Starts the name of any further column of `Manifest.rows`.
OTHER = "other:"
SUBJECT = (
    "(patient|subject|participant|person|individual|donor|animal|mouse|lesion|case|study|slide|specimen|video|writer"
    "|user|group)s?"
)
ID = r"[ _.-]?(u?id|no|nr|num|number|code)s?"
_FEWEST_SUBJECTS = 5
#: Text that a spreadsheet would run as a formula, or turn into a number or a date. It is written after an apostrophe.
_UNSAFE = re.compile(
    r"[=+@'\s-].*|(?!(0|[1-9]\d{0,10})$)[\d.($#].*|true|false"
    r"|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\w*[ -]?\d+",
    re.IGNORECASE | re.DOTALL,
)


def as_text(name: str) -> str:
    """macOS and Linux spell an accent with different code points, and an old archive's names may not be UTF-8."""
    return unicodedata.normalize("NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace"))


def as_cells(values: Iterable[object]) -> list[str]:
    """As text. pandas writes whole numbers as `3.0` once their column has a gap."""
    plain = lru_cache(4096)(lambda text: as_text(re.sub(r"^(-?\d+)\.0+$", r"\1", text)))
    return ["" if value is None else plain(str(value)) for value in values]


def some(names: Iterable[str], most: int = 6) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def missing_values(cells: Iterable[str]) -> set[str]:
    """Those that pandas takes for a missing value, such as `NA` and `#N/A`."""
    distinct = pd.Series(list(set(cells)), dtype=object)
    return set(distinct[pd.read_csv(io.StringIO(distinct.to_csv()), dtype=str).iloc[:, 1].isna()])


def is_id(column: str) -> bool:
    return bool(re.fullmatch(rf"{SUBJECT}{ID}|(.*[ _.-])?u?id", re.sub("(?<=[a-z])I[dD]$", "_id", column).lower()))


def one_to_one(first: pd.Series, second: pd.Series) -> bool:
    return first.nunique() == second.nunique() == len(set(zip(first, second, strict=True)))


@dataclass
class Manifest:
    root: Path
    #: Paths from the root: image files, Parquet files, or arrays such as `a.npz/x_train`.
    files: list[str]
    #: `file` is a place in `files`, and `row` a place in that file, or −1 for an image file. `label`, `split`, `group`
    #: and the further columns are text, and are empty where nothing is known.
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: The order of the classes, where it is not the alphabet's.
    classes: tuple[str, ...] = ()
    #: Labels that are classes even if they look like a missing value, as a folder called `NA` is.
    certain: set[str] = field(default_factory=set)
    #: The column that the source itself declares to hold the groups.
    group_column: str | None = None
    #: Place in `files` → its images, where they are arrays.
    arrays: dict[int, np.ndarray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)

    def names(self, rows: pd.DataFrame) -> Iterable[str]:
        for file, row in zip(rows.file, rows.row, strict=True):
            yield self.files[file] if row < 0 else f"{self.files[file]}[{row}]"

    def leave_out(self, which: pd.Series, why: str, remedy: str = "") -> None:
        if names := list(self.names(self.rows[which])):
            self.left_out |= dict.fromkeys(names, why)
            self.notes.append(f"{len(names):,} images, such as {names[0]}, are left out: {why}{remedy}")
            self.rows = self.rows[~which]

    def write(self, path: Path) -> None:
        """As CSV, with paths from its own folder. The byte-order mark tells a spreadsheet that it is UTF-8."""
        start, missing = os.path.relpath(self.root, path.parent.resolve()), missing_values(self.rows.label) - {""}
        images = (os.path.normpath(os.path.join(start, name)).replace(os.sep, "/") for name in self.names(self.rows))  # noqa: PTH118
        guard = cache(lambda text: f"'{text}" if _UNSAFE.fullmatch(text) or text in missing else text)
        columns = {
            "image": (f"./{image}" if image[0] in "=+-@' \t\r" else image for image in images),
            "label": map(guard, self.rows.label),
            "split": self.rows.split.mask((self.rows.split == "train") & (self.rows.label == ""), "unlabelled"),
            "group": map(guard, self.rows.group),
        }
        if list(self.classes) != sorted(self.classes):
            columns["class_number"] = map({name: n for n, name in enumerate(self.classes)}.get, self.rows.label)
        text = io.StringIO()
        csv.writer(text).writerows(chain([columns], zip(*columns.values(), strict=True)))
        write_atomically(path, text.getvalue().encode("utf-8-sig", "surrogateescape"))

    def settle(self, reading: LoadOptions) -> None:
        """From what the source says to the rows that are read, whose split is train, validation or test."""
        self.rows = rows = self.rows[self.rows.split != "skip"].fillna("").reset_index(drop=True)
        rows["label"] = rows.label.mask(rows.split == "unlabelled", "")
        if reading.labels != "as-written":
            self._drop_missing_labels()
            self._join_spellings(reading.labels == "merged")
        rows["split"] = rows.split.replace({"": "train", "unlabelled": "train"})
        for role in ("test", "validation"):
            here, blank = self.rows.split == role, self.rows.label == ""
            why = f"the {role} split has no labels" if blank[here].all() else f"a {role} image has no label"
            self.leave_out(here & blank, why)
        self._choose_groups(reading.group_column or self.group_column)

    def _drop_missing_labels(self) -> None:
        labels = set(self.rows.label.unique())
        missing = missing_values(labels) - self.certain
        # −1 is a class where it is one of two, or is not the only negative number.
        if len(labels - missing) > 2 and not any(re.fullmatch(r"-\d+", label) for label in labels - {"-1"}):
            missing |= labels & {"-1"} - self.certain
        unlabelled = self.rows.label.isin(missing) & self.rows.split.isin(("", "train"))
        self.rows["label"] = self.rows.label.mask(self.rows.label.isin(missing), "")
        if unlabelled.any():
            self.notes.append(f"{unlabelled.sum():,} training images have no label, and serve the Hebbian stage only")
        if spelled := sorted(missing - {""}):
            self.notes.append(f"a label of {some(spelled)} means none; --labels as-written makes it a class")

    def _join_spellings(self, merge: bool) -> None:
        """Labels that differ only in their spaces are one class. Case and the order of words may mean more."""
        alike: dict[str, dict[str, str]] = {}
        for label in sorted(self.rows.label.unique()):
            plain = key = " ".join(re.sub("[\u200b\ufeff\xad]", "", label).split())
            if re.search(r"[^\W\d_]{2}", plain):  # The case of a single letter is what tells it from another.
                key = " ".join(sorted(re.split(r"[\s_,;|]+|\b-\b", unicodedata.normalize("NFKC", plain).casefold())))
            alike.setdefault(key, {})[label] = plain
        names: dict[str, str] = {}
        for spellings in (spellings for spellings in alike.values() if len(spellings) > 1):
            first, *others = sorted(set(spellings.values()))
            if others and not merge:
                raise HpcaError(
                    f"{self.root}: the labels {first!r} and {others[0]!r} may be one class or two; "
                    "say which with --labels merged or --labels as-written"
                )
            names |= dict.fromkeys(spellings, first)
            self.notes.append(f"the labels {some(map(repr, spellings))} are one class")
        self.rows["label"] = self.rows.label.replace(names)
        self.classes = tuple(dict.fromkeys(names.get(name, name) for name in self.classes))

    def _choose_groups(self, chosen: str | None) -> None:
        """Every further column either becomes the groups, or says the same as the labels, or is named."""
        rows = self.rows
        columns = {name.removeprefix(OTHER): rows.pop(name) for name in list(rows) if name.startswith(OTHER)}
        if chosen not in (None, "none", *columns):
            raise HpcaError(f"{self.root}: {unknown('--group-column', chosen, [*columns, 'none'])}")
        chosen = chosen or self._subjects_column(columns)
        groups = columns.pop(chosen, pd.Series("", rows.index))
        rows["group"] = groups = groups.mask(groups.isin(missing_values(groups)), "")
        if count := groups[groups != ""].nunique():
            self.notes.append(
                f"{chosen} puts the images in {count:,} groups, which no held-out split parts; "
                "--group-column names another column, or `none`"
            )
        if shared := len(set(groups[rows.split == "test"]) & set(groups[rows.split == "train"]) - {""}):
            self.notes.append(f"your training and test splits share {shared:,} groups, so the scores may be too high")
        unused = [
            f"{name} (such as {cells.max()[:30]!r})"
            for name, cells in columns.items()
            if cells.nunique() > 1
            and (re.match(f"folder|{SUBJECT}", name.lower()) or not one_to_one(cells, rows.label))
        ]
        if unused:
            self.notes.append(f"not used: {some(unused, 20)}; --label-column or --group-column takes any of them")

    def _subjects_column(self, columns: dict[str, pd.Series]) -> str:
        """The coarsest column that is plainly a subject's id. Any other id that repeats is asked about."""
        plain, doubtful = {}, []
        for name, cells in columns.items():
            by_name = re.fullmatch(rf"{SUBJECT}({ID}|[ _]?name)?", name.lower())
            by_values = all(re.fullmatch(rf"({SUBJECT}[ _-]?\d+)?", cell.lower()) for cell in cells.unique())
            if not (by_name or by_values or is_id(name)):
                continue
            known = ~cells.isin(missing_values(cells)) & (self.rows.label != "")
            count, follows_label = cells[known].nunique(), cells[known].groupby(self.rows.label).nunique().max() == 1
            if count in (0, 1, known.sum()) or follows_label:
                continue
            if (by_name or by_values) and count >= _FEWEST_SUBJECTS:
                plain[name] = count + (~known).sum()
            else:
                doubtful.append(name)
        if doubtful and not plain and (self.rows.split == "train").all():
            raise HpcaError(
                f"{self.root}: images share values of {doubtful[0]}. To keep those on one side of the held-out split, "
                f"give --group-column {doubtful[0]}; to split image by image, give --group-column none"
            )
        return min(plain, key=plain.__getitem__, default="none")


class NoLabels(HpcaError):
    """Images in a layout that is not known. `draft` lists them, for the user to fill in."""

    def __init__(self, message: str, draft: Manifest) -> None:
        super().__init__(message)
        self.draft = draft
