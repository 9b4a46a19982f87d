"""Choosing which of a manifest's extra columns holds the groups.

A group is the images of one subject, such as a patient. They are not independent, so no held-out split divides them.
"""

import re

import pandas as pd

from hpca_mode.data.manifest import EXTRA_PREFIX, Manifest, is_one_to_one
from hpca_mode.data.text import find_missing_markers, format_list
from hpca_mode.errors import HpcaError, describe_unknown_name

#: A regular expression for the words that name a subject.
SUBJECT_PATTERN = (
    "(patient|subject|participant|person|individual|donor|animal|mouse|lesion|case|study|slide|specimen|video|writer"
    "|user|group)s?"
)
#: A regular expression for an ending that makes such a word an identifier, as in `patient_id`.
ID_SUFFIX_PATTERN = r"[ _.-]?(u?id|no|nr|num|number|code)s?"
#: A regular expression for the name of one subject, such as `patient07`.
NUMBERED_SUBJECT_PATTERN = rf"{SUBJECT_PATTERN}[ _-]?\d+"
#: A column with fewer distinct values is not taken for the groups unless the user says so.
_MIN_SUBJECTS = 5


def is_id_column(name: str) -> bool:
    """Return whether a column's name says that it holds identifiers, as `id`, `treeId` and `patient_no` do."""
    snake_case = re.sub("(?<=[a-z])I[dD]$", "_id", name).lower()
    return bool(re.fullmatch(rf"{SUBJECT_PATTERN}{ID_SUFFIX_PATTERN}|(.*[ _.-])?u?id", snake_case))


def is_subject_column(name: str, cells: pd.Series) -> bool:
    """Return whether a column's name or its values suggest that it holds groups."""
    return is_id_column(name) or _names_subjects(name, cells)


def assign_groups(manifest: Manifest, group_column: str | None) -> None:
    """Fill in the manifest's `group` column, and remove its extra columns.

    `group_column` names an extra column, or is "none". If it is None, a column of subjects is looked for. Any other
    extra column that says more than the labels do is named in a note.

    Raises:
        HpcaError: If there is no such column, or if the user must say whether a column holds the groups.
    """
    rows = manifest.rows
    extra_names = [name for name in rows if name.startswith(EXTRA_PREFIX)]
    columns = {name.removeprefix(EXTRA_PREFIX): rows.pop(name) for name in extra_names}
    if group_column not in (None, "none", *columns):
        raise HpcaError(f"{manifest.root}: {describe_unknown_name('--group-column', group_column, [*columns, 'none'])}")
    group_column = group_column or _find_subject_column(manifest, columns)
    groups = columns.pop(group_column, pd.Series("", rows.index))
    groups = groups.mask(groups.isin(find_missing_markers(groups)), "")
    rows["group"] = groups

    num_groups = groups[groups != ""].nunique()
    if num_groups:
        manifest.notes.append(
            f"{group_column} puts the images in {num_groups:,} groups, which are kept whole in any held-out split; "
            "use --group-column to choose another column, or `none`"
        )
    train_groups = set(groups[rows.split == "train"]) - {""}
    num_shared = len(train_groups & set(groups[rows.split == "test"]))
    if num_shared:
        manifest.notes.append(
            f"your training and test splits share {num_shared:,} groups, so the scores may be too high"
        )
    _note_unused_columns(manifest, columns)


def _note_unused_columns(manifest: Manifest, columns: dict[str, pd.Series]) -> None:
    unused = []
    for name, cells in columns.items():
        if cells.nunique() <= 1:
            continue
        is_folder_or_subject = re.match(f"folder|{SUBJECT_PATTERN}", name.lower())
        if is_folder_or_subject or not is_one_to_one(cells, manifest.rows.label):
            unused.append(f"{name} (such as {cells.max()[:30]!r})")
    if unused:
        manifest.notes.append(
            f"not used: {format_list(unused, limit=20)}; to use one of these, pass it to --label-column or "
            "--group-column"
        )


def _find_subject_column(manifest: Manifest, columns: dict[str, pd.Series]) -> str:
    """Return the column that clearly identifies subjects and makes the fewest groups, or "none" if there is none."""
    labels = manifest.rows.label
    group_counts = {}
    doubtful_columns = []
    for name, cells in columns.items():
        names_subjects = _names_subjects(name, cells)
        if not names_subjects and not is_id_column(name):
            continue
        is_known = ~cells.isin(find_missing_markers(cells)) & (labels != "")
        num_values = cells[is_known].nunique()
        is_unique_or_constant = num_values in (0, 1, is_known.sum())
        is_determined_by_label = cells[is_known].groupby(labels).nunique().max() == 1
        if is_unique_or_constant or is_determined_by_label:
            continue
        if names_subjects and num_values >= _MIN_SUBJECTS:
            group_counts[name] = num_values + (~is_known).sum()  # An image without a value is a group of its own.
        else:
            doubtful_columns.append(name)

    if group_counts:
        return min(group_counts, key=lambda name: group_counts[name])
    needs_held_out_split = (manifest.rows.split == "train").all()
    if doubtful_columns and needs_held_out_split:
        name = doubtful_columns[0]
        raise HpcaError(
            f"{manifest.root}: several images have the same value of {name}. To keep such images on one side of the "
            f"held-out split, use --group-column {name}; to split image by image, use --group-column none"
        )
    return "none"


def _names_subjects(name: str, cells: pd.Series) -> bool:
    """Return whether a column has a name such as `patient_id`, or only values such as `patient07`."""
    if re.fullmatch(rf"{SUBJECT_PATTERN}({ID_SUFFIX_PATTERN}|[ _]?name)?", name.lower()):
        return True
    return all(re.fullmatch(NUMBERED_SUBJECT_PATTERN, cell.lower()) for cell in cells.unique() if cell)
