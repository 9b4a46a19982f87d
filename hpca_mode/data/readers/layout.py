"""Reading each image's split and class from the names of its folders, as in `train/cat/1.png`.

The folders below a split's folder are called levels, and are offered to the user as the columns `folder1`, `folder2`
and so on. The classes are the first level, unless `--label-column` names another.
"""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from hpca_mode.data.groups import NUMBERED_SUBJECT_PATTERN
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import EXTRA_PREFIX, is_one_to_one
from hpca_mode.data.readers.split_names import assign_roles, guess_role, match_role
from hpca_mode.data.text import format_list, normalize_unicode, says_unlabelled
from hpca_mode.errors import HpcaError

#: The name of a level, as a column.
LEVEL_COLUMN = re.compile(r"folder[1-9]\d*")
#: The name of a folder that only divides a large set of files into parts.
SHARD_FOLDER = re.compile(r".*(part|shard|chunk|batch|fold|images)[ _-]?\d+", re.IGNORECASE)
#: The split of a file in a folder of masks or annotations.
ANNOTATION_ROLE = "annotation"
#: The split of an image in a folder that is beside the split folders, but is not one of them.
UNKNOWN_ROLE = "unknown"

_IMAGE_FOLDERS = {"images", "image", "imgs", "img"}
_ANNOTATION_FOLDERS = {"masks", "mask", "labels", "annotations", "segmentations", "segmentation", "ground_truth", "gt"}

#: The names in a folder's path, such as ("train", "cat").
_Parts = tuple[str, ...]
#: For each folder's full path, the part of it that has not been interpreted yet.
_Remainders = dict[_Parts, _Parts]


def factorize_folders(paths: Iterable[str]) -> tuple[np.ndarray, list[str]]:
    """Return the number of each path's folder, and the list of distinct folders that those numbers index."""
    numbers: dict[str, int] = {}
    folders = (path.rpartition("/")[0] for path in paths)
    folder_numbers = np.fromiter((numbers.setdefault(folder, len(numbers)) for folder in folders), int)
    return folder_numbers, list(numbers)


def interpret_folders(folders: list[str], options: LoadOptions, location: Path) -> tuple[pd.DataFrame, list[str]]:
    """Return a table with a row for each folder, and notes for the user.

    The columns are `label`, `split`, `top` (the folder that states the split), and an extra column for each level that
    is not the label. A cell is empty if the folder's path does not say.

    Raises:
        HpcaError: If it is unclear which folders are the splits.
    """
    paths = [tuple(normalize_unicode(folder).split("/")) if folder else () for folder in folders]
    annotation_paths = find_annotation_folders(paths)
    remainders = {path: path for path in paths if path not in annotation_paths}
    remainders = _move_splits_first(_strip_wrappers(remainders))

    contents_by_top: dict[str, _Remainders] = {}
    for path, parts in remainders.items():
        if parts:
            contents_by_top.setdefault(parts[0], {})[path] = parts[1:]
    roles = _assign_top_folder_roles(contents_by_top, options, location)

    notes = []
    if "train" not in roles.values():
        # The top folders without a role are classes. They become the contents of one nameless split folder.
        contents_by_top = {top: contents_by_top[top] for top in roles}
        contents_by_top[""] = {path: parts for path, parts in remainders.items() if parts and parts[0] not in roles}
        roles[""] = ""
    elif len(roles) == 1 and len(contents_by_top) > 1 and not options.splits:
        (top,) = roles
        notes.append(f"{top} is read as a split; if it is a class like the folders beside it, use --split {top}=class")

    rows = {path: {"split": ANNOTATION_ROLE} for path in annotation_paths}
    rows |= _describe_folders(contents_by_top, roles, options)
    unlabelled_names = {name for path in paths for name in path if says_unlabelled(name)}
    for name in sorted(unlabelled_names - dict(options.splits).keys()):
        notes.append(f"the images in {name} are read as unlabelled; if it is a class, use --split {name}=class")
    table = pd.DataFrame([rows.get(path, {}) for path in paths])
    table = table.reindex(columns=table.columns.union(["label", "split", "top"]))
    return table.astype(object).fillna(""), notes


def check_class_level_is_clear(rows: pd.DataFrame, options: LoadOptions, location: Path) -> None:
    """Raise HpcaError if a level below the class folders could be the classes too. `rows` has a row for each image."""
    if options.label_column:
        return
    rows = rows[rows.label != ""]
    for column in rows.filter(like=f"{EXTRA_PREFIX}folder"):
        level = column.removeprefix(EXTRA_PREFIX)
        if level != options.group_column and _could_be_classes(rows[column], rows):
            deeper_names = sorted(set(rows[column].unique()) - {""})
            raise HpcaError(
                f"{location}: the classes could be the folders {format_list(rows.label.unique(), limit=3)} "
                f"(--label-column folder1), or the folders {format_list(deeper_names, limit=3)} below them "
                f"(--label-column {level}). If each of those holds one subject, use --group-column {level}"
            )


def _could_be_classes(level: pd.Series, rows: pd.DataFrame) -> bool:
    names = set(level.unique()) - {""}
    if all(SHARD_FOLDER.fullmatch(name) or re.fullmatch(NUMBERED_SUBJECT_PATTERN, name.lower()) for name in names):
        return False
    most_images_have_level = 2 * level.eq("").sum() < len(level)
    if len(names) < 2 or not most_images_have_level:
        return False
    scored_names = level[rows.split.isin(("test", "validation"))]
    training_names = level[rows.split.isin(("train", ""))]
    return scored_names.isin(training_names).all() and not is_one_to_one(level, rows.label)


