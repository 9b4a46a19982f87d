"""Named arrays: `x_train`, `y_train` and the like, or MedMNIST's `train_images` and `train_labels`."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hpca_mode.data import store
from hpca_mode.data.dataset import UNLABELLED
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import ID, OTHER, SUBJECT, Manifest, as_cells, missing_values, some
from hpca_mode.data.pixels import channels_first
from hpca_mode.data.readers.listing import ZIP_FAULTS, cut_off
from hpca_mode.data.readers.split_names import check_names, settle_roles
from hpca_mode.errors import HpcaError

_AXES = {"x": "x|images?|imgs?|data", "y": "y|labels?|targets?"}


class Npz:
    """Reads an array only when it is asked for, and unpickles nothing. A large array is unpacked and mapped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                self.members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        except ZIP_FAULTS as error:
            raise cut_off(path, error) from error

    def read(self, key: str) -> np.ndarray:
        member = self.members[key]
        try:
            with zipfile.ZipFile(self.path) as archive, archive.open(member) as file:
                if member.file_size <= store.MAPPED:
                    return np.lib.format.read_array(file, allow_pickle=False)
                folder = store.room_for(member.file_size, f"{self.path}: {key}")
                with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
                    with Path(scratch, "array.npy").open("wb") as unpacked:
                        shutil.copyfileobj(file, unpacked, 2**22)
                    return np.load(unpacked.name, mmap_mode="r", allow_pickle=False)
        except ZIP_FAULTS as error:
            raise cut_off(self.path, error) from error
        except HpcaError:
            raise
        except (ValueError, MemoryError) as error:
            pickled = "pickle" in str(error) or "Python objects" in str(error)
            cause = "holds pickled objects, which are never loaded" if pickled else f"is damaged ({error})"
            raise HpcaError(f"{self.path}: {key} {cause}; save it again as a plain numeric or string array") from error


def read_labels(values: np.ndarray, name: str, count: int) -> np.ndarray:
    """Whole numbers or strings, from N, N×1 or one-hot N×K."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and values.dtype.kind in "buif" and np.isin(values, (0, 1)).all() and all(values.sum(1) == 1):
        values = values.argmax(1)
    if values.shape != (count,):
        raise HpcaError(f"{name} has shape {values.shape}, for {count} images; give one label an image")
    if values.dtype.kind in "US":
        return _text(values)
    numbers = np.nan_to_num(values.astype(np.float64), nan=UNLABELLED) if values.dtype.kind in "buif" else None
    if numbers is None or (numbers % 1 != 0).any() or ((numbers < -1) | (numbers > 2**63)).any():
        raise HpcaError(f"{name} must hold names, or whole numbers from 0 (−1 for an unlabelled image)")
    return (numbers if values.dtype.kind == "f" else values).astype(np.int64)


def _text(values: np.ndarray) -> np.ndarray:
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values.astype(str)


def name_labels(manifest: Manifest, labels: list[np.ndarray], given: Sequence[str] | None, where: object) -> None:
    """Gives the manifest's rows these labels, by name. `given` names the numbers, and sets the order of the classes."""
    found = {label for values in labels for label in np.unique(values).tolist()} - {UNLABELLED}
    if len(set(map(type, found))) > 1:
        raise HpcaError(f"{where}: some splits have names as labels, and others numbers")
    names = {label: str(label) for label in sorted(found)}
    if given is not None:
        if len(set(given)) < len(given):
            raise HpcaError(f"{where}: classes names a class twice")
        blanks = missing_values(names.values())
        names = dict(enumerate(given)) | {name: name for name in (*given, *blanks)}
        if strays := sorted(found - names.keys()):
            raise HpcaError(f"{where}: the label {strays[0]!r} is not among the {len(given)} entries of classes")
        manifest.classes, manifest.certain = tuple(given), set(given)
    elif all(isinstance(label, int) for label in found):
        manifest.classes = tuple(names.values())
    manifest.rows["label"] = [names.get(label, "") for values in labels for label in values.tolist()]


def keys_by_split(keys: Iterable[str]) -> dict[str, dict[str, str]]:
    """`X_valid` and `valid_labels` → {"valid": {"x": "X_valid", "y": "valid_labels"}}. A bare `x` is for training."""
    found: dict[str, dict[str, str]] = {}
    for key in keys:
        for axis, words in _AXES.items():
            if match := re.fullmatch(rf"(?:{words})(?:[_-](.+))?|(.+)[_-](?:{words})", key.lower()):
                found.setdefault(match[1] or match[2] or "train", {}).setdefault(axis, key)
                break
    return found


def _groups_name(key: str, split: str, reading: LoadOptions) -> str | None:
    """`patient_id`, of `patient_id_train` or `train_patient_id`. As with `x`, a bare name is for training."""
    name = re.sub(rf"^{re.escape(split)}[_-]|[_-]{re.escape(split)}$", "", key, flags=re.IGNORECASE)
    wanted = name == reading.group_column or re.fullmatch(f"{SUBJECT}({ID})?", name.lower())
    return name if wanted and (name != key or split == "train") else None


def read_npz(path: Path, reading: LoadOptions) -> Manifest:
    archive, manifest = Npz(path), Manifest(path.parent, [])
    keys, named = list(archive.members), keys_by_split(archive.members)
    check_names(reading, named, path)
    roles = {split: role for split, role in settle_roles(named, dict(reading.splits), path).items() if role != "skip"}
    needed = [(axis, split) for split, role in roles.items() for axis in ("x" if role == "unlabelled" else "xy")]
    for axis, split in needed if "train" in roles.values() else [("x", "train")]:
        if split not in roles or axis not in named[split]:
            raise HpcaError(f"{path} has no {axis}_{split}; it holds {', '.join(keys) or 'nothing'}")
    classes = next((key for key in keys if key.lower() == "classes"), None)
    used, parts, labels = {classes, *(named[split][axis] for axis, split in needed)}, [], []
    for number, split in enumerate(sorted(roles, key=lambda split: roles[split] == "unlabelled")):
        x, y = named[split]["x"], named[split].get("y")
        manifest.files.append(f"{path.name}/{x}")
        manifest.arrays[number] = channels_first(archive.read(x), f"{path}: {x}", reading.channels)
        count = len(manifest.arrays[number])
        parts.append(pd.DataFrame({"file": number, "row": range(count), "split": roles[split]}))
        values = archive.read(y) if y and y in used else np.full(count, UNLABELLED)
        labels.append(read_labels(values, f"{path}: {y}", count))
        if roles[split] in ("test", "validation") and 0 < np.sum(values == UNLABELLED) < count:
            raise HpcaError(
                f"{path}: {split} images must all have labels (the label −1 marks an unlabelled image; if it is a "
                "class, number the classes from 0)"
            )
        for key in keys:
            if name := _groups_name(key, split, reading):
                if (values := archive.read(key)).size != count:
                    raise HpcaError(f"{path}: {key} has {values.size} entries, for {count} images; give one an image")
                parts[-1][OTHER + name] = as_cells(values.ravel().tolist())
                manifest.group_column = name if name == "groups" else manifest.group_column
                used.add(key)
    manifest.rows = pd.concat(parts, ignore_index=True)
    name_labels(manifest, labels, _text(archive.read(classes)).ravel().tolist() if classes else None, path)
    manifest.left_out = {key: "not a key that is read" for key in keys if key not in used}
    if manifest.left_out:
        manifest.notes.append(
            f"not used: {some(manifest.left_out)}; --split NAME=ROLE takes x_NAME, and --group-column any other key"
        )
    return manifest
