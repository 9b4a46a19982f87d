"""Finding the columns of a table that hold the splits and the labels. `cells` is the table, with every cell as text."""

import re
from pathlib import Path

import pandas as pd

from hpca_mode.data.groups import ID_SUFFIX_PATTERN, SUBJECT_PATTERN
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import MANIFEST_HINT
from hpca_mode.data.readers.split_names import ROLE_CHOICES, guess_role, match_role
from hpca_mode.data.text import format_list
from hpca_mode.errors import HpcaError, describe_unknown_name

#: A regular expression for the usual names of a label column, in lower case.
LABEL_COLUMN_PATTERN = r"(class|label|category|target|y)s?([ _]?(name|id))?"
_SPLIT_COLUMN_PATTERN = "split|partition|set|subset|usage|data ?set"
_X_COORDINATE_PATTERN = r"(.*[ _.]|c)?x([ _\d].*)?"
_TRUE_CELLS = ("1", "1.0", "True", "true", "TRUE")
_BOOLEAN_CELLS = (*_TRUE_CELLS, "0", "0.0", "False", "false", "FALSE")


def pop_split_column(cells: pd.DataFrame, options: LoadOptions, location: Path) -> pd.Series:
    """Remove the column that holds the splits, and return each row's role. Without such a column, all are empty.

    Raises:
        HpcaError: If the column has a value that names no split.
    """
    for name in list(cells):
        if name in (options.label_column, options.group_column):
            continue
        values = set(cells[name].unique()) - {""}

        # A boolean column, such as `is_valid`.
        true_role = guess_role(name) if re.match("is[ _A-Z]", name) else None
        if true_role and values and values.issubset(_BOOLEAN_CELLS):
            false_role = "test" if true_role == "train" else "train"
            return cells.pop(name).isin(_TRUE_CELLS).map({True: true_role, False: false_role})

        has_split_name = re.fullmatch(_SPLIT_COLUMN_PATTERN, name.lower())
        has_split_values = len(values) > 1 and all(map(match_role, values))
        if not has_split_name and not has_split_values:
            continue
        user_roles = dict(options.splits)
        roles = {value: user_roles.get(value) or guess_role(value) for value in sorted(values)}
        if not any(roles.values()) and name.lower() not in ("split", "partition"):
            continue  # A column such as `dataset` may only say where each image came from.
        for value, role in roles.items():
            if not role:
                unknown_values = format_list(other for other in roles if not roles[other])
                raise HpcaError(
                    f"{location}: {value!r} is not the name of a split. Say what each of {unknown_values} in the "
                    f"column {name} is for, as in --split {value}=ROLE, {ROLE_CHOICES}"
                )
        return cells.pop(name).map(roles | {"": ""})
    return pd.Series("", cells.index)


def find_named_label_columns(cells: pd.DataFrame, options: LoadOptions) -> list[str]:
    """Return the column that `--label-column` names or, without that flag, those with names such as `label`."""
    if options.label_column:
        return [name for name in cells if name == options.label_column]
    names = [name for name in cells if re.fullmatch(LABEL_COLUMN_PATTERN, name.lower())]
    if any(re.fullmatch(_X_COORDINATE_PATTERN, name.lower()) for name in cells):
        return [name for name in names if name.lower() != "y"]  # Beside an `x`, `y` is a coordinate.
    return names


def list_possible_label_columns(cells: pd.DataFrame, options: LoadOptions) -> list[str]:
    """Return the columns that could hold the labels. Those that identify subjects do only if there is no other."""
    free_columns = [name for name in cells if name != options.group_column]
    return [name for name in free_columns if not _is_subject_id(name)] or free_columns


def is_boolean(cells: pd.DataFrame) -> bool:
    """Return whether every cell is true or false, as those of a one-hot encoding are."""
    return bool(cells.isin(_BOOLEAN_CELLS).all(axis=None))


def choose_label_columns(cells: pd.DataFrame, options: LoadOptions, location: Path) -> list[str]:
    """Return the one column that holds the labels, or the columns of a one-hot encoding.

    Raises:
        HpcaError: If no column or several could hold the labels, or a row has several classes.
    """
    if options.label_column not in (None, *cells):
        raise HpcaError(f"{location}: {describe_unknown_name('--label-column', options.label_column, cells)}")
    named_columns = find_named_label_columns(cells, options)
    candidates = named_columns or list_possible_label_columns(cells, options)
    if not candidates:
        raise HpcaError(f"{location}: the table has no column of labels; {MANIFEST_HINT}")
    if len(candidates) == 1:
        return candidates

    if named_columns or not is_boolean(cells[candidates]):
        examples = (f"{name} has {cells[name].iloc[0][:30]!r}" for name in candidates)
        raise HpcaError(
            f"{location}: the label column could be any one of {format_list(candidates, limit=20)}; name it with "
            f"--label-column ({format_list(examples, limit=20)})"
        )
    num_multi_label = (cells[candidates].isin(_TRUE_CELLS).sum(axis=1) > 1).sum()
    if num_multi_label:
        raise HpcaError(
            f"{location}: {num_multi_label:,} rows have several of the classes {format_list(candidates)}, but an "
            "image can have only one; give a table with one label per image"
        )
    return candidates


def extract_labels(label_cells: pd.DataFrame) -> pd.Series:
    """Return each row's label, given the columns that hold the labels: none, one, or a one-hot encoding."""
    if label_cells.shape[1] == 0:
        return pd.Series("", label_cells.index)
    if label_cells.shape[1] == 1:
        return label_cells.iloc[:, 0]
    # Roboflow's exports have a column `Unlabeled` for the images without a class.
    is_set = label_cells.drop(columns="Unlabeled", errors="ignore").isin(_TRUE_CELLS)
    return is_set.idxmax(axis=1).where(is_set.any(axis=1), "")


def _is_subject_id(name: str) -> bool:
    return bool(re.fullmatch(SUBJECT_PATTERN + ID_SUFFIX_PATTERN, name.lower()))
