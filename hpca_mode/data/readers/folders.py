"""The reader of a folder of image files, whose labels come from class folders, from tables, or from both.

Two tables of rows appear here, each indexed by the images' positions in the listing. `folder_rows` is what the folder
names say (see `layout`), and `table_rows` is what the tables say (see `merge_tables`).
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from hpca_mode.data.groups import assign_groups, is_subject_column
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import EXTRA_PREFIX, MANIFEST_HINT, NO_ROW, Manifest, NeedsManifestError, is_one_to_one
from hpca_mode.data.readers.file_kinds import is_stray
from hpca_mode.data.readers.layout import (
    ANNOTATION_ROLE,
    LEVEL_COLUMN,
    SHARD_FOLDER,
    UNKNOWN_ROLE,
    check_class_level_is_clear,
    factorize_folders,
    interpret_folders,
)
from hpca_mode.data.readers.listing import FileListing
from hpca_mode.data.readers.lookup import PartialPathLookup
from hpca_mode.data.readers.masks import find_masks
from hpca_mode.data.readers.merge_tables import merge_tables, prepare_table, set_rows_from_tables
from hpca_mode.data.readers.split_names import ROLE_CHOICES, check_split_flags, guess_role, match_role
from hpca_mode.data.readers.tables import TABLE_SUFFIXES, ImageTable, read_table
from hpca_mode.data.readers.unused import UnusedParts, are_parts, list_skippable_names
from hpca_mode.data.text import find_missing_markers, format_list, normalize_unicode
from hpca_mode.errors import HpcaError

#: The values of a column with fewer distinct ones than this can be named in `--split`.
_MAX_SPLIT_VALUES = 100


class _FolderLayout(NamedTuple):
    """What the folder names say about the images."""

    #: The distinct folders that hold images.
    folders: list[str]
    #: A row for each image, with the columns of `interpret_folders`.
    rows: pd.DataFrame
    #: The labels of the training images.
    classes: set[str]
    notes: list[str]
    #: Why the folders could not be interpreted. This matters only if no table has the labels.
    error: HpcaError | None = None


def read_folder(listing: FileListing, location: Path, options: LoadOptions, only_table: str | None = None) -> Manifest:
    """Read a folder of images into a manifest.

    The labels come from the class folders if there are any, and otherwise from the tables in the folder. If the user
    gave a table rather than a folder, `only_table` is its name, and the labels come from that table alone.

    Raises:
        NeedsManifestError: If there are no labels, or the reading could depend on something that is not used.
        HpcaError: If there are no images, or the folder can be read in several ways.
    """
    if not listing.images:
        raise _make_no_images_error(listing, location)
    manifest = Manifest(location, listing.images, left_out=dict(listing.left_out))
    layout = _read_layout(listing.images, options, location)
    lookup = PartialPathLookup(listing.images, masks=layout.rows.index[layout.rows.split == ANNOTATION_ROLE])

    user_chose_level = bool(LEVEL_COLUMN.fullmatch(options.label_column or ""))
    user_chose_table = bool(only_table) or (bool(options.label_column) and not user_chose_level)
    use_class_folders = len(layout.classes) > 1 and not user_chose_table

    table_names = [only_table] if only_table else listing.find_by_suffix(*TABLE_SUFFIXES)
    tables = _read_tables(listing.root, table_names, lookup, options, are_optional=use_class_folders)
    if options.splits:
        check_split_flags(options, _list_split_names(listing, layout.folders, tables), location)
    for table in tables:
        prepare_table(table, manifest, options)

    folders_are_shards = not user_chose_level and all(map(SHARD_FOLDER.fullmatch, layout.classes))
    if folders_are_shards and any(table.cells.shape[1] for table in tables):
        use_class_folders = False

    table_rows = None
    if use_class_folders and tables:
        table_rows = _merge_optional_tables(manifest, tables, lookup, options, layout.classes)
        if table_rows is None:
            tables = []  # A note will name them as not used.
        elif _metadata_overrides_folders(layout.rows, table_rows):
            use_class_folders = False

    if use_class_folders:
        _label_by_folders(manifest, layout, table_rows, options)
    else:
        table_rows = merge_tables(manifest, tables, lookup, options, folder_classes=set()) if tables else None
        if table_rows is None or table_rows.label.eq("").all():
            raise _make_no_labels_error(manifest, listing, layout, options, only_table)
        _label_by_tables(manifest, layout.rows, table_rows, options)

    _leave_out_images_without_split(manifest, tables)

    labels_are_stated = bool(options.label_column) or (table_rows is not None and table_rows.label.ne("").any())
    unused = UnusedParts(manifest, listing, [table.name for table in tables], options, labels_are_stated)
    unused.add_notes()
    problems = _find_masks(manifest, listing, options, are_named_by_tables=not use_class_folders)
    if not only_table:
        problems = chain(problems, unused.find_problems(layout.rows))
    problem = next(problems, None)
    if problem:
        draft = _make_draft(manifest, layout.rows, options)
        raise NeedsManifestError(f"{location}: {problem}. Alternatively, {MANIFEST_HINT}", draft)
    return manifest


def _read_layout(images: list[str], options: LoadOptions, location: Path) -> _FolderLayout:
    folder_numbers, folders = factorize_folders(images)
    try:
        row_per_folder, notes = interpret_folders(folders, options, location)
    except HpcaError as error:
        empty_rows = pd.DataFrame("", index=range(len(images)), columns=["label", "split", "top"])
        return _FolderLayout(folders, empty_rows, classes=set(), notes=[], error=error)
    rows = row_per_folder.iloc[folder_numbers].reset_index(drop=True)
    classes = set(rows.label[rows.split.isin(("train", ""))].unique()) - {""}
    return _FolderLayout(folders, rows, classes, notes)


def _read_tables(
    root: Path, names: list[str], lookup: PartialPathLookup, options: LoadOptions, are_optional: bool
) -> list[ImageTable]:
    """Read those of the files that are tables of images.

    A file that cannot be read is skipped if it is a .txt file or the tables `are_optional`, unless it is named after a
    split.
    """
    flags = dict(options.splits)
    user_roles = {name: flags.get(name) or flags.get(name.rpartition("/")[2]) for name in names}
    roles_taken_by_user = set(user_roles.values())
    tables = []
    for name in names:
        *folders, stem = name.rpartition(".")[0].split("/")
        is_text_file = name.endswith("txt")
        role = user_roles[name]
        if not role:
            guesses = map(guess_role, (stem, *reversed(folders)))
            role = next((guess for guess in guesses if guess), "")
            is_submission = "submission" in stem.lower()  # Kaggle's sample submission holds made-up labels.
            is_caption = is_text_file and not match_role(stem) and bool(lookup.find(stem))  # It is named as an image.
            if role in roles_taken_by_user or is_submission or is_caption:
                continue
        if role == "skip" or flags.get(Path(name).suffix.lower()) == "skip":
            continue
        try:
            table = read_table(root / name, name, role, lookup, options)
        except HpcaError:
            if (are_optional or is_text_file) and not guess_role(stem):
                continue
            raise
        if table:
            tables.append(table)
    return tables


def _list_split_names(listing: FileListing, folders: list[str], tables: list[ImageTable]) -> list[str]:
    """Return every name that `--split` could refer to: folders, files, and the values in the tables' columns."""
    names = list_skippable_names(listing)
    for path in folders:
        names.add(path)
        names.update(normalize_unicode(path).split("/"))
    for table in tables:
        for _, cells in table.cells.items():
            if cells.nunique() < _MAX_SPLIT_VALUES:
                names.update(cells)
    return sorted(names)


