"""A listing of image files, with whatever their folders, tables and lists say of them → a manifest."""

import re
from collections import Counter
from pathlib import Path

import pandas as pd

from hpca_mode.data.load_options import TABLES, LoadOptions
from hpca_mode.data.manifest import OTHER, WAY_IN, Manifest, NoLabels, as_text, missing_values, one_to_one, some
from hpca_mode.data.readers.layout import LEVEL, SHARD, by_folders, check_levels
from hpca_mode.data.readers.listing import Listing
from hpca_mode.data.readers.merge_tables import by_tables, folders_of, prepared, take_rows
from hpca_mode.data.readers.split_names import check_names, exact_role, role_in
from hpca_mode.data.readers.tables import Finder, Table, read_table
from hpca_mode.errors import HpcaError

#: Files that may hold labels, splits or groups.
_RECORDS = *TABLES, ".json", ".xlsx", ".xls", ".ods", ".mat", ".xml", ".parquet", ".npy", ".npz", ".pkl", ".h5"


def _find_tables(listing: Listing, names: list[str], find: Finder, reading: LoadOptions, lenient: bool) -> list[Table]:
    """Those that name images. A text file beside each image, such as a caption, is no list."""
    tables, roles = [], dict(reading.splits)
    given = {name: roles.get(name) or roles.get(name.rpartition("/")[2]) for name in names}
    taken = set(given.values())
    for name in names:
        *folders, stem = name.rpartition(".")[0].split("/")
        role, is_text = (
            given[name] or next(filter(None, map(role_in, (stem, *folders[::-1]))), ""),
            name.endswith("txt"),
        )
        is_sample = "submission" in stem.lower()  # Kaggle's holds made-up labels.
        if not given[name] and (role in taken or is_sample or (is_text and not exact_role(stem) and find(stem))):
            continue
        try:
            if role != "skip" and (table := read_table(listing.root / name, name, role, find, reading)):
                tables.append(table)
        except HpcaError:
            if role_in(stem) or not (lenient or is_text):
                raise
    return tables


def _beside_folders(manifest: Manifest, placed: pd.DataFrame, listed: pd.DataFrame) -> pd.DataFrame | None:
    """Class folders, with what tables add: splits, groups and more labels. None if the tables' labels hold instead."""
    listed = listed.reindex(placed.index, fill_value="")
    rows = placed.assign(**listed.filter(like=OTHER))
    for column in ("label", "guess"):
        labels = listed[column].mask(listed[column].isin(missing_values(listed[column]) | {"-1"}), "")
        both = (labels != "") & (placed.label != "") & (placed.split != "unknown")
        first = listed.loc[both.idxmax()]
        if one_to_one(labels[both], placed.label[both]):
            names = dict(zip(labels[both], placed.label[both], strict=True))
            labels = labels.map({label: names.get(label, label) for label in labels.unique()})
            rows["label"] = rows.label.mask(
                (rows.label == "") & (labels.isin(placed.label) | (column == "label")), labels
            )
        elif column == "label" and Path(first.table).stem == "metadata":  # As Hugging Face's ImageFolder has it.
            return None
        elif column == "label":
            raise HpcaError(
                f"{manifest.root}: the classes may be the folders {some(placed.label[both].unique(), 3)} "
                f"(--label-column folder1), or the labels {some(labels[both].unique(), 3)} of {first.table}, which "
                f"disagree with them (--label-column {first.column})"
            )
    if (moved := (listed.split == "train") & placed.split.isin(("test", "validation"))).any():
        table = listed.table[moved.idxmax()]
        raise HpcaError(
            f"{manifest.root}: {manifest.files[moved.idxmax()]} is for training by {table}, and for scoring by its "
            f"folder; --split {table}=skip follows the folders, and giving --data that file follows the table"
        )
    stated = (listed.split != "") & ~placed.split.isin(("skip", "overlay", "unlabelled"))
    return rows.assign(split=rows.split.mask(stated, listed.split))


def _take_folders(manifest: Manifest, rows: pd.DataFrame) -> None:
    manifest.rows = rows.assign(file=rows.index, row=-1)
    manifest.leave_out(rows.split == "overlay", "masks or labels, beside a folder of images")
    for top in sorted(set(rows.top.unique()) - {""}):
        here, splits = manifest.rows.top == top, manifest.rows.split
        if manifest.rows.label[here].eq("").all() and splits[here].isin(("test", "validation")).all():
            why = f"the {here.sum()} images of {top} have no classes"
            manifest.leave_out(here, why, f"; --split {top}=unlabelled learns from them")
        else:
            why = "not in a train, test or val folder"
            manifest.leave_out(here & (splits == "unknown"), why, f"; --split {top}=test gives them a role")
    rows = manifest.rows
    manifest.leave_out((rows.label == "") & ~rows.split.isin(("unlabelled", "skip")), "not in a class folder")


