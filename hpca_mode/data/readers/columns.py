"""Which columns of a table hold the splits and the labels. Its cells are text."""

import re

import pandas as pd

from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import ID, SUBJECT, WAY_IN, some
from hpca_mode.data.readers.split_names import exact_role, role_in
from hpca_mode.errors import HpcaError, unknown

LABELS = r"(class|label|category|target|y)s?([ _]?(name|id))?"
_YES, _NO = ("1", "True", "true", "TRUE"), ("0", "False", "false", "FALSE")


def take_splits(cells: pd.DataFrame, reading: LoadOptions, where: object) -> pd.Series:
    """Each row's role, or none. The column is taken out of `cells`."""
    for name in cells.columns.difference([reading.label_column, reading.group_column], sort=False):
        words = set(cells[name].unique()) - {""}
        if re.match("is[ _A-Z]", name) and (role := role_in(name)) and words and words <= {*_YES, *_NO}:
            return cells.pop(name).isin(_YES).map({True: role, False: "test" if role == "train" else "train"})
        named = re.fullmatch("split|partition|set|subset|usage|data ?set", name.lower())
        if not (named or (len(words) > 1 and all(map(exact_role, words)))):
            continue
        roles = {word: dict(reading.splits).get(word) or role_in(word) for word in sorted(words)}
        if not any(roles.values()) and name.lower() not in ("split", "partition"):  # A `dataset` may be an origin.
            continue
        if strays := [word for word, role in roles.items() if not role]:
            raise HpcaError(f"{where}: {strays[0]!r} names no split; give it a role with --split {strays[0]}=test")
        return cells.pop(name).map(roles | {"": ""})
    return pd.Series("", cells.index)


def named_labels(cells: pd.DataFrame, reading: LoadOptions) -> list[str]:
    """The columns whose names say that they hold labels. Beside an `x`, `y` is a coordinate."""
    if reading.label_column:
        return [name for name in cells if name == reading.label_column]
    coordinate = "y" if any(re.fullmatch(r"(.*[ _.]|c)?x([ _\d].*)?", name.lower()) for name in cells) else None
    return [name for name in cells if re.fullmatch(LABELS, name.lower()) and name.lower() != coordinate]


def label_columns(cells: pd.DataFrame, reading: LoadOptions, where: object) -> list[str]:
    """The one column that can hold the labels, or a one-hot column for each class."""
    if reading.label_column not in (None, *cells):
        raise HpcaError(f"{where}: {unknown('--label-column', reading.label_column, cells)}")
    named, free = named_labels(cells, reading), [name for name in cells if name != reading.group_column]
    found = named or [name for name in free if not re.fullmatch(SUBJECT + ID, name.lower())] or free
    if len(found) > 1 and not named and cells[found].isin(_YES + _NO).all(axis=None):
        if several := (cells[found].isin(_YES).sum(axis=1) > 1).sum():
            raise HpcaError(
                f"{where}: {several:,} rows have several of the classes {some(found)}, and an image can have only one; "
                "give a table with one label for each image"
            )
    elif len(found) != 1:
        examples = some((f"{name} has {cells[name].iloc[0][:30]!r}" for name in found), 20)
        choices = f"one of {some(found, 20)}; name it with --label-column ({examples})" if found else f"none; {WAY_IN}"
        raise HpcaError(f"{where}: the labels' column may be {choices}")
    return found


def labels_in(cells: pd.DataFrame) -> pd.Series:
    """Of the columns that `label_columns` chose. Roboflow has a one-hot column for the images without a class."""
    if cells.shape[1] < 2:
        return cells.iloc[:, 0] if cells.shape[1] else pd.Series("", cells.index)
    hot = cells.drop(columns="Unlabeled", errors="ignore").isin(_YES)
    return hot.idxmax(axis=1).where(hot.any(axis=1), "")