def _merge_optional_tables(
    manifest: Manifest, tables: list[ImageTable], lookup: PartialPathLookup, options: LoadOptions, classes: set[str]
) -> pd.DataFrame | None:
    """Merge the tables that are beside class folders, into a row for every image.

    If they cannot be merged, return None. But tables that state splits must not be ignored, so their error is raised.
    """
    try:
        table_rows = merge_tables(manifest, tables, lookup, options, folder_classes=classes)
    except HpcaError:
        if any(table.splits.ne("").any() for table in tables):
            raise
        return None
    return table_rows.reindex(range(len(lookup.images)), fill_value="")


class _LabelComparison(NamedTuple):
    """A column of the tables' labels, compared with the class folders."""

    #: The column, with missing values made empty.
    labels: pd.Series
    #: For each image, whether both a table and a class folder give it a label.
    has_both: pd.Series
    #: Whether the two divide those images into the same classes, under whatever names.
    agrees: bool


def _compare_labels(folder_rows: pd.DataFrame, table_labels: pd.Series) -> _LabelComparison:
    labels = table_labels.mask(table_labels.isin(find_missing_markers(table_labels) | {"-1"}), "")
    has_both = (labels != "") & (folder_rows.label != "") & (folder_rows.split != UNKNOWN_ROLE)
    return _LabelComparison(labels, has_both, agrees=is_one_to_one(labels[has_both], folder_rows.label[has_both]))


