"""Merging what one or more tables say about the same images into one row per image.

The merged rows are indexed by the images' positions in the lookup's `images`. They have these columns:

- `label`: the label that a table gives.
- `guess`: beside class folders, a possible label from a column whose name does not say that it holds labels.
- `split`: the role that a table gives.
- `table` and `column`: where the label came from, for messages.
- The tables' other columns, with EXTRA_PREFIX before their names.
"""

import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from hpca_mode.data.groups import is_id_column
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import EXTRA_PREFIX, NO_ROW, Manifest
from hpca_mode.data.readers.columns import (
    choose_label_columns,
    extract_labels,
    find_named_label_columns,
    is_boolean,
    list_possible_label_columns,
    pop_split_column,
)
from hpca_mode.data.readers.layout import factorize_folders
from hpca_mode.data.readers.lookup import ROW_REFERENCE, FullPathLookup, ImageLookup
from hpca_mode.data.readers.split_names import guess_role
from hpca_mode.data.readers.tables import ImageTable
from hpca_mode.data.text import format_list, normalize_unicode
from hpca_mode.errors import HpcaError

#: The value in the column `file` for a row whose image does not exist.
_NOT_FOUND = -1


def read_table_of_paths(table: ImageTable, lookup: FullPathLookup, options: LoadOptions) -> Manifest:
    """Read a table whose cells are complete paths, such as a saved manifest."""
    has_manifest_columns = {"split", "group"}.issubset(table.cells)
    # The manifest shares the lookup's list, which grows as the table's images are found.
    manifest = Manifest(lookup.root, files=lookup.images, group_column="group" if has_manifest_columns else None)
    prepare_table(table, manifest, options)
    table_rows = merge_tables(manifest, [table], lookup, options, folder_classes=set())
    common_folder_length = posixpath.commonprefix(lookup.images).rfind("/") + 1
    set_rows_from_tables(manifest, table_rows, options, ignored_prefix_length=common_folder_length)
    _restore_source_order(manifest)
    return manifest


def _restore_source_order(manifest: Manifest) -> None:
    """Split names such as `a.npz/x_train[7]` into a file and a row, and sort the images as their source has them.

    Image files are sorted by path. Arrays and Parquet files keep the order in which they first appear.
    """
    files = [manifest.files[file] for file in manifest.rows.file]
    rows = np.full(len(files), NO_ROW)
    for index, name in enumerate(files):
        reference = ROW_REFERENCE.fullmatch(name)
        if reference:
            files[index] = reference["file"]
            rows[index] = int(reference["row"])
    if rows.max() == NO_ROW:
        manifest.files = sorted(files, key=lambda name: name.split("/"))
    else:
        manifest.files = list(dict.fromkeys(files))
    file_numbers = pd.Index(manifest.files, dtype=object).get_indexer(pd.Index(files, dtype=object))
    manifest.rows = manifest.rows.assign(file=file_numbers, row=rows).sort_values(["file", "row"])


def prepare_table(table: ImageTable, manifest: Manifest, options: LoadOptions) -> None:
    """Move a table's column of splits to `table.splits`. If it is a saved manifest, undo what `write_csv` added."""
    cells = table.cells
    if table.title:
        manifest.notes.append(f"{table.name} has {table.title[:60]!r} above its header, which is ignored")
    if {"label", "split", "group"}.issubset(cells):
        manifest.literal_labels |= {label[1:] for label in cells.label.unique() if label.startswith("'")}
        cells["label"] = cells.label.str.removeprefix("'")
        cells["group"] = cells.group.str.removeprefix("'")
        if "class_number" in cells:
            numbers = pd.to_numeric(cells.pop("class_number"), errors="coerce")
            number_by_class = numbers.groupby(cells.label).min().drop("", errors="ignore")
            manifest.classes = tuple(number_by_class.sort_values(kind="stable").index)
    table.splits = pop_split_column(cells, options, manifest.root / table.name).replace("", table.role)


