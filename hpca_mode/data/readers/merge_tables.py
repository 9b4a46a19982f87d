"""What several tables say of the same images → one row for each image."""

import posixpath
from collections.abc import Iterable

import numpy as np
import pandas as pd

from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import OTHER, Manifest, as_text, is_id
from hpca_mode.data.readers.columns import label_columns, labels_in, named_labels, take_splits
from hpca_mode.data.readers.split_names import role_in
from hpca_mode.data.readers.tables import ROW, Finder, Paths, Table
from hpca_mode.errors import HpcaError


def folders_of(paths: Iterable[str]) -> tuple[np.ndarray, list[str]]:
    """Each path's folder, as a place in a list of the distinct ones."""
    folders: dict[str, int] = {}
    return np.fromiter((folders.setdefault(path.rpartition("/")[0], len(folders)) for path in paths), int), [*folders]


def _folder_roles(paths: Iterable[str], reading: LoadOptions) -> np.ndarray:
    codes, folders = folders_of(paths)
    roles = ((dict(reading.splits).get(name) or role_in(name) for name in folder.split("/")) for folder in folders)
    return np.array([next((one for one in each if one not in (None, "class")), "") for each in roles], object)[codes]


def prepared(table: Table, manifest: Manifest, reading: LoadOptions) -> Table:
    """With each row's split, and without what only a manifest has."""
    cells = table.cells
    if table.title:
        manifest.notes.append(f"{table.name} has {table.title[:60]!r} above its header, which is passed over")
    if {"label", "split", "group"} <= set(cells):
        manifest.certain |= {label[1:] for label in cells.label.unique() if label.startswith("'")}
        cells["label"], cells["group"] = cells.label.str.removeprefix("'"), cells.group.str.removeprefix("'")
        if "class_number" in cells:
            numbers = pd.to_numeric(cells.pop("class_number"), errors="coerce").groupby(cells.label).min()
            manifest.classes = tuple(numbers.drop("", errors="ignore").sort_values(kind="stable").index)
    return table._replace(splits=take_splits(cells, reading, manifest.root / table.name).replace("", table.role))


def _files(table: Table, labels: pd.Series, find: Finder | Paths, where: object) -> Iterable[int]:
    home = posixpath.dirname(table.name)
    for cell, label, split in zip(table.images, labels, table.splits, strict=True):
        if len(found := find(cell, (f"{home}/{label}", home, label), split)) > 1:
            first, second = (find.images[number] for number in found[:2])
            raise HpcaError(f"{where}: {cell!r} may be {first} or {second}; give its folder too")
        yield found[0] if found else -1


def _claims(
    manifest: Manifest, tables: list[Table], find: Finder | Paths, reading: LoadOptions, classes: set[str]
) -> Iterable[pd.DataFrame]:
    """The rows of each table. Beside class folders, labels from a column that is not named so are only a `guess`."""
    named = {table.name: named_labels(table.cells, reading) for table in tables}
    known = classes or {label for table in tables for name in named[table.name] for label in table.cells[name].unique()}
    # If no column is named so, labels are sought in tables before lists, and last of all among ids.
    ranks = {
        table.name: (not all(map(is_id, table.cells)), not table.name.endswith(".txt"))
        for table in tables
        if table.cells.shape[1] and not known
    }
    may_guess = [name for name in ranks if ranks[name] == max(ranks.values())]
    for table in tables:
        cells, where = table.cells, manifest.root / table.name
        columns = named[table.name] or [name for name in cells if cells[name].isin(known).mean() > 0.5][:1]
        if classes:
            columns = (columns or list(cells))[:1]
        elif named[table.name] or table.name in may_guess:
            columns = label_columns(cells, reading, where)
        labels, blank = labels_in(cells[columns]), {"label": "", "guess": ""}
        rows = cells.drop(columns=[] if classes else columns).add_prefix(OTHER)
        rows = rows.assign(**blank | {"guess" if classes and not named[table.name] else "label": labels})
        yield rows.assign(
            file=np.fromiter(_files(table, labels, find, where), int),
            split=table.splits,
            cell=table.images,
            table=as_text(table.name),
            column=columns[0] if columns else "",
        )


def by_tables(
    manifest: Manifest, tables: list[Table], find: Finder | Paths, reading: LoadOptions, classes: set[str]
) -> pd.DataFrame:
    """A row for each image that a table names. `classes` are the folders', unless the labels must be the tables'."""
    rows = pd.concat(_claims(manifest, tables, find, reading, classes), ignore_index=True)
    twice = rows[rows.file.duplicated(keep=False) & (rows.file >= 0)]
    if len(twice):  # A name that `test` lacks is not the image of that name in `train`, which has a row of its own.
        roles = _folder_roles(find.images, reading)
        at_home = (twice.split == roles[twice.file]) & (twice.split != "")
        strays = ~at_home & twice.split.isin(set(roles) - {""}) & twice.file.isin(twice.file[at_home])
        rows.loc[twice.index[strays], "file"] = -1
    for name, missing in rows[(rows.file < 0) & (rows.split != "skip")].groupby("table").cell:
        manifest.left_out |= dict.fromkeys(missing, f"listed in {name}, and not found")
        manifest.notes.append(f"{len(missing):,} files that {name} lists, such as {missing.iloc[0]}, are not there")
    for column in ("label", "split"):
        stated = rows.loc[twice.index].query(f"file >= 0 and {column} != ''").drop_duplicates(["file", column])
        if len(clash := stated[stated.file.duplicated(keep=False)].sort_values("file", kind="stable")[:2]):
            both = " and as ".join(f"{row[column]!r} in {row.table}" for _, row in clash.iterrows())
            raise HpcaError(
                f"{manifest.root}: {clash.cell.iloc[0]!r} is listed twice, as {both}; correct that, or choose among "
                "the tables with --split TABLE=ROLE"
            )
    rows = rows[rows.file >= 0].drop(columns="cell").set_index("file").rename_axis(None)
    return (rows.where(rows != "").groupby(level=0).first() if len(twice) else rows.sort_index()).fillna("")


def take_rows(manifest: Manifest, listed: pd.DataFrame, reading: LoadOptions, start: int = 0) -> None:
    """An image whose split no table states has that of its folder, from `start` on in its path."""
    roles = _folder_roles((manifest.files[file][start:] for file in listed.index), reading)
    splits = listed.split.mask(listed.split == "", roles)
    manifest.rows = listed.drop(columns=["guess", "table", "column"]).assign(file=listed.index, row=-1, split=splits)


def read_paths(table: Table, find: Paths, reading: LoadOptions) -> Manifest:
    """A table of whole paths, such as a manifest."""
    manifest = Manifest(find.root, find.images, group_column="group" if {"split", "group"} <= {*table.cells} else None)
    listed = by_tables(manifest, [prepared(table, manifest, reading)], find, reading, set())
    take_rows(manifest, listed, reading, posixpath.commonprefix(find.images).rfind("/") + 1)
    # Image files come in the order of their paths, and the rows of other files in their own, as from their source.
    files, rows = [find.images[file] for file in listed.index], np.full(len(listed), -1)
    for number, place in enumerate(map(ROW.fullmatch, files)):
        if place:
            files[number], rows[number] = place[1], int(place[2])
    manifest.files = [*dict.fromkeys(files)] if rows.max() >= 0 else sorted(files, key=lambda name: name.split("/"))
    numbers = pd.Index(manifest.files, dtype=object).get_indexer(pd.Index(files, dtype=object))
    manifest.rows = manifest.rows.assign(file=numbers, row=rows).sort_values(["file", "row"])
    return manifest