def _metadata_overrides_folders(folder_rows: pd.DataFrame, table_rows: pd.DataFrame) -> bool:
    """Return whether a table called `metadata` disagrees with the folders. Hugging Face's ImageFolder follows it."""
    comparison = _compare_labels(folder_rows, table_rows.label)
    return not comparison.agrees and Path(table_rows.table[comparison.has_both.idxmax()]).stem == "metadata"


def _label_by_folders(
    manifest: Manifest, layout: _FolderLayout, table_rows: pd.DataFrame | None, options: LoadOptions
) -> None:
    """Fill in the manifest's rows from the class folders, with the splits, groups and labels that any tables add."""
    rows = layout.rows
    if table_rows is not None:
        rows = rows.assign(**table_rows.filter(like=EXTRA_PREFIX))
        rows["label"] = _combine_labels(layout.rows, table_rows, manifest.root, options)
        rows["split"] = _combine_splits(layout.rows, table_rows, manifest)
    tables_confirm_classes = table_rows is not None and table_rows.label.ne("").any()
    if not tables_confirm_classes:
        check_class_level_is_clear(layout.rows, options, manifest.root)
    manifest.notes += layout.notes
    manifest.literal_labels |= layout.classes
    manifest.rows = rows.assign(file=rows.index, row=NO_ROW)
    _leave_out_unclassified_images(manifest)


def _combine_labels(
    folder_rows: pd.DataFrame, table_rows: pd.DataFrame, location: Path, options: LoadOptions
) -> pd.Series:
    """Return the folders' labels, with the tables' labels for the images that are in no class folder."""
    combined = folder_rows.label
    for column in ("label", "guess"):
        labels, has_both, agrees = _compare_labels(folder_rows, table_rows[column])
        if agrees:
            # The tables may have other names for the classes, such as numbers.
            folder_by_label = dict(zip(labels[has_both], folder_rows.label[has_both], strict=True))
            labels = labels.map({label: folder_by_label.get(label, label) for label in labels.unique()})
            can_fill = combined == ""
            if column == "guess":
                can_fill &= labels.isin(folder_rows.label)  # A guess never adds a class.
            combined = combined.mask(can_fill, labels)
        elif column == "label" or _is_rival_of_folders(folder_rows, table_rows, labels[has_both], options):
            example = table_rows.loc[has_both.idxmax()]
            folder_names = format_list(folder_rows.label[has_both].unique(), limit=3)
            table_names = format_list(labels[has_both].unique(), limit=3)
            raise HpcaError(
                f"{location}: the classes could be the folders {folder_names} (--label-column folder1), or the labels "
                f"{table_names} of {example.table}, which disagree with them (--label-column {example.column})"
            )
    return combined


def _is_rival_of_folders(
    folder_rows: pd.DataFrame, table_rows: pd.DataFrame, guesses: pd.Series, options: LoadOptions
) -> bool:
    """Return whether a column that disagrees with the class folders could hold the labels in their place."""
    name = table_rows.column[guesses.index[0]]
    if options.label_column or name == options.group_column or is_subject_column(name, guesses):
        return False
    scored_classes = set(folder_rows.label[folder_rows.split.isin(("test", "validation"))]) - {""}
    folders_are_confirmed = bool(scored_classes) and not are_parts(scored_classes)
    return not folders_are_confirmed and 1 < guesses.nunique() <= len(guesses) / 2


def _combine_splits(folder_rows: pd.DataFrame, table_rows: pd.DataFrame, manifest: Manifest) -> pd.Series:
    """Return the tables' splits where they state one, and otherwise the folders'. No scored image moves to training."""
    moves_to_training = (table_rows.split == "train") & folder_rows.split.isin(("test", "validation"))
    if moves_to_training.any():
        file = moves_to_training.idxmax()
        table = table_rows.table[file]
        raise HpcaError(
            f"{manifest.root}: {table} lists {manifest.files[file]} for training, but its folder is for scoring; use "
            f"--split {table}=skip to follow the folders, or pass that file to --data to follow the table"
        )
    is_overridden = (table_rows.split != "") & ~folder_rows.split.isin(("skip", ANNOTATION_ROLE, "unlabelled"))
    return folder_rows.split.mask(is_overridden, table_rows.split)