def merge_tables(
    manifest: Manifest, tables: list[ImageTable], lookup: ImageLookup, options: LoadOptions, folder_classes: set[str]
) -> pd.DataFrame:
    """Return a row for each image that a table names. Images that do not exist are noted in the manifest.

    `folder_classes` are the names of the class folders. If it is empty, the labels must come from the tables.

    Raises:
        HpcaError: If a cell could name several images, or an image is given two different labels or splits.
    """
    rows = pd.concat(_iter_table_rows(tables, lookup, options, folder_classes, manifest.root), ignore_index=True)
    repeated = rows[rows.file.duplicated(keep=False) & (rows.file != _NOT_FOUND)]
    has_repeats = len(repeated) > 0
    if has_repeats:
        rows.loc[_find_namesakes(repeated, lookup.images, options), "file"] = _NOT_FOUND
    _note_missing_files(manifest, rows)
    _check_for_conflicts(rows.loc[repeated.index], manifest.root)

    rows = rows[rows.file != _NOT_FOUND].drop(columns="cell").set_index("file").rename_axis(None)
    if has_repeats:
        return rows.where(rows != "").groupby(level=0).first().fillna("")  # Each column's first non-empty value.
    return rows.sort_index().fillna("")


def set_rows_from_tables(
    manifest: Manifest, table_rows: pd.DataFrame, options: LoadOptions, ignored_prefix_length: int = 0
) -> None:
    """Make the merged rows the manifest's rows.

    An image to which no table gives a split gets the one that a folder in its path is named after. The first
    `ignored_prefix_length` characters of each path are not searched for such a folder.
    """
    paths = (manifest.files[file][ignored_prefix_length:] for file in table_rows.index)
    splits = table_rows.split.mask(table_rows.split == "", _find_roles_by_folder(paths, options))
    rows = table_rows.drop(columns=["guess", "table", "column"])
    manifest.rows = rows.assign(file=table_rows.index, row=NO_ROW, split=splits)


def _find_roles_by_folder(paths: Iterable[str], options: LoadOptions) -> np.ndarray:
    """Return, for each path, the role of its outermost folder that has one, or ""."""
    user_roles = dict(options.splits)

    def find_role(folder: str) -> str:
        for name in folder.split("/"):
            role = user_roles.get(name) or guess_role(name)
            if role and role != "class":
                return role
        return ""

    folder_numbers, folders = factorize_folders(paths)
    return np.array([find_role(folder) for folder in folders], object)[folder_numbers]


def _iter_table_rows(
    tables: list[ImageTable], lookup: ImageLookup, options: LoadOptions, folder_classes: set[str], root: Path
) -> Iterator[pd.DataFrame]:
    """Yield each table's rows in the merged form, with two more columns: the image's `file`, and its `cell`."""
    named_columns = {table.name: find_named_label_columns(table.cells, options) for table in tables}
    known_labels = set(folder_classes)
    if not folder_classes:
        for table in tables:
            for column in named_columns[table.name]:
                known_labels.update(table.cells[column].unique())
    likeliest_tables = [] if known_labels else _find_likeliest_label_tables(tables, options, root)

    for table in tables:
        cells = table.cells
        named = named_columns[table.name]
        location = root / table.name
        if folder_classes:
            # A table with many columns, such as one of bounding boxes, has labels only where it names the classes.
            free_columns = list_possible_label_columns(cells, options)
            only_column = free_columns if len(free_columns) == 1 else []
            label_columns = (named or _find_columns_with_labels(cells, known_labels) or only_column)[:1]
        elif named or table.name in likeliest_tables:
            label_columns = choose_label_columns(cells, options, location)
        else:
            label_columns = _find_columns_with_labels(cells, known_labels)[:1]
        labels = extract_labels(cells[label_columns])

        # Beside class folders, the label column stays an extra column too, so that a note names it if it is unused.
        extra_cells = cells if folder_classes else cells.drop(columns=label_columns)
        is_guess = bool(folder_classes) and not named
        yield extra_cells.add_prefix(EXTRA_PREFIX).assign(
            label="" if is_guess else labels,
            guess=labels if is_guess else "",
            file=np.fromiter(_iter_files(table, labels, lookup, location), int),
            split=table.splits,
            cell=table.images,
            table=normalize_unicode(table.name),
            column=label_columns[0] if label_columns else "",
        )


def _find_columns_with_labels(cells: pd.DataFrame, known_labels: set[str]) -> list[str]:
    return [name for name in cells if cells[name].isin(known_labels).mean() > 0.5]