def find_annotation_folders(paths: list[_Parts]) -> set[_Parts]:
    """Return the paths that lead through a folder such as `masks` that is beside a folder such as `images`.

    Without a folder of images beside it, `mask` may well be a class.
    """
    image_folder_parents = set()
    for path in paths:
        for depth, name in enumerate(path):
            if name.lower() in _IMAGE_FOLDERS:
                image_folder_parents.add(path[:depth])
    annotation_paths = set()
    for path in paths:
        for depth, name in enumerate(path):
            if name.lower() in _ANNOTATION_FOLDERS and path[:depth] in image_folder_parents:
                annotation_paths.add(path)
    return annotation_paths


def _get_first_names(remainders: _Remainders) -> set[str]:
    return {parts[0] for parts in remainders.values() if parts}


def _strip_wrappers(remainders: _Remainders, known_classes: Collection[str] = ()) -> _Remainders:
    """Remove leading folders that only wrap all the others, as unpacking an archive leaves them. A class never does."""
    while True:
        first_names = _get_first_names(remainders)
        holds_images_directly = any(len(parts) == 1 for parts in remainders.values())
        if len(first_names) != 1 or holds_images_directly or first_names.pop() in known_classes:
            return remainders
        remainders = {path: parts[1:] for path, parts in remainders.items()}


def _move_splits_first(remainders: _Remainders) -> _Remainders:
    """Reorder paths such as `cat/train` and `cat/test` to `train/cat` and `test/cat`."""
    max_depth = max(map(len, remainders.values()), default=0)
    for depth in range(max_depth):
        names = {parts[depth] for parts in remainders.values() if len(parts) > depth}
        roles = [guess_role(name) for name in names]
        has_splits = "train" in roles and ("test" in roles or "validation" in roles)
        # Below the top, a level that has several other names too is more likely to hold classes, such as `train`.
        if has_splits and (depth == 0 or roles.count(None) < 2):
            return {path: _move_to_front(parts, depth) for path, parts in remainders.items()}
    return remainders


def _move_to_front(parts: _Parts, index: int) -> _Parts:
    return parts[index : index + 1] + parts[:index] + parts[index + 1 :]


def _assign_top_folder_roles(
    contents_by_top: dict[str, _Remainders], options: LoadOptions, location: Path
) -> dict[str, str]:
    """Return the role of each top folder that has one. If none has the role "train", the others are classes.

    A folder called `train` could be a class of vehicles. It is a split if it holds classes, or is beside `test`.
    """
    tops = list(contents_by_top)
    user_roles = {name: role for name, role in options.splits if name in contents_by_top}
    roles_beside_classes = {name: role for name, role in user_roles.items() if role in ("skip", "unlabelled")}
    if "class" in user_roles.values():
        return roles_beside_classes

    # These are the top folders that are named like a labelled split, and have folders inside them.
    candidates = [
        top for top in tops if guess_role(top) not in (None, "unlabelled") and any(contents_by_top[top].values())
    ]
    holds_classes = any(len(_get_first_names(_strip_wrappers(contents_by_top[top]))) > 1 for top in candidates)
    all_are_named_like_splits = all(map(guess_role, tops))
    has_train_and_test = {"train", "test"}.issubset(map(match_role, tops))
    if user_roles or all_are_named_like_splits or has_train_and_test or holds_classes or len(candidates) > 1:
        roles = assign_roles(tops, user_roles, location)
        if "train" in roles.values():
            return roles
        scored_tops = [top for top, role in roles.items() if role in ("test", "validation")]
    else:
        scored_tops = [top for top in candidates if match_role(top) in ("test", "validation")]

    if scored_tops:
        raise HpcaError(
            f"{location} has a split folder {scored_tops[0]!r} but none named 'train'; say which folder holds the "
            "training images with --split FOLDER=train"
        )
    return roles_beside_classes


def _describe_folders(
    contents_by_top: dict[str, _Remainders], roles: dict[str, str], options: LoadOptions
) -> dict[_Parts, dict[str, str]]:
    """Return the row of each folder that is in a top folder."""
    label_level = options.label_column if LEVEL_COLUMN.fullmatch(options.label_column or "") else "folder1"
    stated_classes = {name for name, role in options.splits if role == "class"}
    rows = {}
    known_classes: set[str] = set()
    # The training folders come first, since their classes help to interpret the others.
    for top in sorted(contents_by_top, key=lambda top: roles.get(top) != "train"):
        role = roles.get(top, UNKNOWN_ROLE)
        is_training = role in ("train", "")
        contents = _strip_wrappers(contents_by_top[top], known_classes)
        # In a layout such as `val/images/1.png`, the folder `images` is not a class.
        has_no_classes = not is_training and _get_first_names(contents) <= _IMAGE_FOLDERS - known_classes
        for path, levels in contents.items():
            is_unlabelled = bool(levels) and says_unlabelled(levels[0]) and levels[0] not in stated_classes
            row = {f"{EXTRA_PREFIX}folder{number}": name for number, name in enumerate(levels, start=1)}
            label = row.pop(f"{EXTRA_PREFIX}{label_level}", "")
            row["label"] = "" if has_no_classes or is_unlabelled else label
            row["top"] = top
            row["split"] = "unlabelled" if is_training and is_unlabelled else role
            rows[path] = row
            if is_training and levels and not is_unlabelled:
                known_classes.add(levels[0])
    return rows