def _leave_out_unclassified_images(manifest: Manifest) -> None:
    """Leave out masks, and the images that the folders give no class or no split."""
    top_folders = sorted(set(manifest.rows.top.unique()) - {""})
    manifest.leave_out(manifest.rows.split == ANNOTATION_ROLE, "masks or labels, beside a folder of images")
    for top in top_folders:
        rows = manifest.rows
        in_folder = rows.top == top
        if rows.label[in_folder].eq("").all() and rows.split[in_folder].isin(("test", "validation")).all():
            manifest.leave_out(
                in_folder,
                reason=f"the {in_folder.sum()} images of {top} have no classes",
                remedy=f"use --split {top}=unlabelled to learn from them",
            )
        else:
            manifest.leave_out(
                in_folder & (rows.split == UNKNOWN_ROLE),
                reason="not in a train, test or val folder",
                remedy=f"give them a role, as in --split {top}=ROLE, {ROLE_CHOICES}",
            )
    rows = manifest.rows
    manifest.leave_out((rows.label == "") & ~rows.split.isin(("unlabelled", "skip")), "not in a class folder")


def _label_by_tables(
    manifest: Manifest, folder_rows: pd.DataFrame, table_rows: pd.DataFrame, options: LoadOptions
) -> None:
    """Fill in the manifest's rows from the tables. Every level of folders becomes an extra column."""
    table_rows = table_rows[(table_rows.column != "") | (table_rows.split != "")]
    manifest.rows = pd.DataFrame({"file": folder_rows.index, "row": NO_ROW})
    manifest.leave_out(~manifest.rows.file.isin(table_rows.index), "not in any table of labels")
    levels = folder_rows.rename(columns={"label": f"{EXTRA_PREFIX}folder1"}).filter(like=EXTRA_PREFIX)
    set_rows_from_tables(manifest, levels.loc[table_rows.index].assign(**table_rows), options)


def _leave_out_images_without_split(manifest: Manifest, tables: list[ImageTable]) -> None:
    """If tables list both the training images and the scored ones, leave out the images that none of them lists."""
    roles = {table.role for table in tables}
    if "train" in roles and ("test" in roles or "validation" in roles):
        manifest.leave_out(
            manifest.rows.split == "",
            reason="not in any split's table",
            remedy="use --split TABLE=train to add a table",
        )


def _find_masks(
    manifest: Manifest, listing: FileListing, options: LoadOptions, are_named_by_tables: bool
) -> Iterator[str]:
    if options.image_column:
        return  # The user has said which images are meant.
    used_images = [listing.images[file] for file in manifest.rows.file[manifest.rows.split != "skip"]]
    is_archive = listing.root != manifest.root
    yield from find_masks(listing, used_images, look_above=are_named_by_tables and not is_archive)


def _make_draft(manifest: Manifest, folder_rows: pd.DataFrame, options: LoadOptions) -> Manifest:
    """Return the manifest with a row for every image. Those that were left out have the split `skip`."""
    assign_groups(manifest, options.group_column)
    left_out = folder_rows.drop(manifest.rows.file)
    left_out = left_out[["label"]].assign(file=left_out.index, row=NO_ROW, split="skip", group="")
    manifest.rows = pd.concat([manifest.rows, left_out]).sort_values("file")
    return manifest


def _make_no_images_error(listing: FileListing, location: Path) -> HpcaError:
    problem = f"{location} holds no image files"
    if listing.other_files:
        suffix_counts = Counter(Path(name).suffix or "other" for name in listing.other_files)
        counts = ", ".join(f"{count:,} {suffix}" for suffix, count in suffix_counts.most_common(4))
        problem += f", only {counts} files ({format_list(listing.other_files, limit=3)})"
    return HpcaError(
        f"{problem}. To read an archive or an .npz, pass that file itself to --data. A table of pixels, an IDX file "
        "or an .npy is not read directly: load it in Python, and save it with "
        "numpy.savez('data.npz', x_train=images, y_train=labels)"
    )


def _make_no_labels_error(
    manifest: Manifest, listing: FileListing, layout: _FolderLayout, options: LoadOptions, only_table: str | None
) -> HpcaError:
    location = manifest.root
    if only_table:
        return HpcaError(
            f"{location / only_table} gives no image a label. A table of pixels is not read; save those as an .npz"
        )
    if layout.error:
        return layout.error
    if options.label_column:
        return HpcaError(f"{location} has no table or level of folders for --label-column {options.label_column}")
    files = range(len(manifest.files))
    manifest.rows = pd.DataFrame({"file": files, "row": NO_ROW, "label": "", "split": "", "group": ""})
    metadata_files = format_list(name for name in listing.other_files if not is_stray(name)) or "a table"
    return NeedsManifestError(
        f"{location} has no class folders for images such as {manifest.files[0]}, and no labels could be read from "
        f"{metadata_files}. Arrange the images as CLASS/IMAGE. Alternatively, {MANIFEST_HINT}",
        draft=manifest,
    )
