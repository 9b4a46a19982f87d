"""Folder names → each image's split, and the levels of folders below it, one of which holds the classes."""

import re
from collections.abc import Iterable

import pandas as pd

from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import OTHER, SUBJECT, as_text, one_to_one, some
from hpca_mode.data.readers.split_names import exact_role, role_in, settle_roles
from hpca_mode.errors import HpcaError

#: A folder's path, or a part of it.
Parts = tuple[str, ...]
#: The levels are offered as columns, under these names.
LEVEL = re.compile(r"folder([1-9]\d*)")
#: A folder that only keeps a large set of files apart.
SHARD = re.compile(r".*(part|shard|chunk|batch|fold|images)[ _-]?\d+", re.IGNORECASE)
_PICTURES = {"images", "image", "imgs", "img"}
_OVERLAYS = {"masks", "mask", "labels", "annotations", "segmentations", "segmentation", "ground_truth", "gt"}


def _overlays(folders: Iterable[Parts]) -> set[Parts]:
    """A folder of masks is known by the folder of images beside it. Alone, `mask` may well be a class."""
    above = {folder: [folder[: depth + 1] for depth in range(len(folder))] for folder in folders}
    beside = {one[:-1] for chain in above.values() for one in chain if one[-1].lower() in _PICTURES}
    return {key for key, chain in above.items() for one in chain if one[-1].lower() in _OVERLAYS and one[:-1] in beside}


def _unwrapped(folders: dict[Parts, Parts], classes: Iterable[str] = ()) -> dict[Parts, Parts]:
    """Without the folders that wrap everything, as unpacking an archive leaves them. A known class is never one."""
    while (
        len(tops := {parts[0] for parts in folders.values() if parts}) == 1
        and all(len(parts) != 1 for parts in folders.values())
        and tops.pop() not in classes
    ):
        folders = {folder: parts[1:] for folder, parts in folders.items()}
    return folders


def _splits_first(folders: dict[Parts, Parts]) -> dict[Parts, Parts]:
    """`cat/train` and `cat/test` are read as `train/cat` and `test/cat`."""
    for depth in range(max(map(len, folders.values()), default=0)):
        roles = [role_in(name) for name in {parts[depth] for parts in folders.values() if len(parts) > depth}]
        if "train" in roles and {"test", "validation"} & set(roles) and (not depth or roles.count(None) < 2):
            return {key: (*parts[depth:][:1], *parts[:depth], *parts[depth + 1 :]) for key, parts in folders.items()}
    return folders


def _split_roles(tops: dict[str, dict[Parts, Parts]], reading: LoadOptions, where: object) -> dict[str, str]:
    """None trains if the top folders are classes. `train` is a split if it holds classes, or is beside `test`."""

    def holds_classes(top: str) -> bool:
        return len({parts[0] for parts in _unwrapped(tops[top]).values() if parts}) > 1

    given = {name: role for name, role in reading.splits if name in tops}
    beside_classes = {name: role for name, role in given.items() if role in ("skip", "unlabelled")}
    if "class" in given.values():
        return beside_classes
    nested = [top for top in tops if role_in(top) not in (None, "unlabelled") and any(tops[top].values())]
    roles = {top: role for top in nested if (role := exact_role(top)) and role != "train"}
    all_named = all(map(role_in, tops)) or {"train", "test"} <= set(map(exact_role, tops))
    if given or all_named or any(map(holds_classes, nested)) or len(nested) > 1:
        roles = settle_roles(tops, given, where)
    if "train" in roles.values():
        return roles
    if lone := [top for top, role in roles.items() if role in ("test", "validation")]:
        raise HpcaError(
            f"{where} has a split folder {lone[0]!r} but none named 'train'; name it with --split FOLDER=train"
        )
    return beside_classes


def by_folders(folders: list[str], reading: LoadOptions, where: object, notes: list[str]) -> pd.DataFrame:
    """For each folder: its `label`, its `split` if one is stated, the `top` folder that states it, and its levels."""
    paths = [tuple(as_text(folder).split("/")) if folder else () for folder in folders]
    overlays, tops = _overlays(paths), dict[str, dict[Parts, Parts]]()
    below = _splits_first(_unwrapped({path: path for path in paths if path not in overlays}))
    for path, parts in below.items():
        if parts:
            tops.setdefault(parts[0], {})[path] = parts[1:]
    roles = _split_roles(tops, reading, where)
    if "train" not in roles.values():
        classes = {path: parts for path, parts in below.items() if parts and parts[0] not in roles}
        tops, roles = {top: tops[top] for top in roles} | {"": classes}, roles | {"": ""}
    elif len(roles) == 1 < len(tops) and not reading.splits:
        (top,) = roles
        notes.append(f"{top} is taken for a split; if it is a class like its neighbours, give --split {top}=class")
    level = int(match[1]) - 1 if (match := LEVEL.fullmatch(reading.label_column or "")) else 0
    places: dict[Parts, dict[str, str]] = {path: {"split": "overlay"} for path in overlays}
    known: set[str] = set()
    for top in sorted(tops, key=lambda top: roles.get(top) != "train"):
        role, levels = roles.get(top, "unknown"), _unwrapped(tops[top], known)
        trains = role in ("train", "")
        flat = not trains and {parts[0] for parts in levels.values() if parts} <= _PICTURES - known
        for path, parts in levels.items():
            unlabelled = bool(parts) and exact_role(parts[0]) == "unlabelled"
            places[path] = {f"{OTHER}folder{number + 1}": name for number, name in enumerate(parts)}
            label = places[path].pop(f"{OTHER}folder{level + 1}", "")
            places[path] |= {"label": "" if flat or unlabelled else label, "top": top}
            places[path]["split"] = "unlabelled" if trains and unlabelled else role
            known.update(parts[:1] if trains and not unlabelled else ())
    table = pd.DataFrame([places.get(path, {}) for path in paths])
    return table.reindex(columns=table.columns.union(["label", "split", "top"])).astype(object).fillna("")


def check_levels(rows: pd.DataFrame, reading: LoadOptions, where: object) -> None:
    """Refuses class folders below which another level could be the classes too."""
    rows = rows[rows.label != ""]
    for column in () if reading.label_column else rows.filter(like=f"{OTHER}folder"):
        names, level = rows[column], column.removeprefix(OTHER)
        distinct = set(names.unique()) - {""}
        if all(SHARD.fullmatch(name) or re.fullmatch(rf"{SUBJECT}[ _-]?\d+", name.lower()) for name in distinct):
            continue
        if level == reading.group_column or 2 * names.eq("").sum() >= len(names) or len(distinct) < 2:
            continue
        scored, training = names[rows.split.isin(("test", "validation"))], names[rows.split.isin(("train", ""))]
        if scored.isin(training).all() and not one_to_one(names, rows.label):
            raise HpcaError(
                f"{where}: the classes may be the folders {some(rows.label.unique(), 3)} (--label-column folder1), or "
                f"the folders {some(sorted(distinct), 3)} below them (--label-column {level}). If those hold one "
                f"subject each, give --group-column {level}"
            )