def _no_labels(manifest: Manifest, listing: Listing, reading: LoadOptions) -> HpcaError:
    if not listing.images:
        kinds = Counter(Path(name).suffix or "other" for name in listing.others).most_common(4)
        found = f", but {', '.join(f'{count:,} {kind}' for kind, count in kinds)} files ({some(listing.others, 3)})"
        return HpcaError(
            f"{manifest.root} holds no image files{found if kinds else ''}. Give --data an archive or an .npz itself. "
            "A table of pixels, an IDX file or an .npy is not read as it is: load it in Python, and save it with "
            "numpy.savez('data.npz', x_train=images, y_train=labels)"
        )
    if reading.label_column:
        return HpcaError(f"{manifest.root} has no table or level of folders for --label-column {reading.label_column}")
    manifest.rows = pd.DataFrame({"file": range(len(manifest.files)), "row": -1, "label": "", "split": "", "group": ""})
    return NoLabels(
        f"{manifest.root} has no class folders for images such as {manifest.files[0]}, and no labels that can be read "
        f"in {some(listing.ending(*_RECORDS)) or 'a table'}. Arrange them as CLASS/IMAGE; or {WAY_IN}",
        manifest,
    )


def read_folder(listing: Listing, where: Path, reading: LoadOptions, only: str | None = None) -> Manifest:
    """`only` is a table that the user named. Without one, class folders come first."""
    manifest, find = Manifest(where, listing.images, left_out=dict(listing.left_out)), Finder(listing.images)
    if not listing.images:
        raise _no_labels(manifest, listing, reading)
    codes, folders = folders_of(listing.images)
    folder_notes, fault = list[str](), None
    try:
        placed = by_folders(folders, reading, where, folder_notes).iloc[codes].reset_index(drop=True)
    except HpcaError as error:  # It matters only if no table has the labels.
        placed, fault = pd.DataFrame("", range(len(codes)), ["label", "split", "top"]), error
    classes = set(placed.label[placed.split.isin(("train", ""))].unique()) - {""}
    by_level = bool(LEVEL.fullmatch(reading.label_column or ""))
    in_folders = len(classes) > 1 and not only and (by_level or not reading.label_column)
    tables = _find_tables(listing, [only] if only else listing.ending(*TABLES), find, reading, lenient=in_folders)
    if reading.splits:
        names = {name for path in (*folders, *listing.ending(*TABLES)) for name in (path, *as_text(path).split("/"))}
        names.update(*(cells for table in tables for _, cells in table.cells.items() if cells.nunique() < 100))
        check_names(reading, sorted(names), where)
    tables = [prepared(table, manifest, reading) for table in tables]
    if not by_level and all(map(SHARD.fullmatch, classes)) and any(table.cells.shape[1] for table in tables):
        in_folders = False
    rows, confirmed = placed if in_folders else None, False
    if in_folders and tables:
        try:
            listed = by_tables(manifest, tables, find, reading, classes)
        except HpcaError:
            if any(table.splits.ne("").any() for table in tables):
                raise
            tables = []  # They are named below, as not used.
        else:
            rows, confirmed = _beside_folders(manifest, placed, listed), listed.label.ne("").any()
    if rows is not None:
        if not confirmed:
            check_levels(placed, reading, where)
        manifest.notes += folder_notes
        manifest.certain |= classes
        _take_folders(manifest, rows)
    elif tables and (listed := by_tables(manifest, tables, find, reading, set())).label.ne("").any():
        listed = listed[(listed.column != "") | (listed.split != "")]
        manifest.rows = pd.DataFrame({"file": placed.index, "row": -1})
        manifest.leave_out(~manifest.rows.file.isin(listed.index), "in no table of labels")
        levels = placed.rename(columns={"label": f"{OTHER}folder1"}).filter(like=OTHER).loc[listed.index]
        take_rows(manifest, levels.assign(**listed), reading)
    elif only:
        raise HpcaError(f"{where / only} gives no image a label; a table of pixels is not read, so save those as .npz")
    else:
        raise fault or _no_labels(manifest, listing, reading)
    roles = {table.role for table in tables}
    if "train" in roles and roles & {"test", "validation"}:
        manifest.leave_out(manifest.rows.split == "", "in no table of a split", "; --split TABLE=train adds a table")
    used = {table.name for table in tables}
    manifest.left_out |= {name: "not an image file" for name in listing.others if name not in used}
    unused = [
        name for name in listing.ending(*_RECORDS) if name not in used and not re.search("(?i)readme|licen", name)
    ]
    if unused:
        manifest.notes.append(f"not used: {some(unused)}. For labels, splits or groups that they hold, {WAY_IN}")
    return manifest