def _find_likeliest_label_tables(tables: list[ImageTable], options: LoadOptions, root: Path) -> list[str]:
    """Return the names of the tables in which to look for labels, when no column's name says that it holds them.

    A table with only ids comes last, a .txt list comes after any other table, and one-hot columns come first.

    Raises:
        HpcaError: If several of them describe the same images in different columns.
    """
    columns = {table.name: list_possible_label_columns(table.cells, options) for table in tables}
    ranks = {}
    for table in tables:
        if table.cells.shape[1]:
            has_only_ids = all(map(is_id_column, table.cells))
            # Two such columns may as well be `male` and `female`.
            is_one_hot = len(columns[table.name]) > 2 and is_boolean(table.cells[columns[table.name]])
            ranks[table.name] = (is_one_hot, not has_only_ids, not table.name.endswith(".txt"))
    likeliest = [table for table in tables if ranks.get(table.name) == max(ranks.values(), default=())]

    for table in likeliest[1:]:
        first = likeliest[0]
        has_other_columns = set(columns[table.name]).isdisjoint(columns[first.name])
        has_same_images = table.role == first.role and table.images.isin(first.images).any()
        if has_other_columns and has_same_images and not options.label_column:
            choices = (f"{format_list(columns[each.name], limit=20)} of {each.name}" for each in (first, table))
            raise HpcaError(
                f"{root}: the label column could be any one of {', or '.join(choices)}; name it with --label-column"
            )
    return [table.name for table in likeliest]


def _iter_files(table: ImageTable, labels: pd.Series, lookup: ImageLookup, location: Path) -> Iterator[int]:
    """Yield the index of each row's image in the lookup, or _NOT_FOUND."""
    table_folder = posixpath.dirname(table.name)
    for cell, label, split in zip(table.images, labels, table.splits, strict=True):
        matches = lookup.find(cell, folders=(f"{table_folder}/{label}", table_folder, label), role=split)
        if len(matches) > 1:
            first, second = (lookup.images[index] for index in matches[:2])
            raise HpcaError(f"{location}: {cell!r} could be {first} or {second}; add its folder to its name")
        yield matches[0] if matches else _NOT_FOUND


def _find_namesakes(repeated: pd.DataFrame, images: list[str], options: LoadOptions) -> pd.Index:
    """Return the rows that matched an image of another split only because their own image is missing.

    For example, if `test/4.png` is missing, the test row `4.png` matches `train/4.png`, which has a row of its own.
    """
    folder_roles = _find_roles_by_folder(images, options)
    is_in_own_split = (repeated.split == folder_roles[repeated.file]) & (repeated.split != "")
    split_has_a_folder = repeated.split.isin(set(folder_roles) - {""})
    image_has_own_row = repeated.file.isin(repeated.file[is_in_own_split])
    return repeated.index[~is_in_own_split & split_has_a_folder & image_has_own_row]


def _note_missing_files(manifest: Manifest, rows: pd.DataFrame) -> None:
    missing_rows = rows[(rows.file == _NOT_FOUND) & (rows.split != "skip")]
    for table_name, cells in missing_rows.groupby("table").cell:
        manifest.left_out |= dict.fromkeys(cells, f"listed in {table_name}, and not found")
        manifest.notes.append(f"{len(cells):,} files that {table_name} lists, such as {cells.iloc[0]}, do not exist")


def _check_for_conflicts(repeated: pd.DataFrame, root: Path) -> None:
    """Raise HpcaError if two rows give one image different labels or different splits."""
    for column in ("label", "split"):
        stated = repeated[(repeated.file != _NOT_FOUND) & (repeated[column] != "")].drop_duplicates(["file", column])
        conflicts = stated[stated.file.duplicated(keep=False)].sort_values("file", kind="stable")
        if len(conflicts):
            first = conflicts.iloc[0]
            second = conflicts.iloc[1]
            raise HpcaError(
                f"{root}: {first.cell!r} is listed twice, as {first[column]!r} in {first.table} and as "
                f"{second[column]!r} in {second.table}; correct that, or choose between the tables with "
                "--split TABLE=ROLE"
            )
