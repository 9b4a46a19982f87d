"""The reader of .npz files, with keys such as `x_train` and `y_train`, or MedMNIST's `train_images`."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
from numpy.lib import format as npy_format

from hpca_mode.data import allocation
from hpca_mode.data.groups import ID_SUFFIX_PATTERN, SUBJECT_PATTERN, assign_groups
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import EXTRA_PREFIX, MANIFEST_HINT, Manifest, NeedsManifestError
from hpca_mode.data.pixels import channels_first
from hpca_mode.data.readers.archives import ZIP_ERRORS, make_damaged_file_error
from hpca_mode.data.readers.split_names import ROLE_CHOICES, assign_roles, check_split_flags, mentions_splits
from hpca_mode.data.split import UNLABELLED
from hpca_mode.data.text import find_missing_markers, format_list, to_text_cells
from hpca_mode.errors import HpcaError

#: Regular expressions for the words in a key that mean images ("x") and labels ("y").
_KEY_WORDS = {"x": "x|images?|imgs?|data", "y": "y|labels?|targets?"}


class NpzFile:
    """An .npz file whose arrays are read on demand. Unlike `numpy.load`, it memory-maps large arrays."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                self._members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        except ZIP_ERRORS as error:
            raise make_damaged_file_error(path, error) from error
        self.keys = list(self._members)

    def read(self, key: str) -> np.ndarray:
        """Return an array. Raise HpcaError if it is damaged, or holds pickled objects."""
        member = self._members[key]
        try:
            with zipfile.ZipFile(self.path) as archive, archive.open(member) as file:
                if member.file_size <= allocation.MAX_IN_MEMORY_BYTES:
                    return np.lib.format.read_array(file, allow_pickle=False)
                return _unpack_and_map(file, member.file_size, f"{self.path}: {key}")
        except ZIP_ERRORS as error:
            raise make_damaged_file_error(self.path, error) from error
        except HpcaError:
            raise  # It is a ValueError too, which the next clause would reword.
        except (ValueError, MemoryError) as error:
            is_pickled = "pickle" in str(error) or "Python objects" in str(error)
            cause = "holds pickled objects, which are never loaded" if is_pickled else f"is damaged ({error})"
            raise HpcaError(f"{self.path}: {key} {cause}; save it again as a plain numeric or string array") from error


def _unpack_and_map(file: IO[bytes], num_bytes: int, name: str) -> np.ndarray:
    """Copy an .npy file out of its archive, and map it. The copy has no name, so it disappears with the array."""
    parent = allocation.find_scratch_folder(num_bytes, name)
    is_version_1 = npy_format.read_magic(file) == (1, 0)
    read_header = npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0
    shape, is_fortran_order, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("Python objects cannot be loaded without allow_pickle")
    with tempfile.TemporaryFile(dir=parent) as unpacked:
        shutil.copyfileobj(file, unpacked, length=2**22)
        unpacked.flush()
        return np.memmap(unpacked, dtype, mode="r", shape=shape, order="F" if is_fortran_order else "C")


def parse_labels(values: np.ndarray, name: str, num_images: int) -> np.ndarray:
    """Return a vector of int64 or of strings, from labels that are N, N×1 or one-hot N×K. NaN becomes UNLABELLED.

    Raises:
        HpcaError: If there is not one label per image, or a label is neither a name nor a valid class number.
    """
    is_numeric = values.dtype.kind in "buif"
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and is_numeric and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
        values = values.argmax(1)
    if values.shape != (num_images,):
        raise HpcaError(f"{name} has shape {values.shape}, for {num_images} images; give one label per image")
    if values.dtype.kind in "US":
        return _to_strings(values)

    message = f"{name} must hold class names, or whole numbers from 0 (with −1 for an unlabelled image)"
    if not is_numeric:
        raise HpcaError(message)
    numbers = np.nan_to_num(values.astype(np.float64), nan=UNLABELLED)
    if (numbers % 1 != 0).any() or (numbers < -1).any() or (numbers > 2**63).any():
        raise HpcaError(message)
    if values.dtype.kind == "f":
        return numbers.astype(np.int64)
    return values.astype(np.int64)  # Large integers would lose digits in float64.


def _to_strings(values: np.ndarray) -> np.ndarray:
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values.astype(str)


def set_labels(manifest: Manifest, labels: list[np.ndarray], class_names: Sequence[str] | None, location: Path) -> None:
    """Fill in the manifest's `label` column with class names, and set the order of its classes.

    Args:
        manifest: A manifest that has its rows.
        labels: The result of `parse_labels` for each file, in the order of the rows.
        class_names: The name of each class number, if the source has a list. Otherwise a number is its own name.
        location: The source's path, for messages.
    """
    distinct_labels = {label for values in labels for label in np.unique(values).tolist()} - {UNLABELLED}
    if len(set(map(type, distinct_labels))) > 1:
        raise HpcaError(f"{location}: the labels are names in some splits, but numbers in others")

    if class_names is None:
        name_by_label = {label: str(label) for label in sorted(distinct_labels)}
        if all(isinstance(label, int) for label in distinct_labels):
            manifest.classes = tuple(name_by_label.values())  # In numeric order, so that 2 comes before 10.
    else:
        if len(set(class_names)) < len(class_names):
            raise HpcaError(f"{location}: `classes` has the same name twice")
        valid_names = {*class_names, *find_missing_markers(map(str, distinct_labels))}
        name_by_label = dict(enumerate(class_names)) | {name: name for name in valid_names}
        unknown_labels = distinct_labels - name_by_label.keys()
        if unknown_labels:
            raise HpcaError(
                f"{location}: the label {min(unknown_labels)!r} is not among the {len(class_names)} entries of "
                "`classes`"
            )
        manifest.classes = tuple(class_names)
        manifest.literal_labels = set(class_names)
    manifest.rows["label"] = [name_by_label.get(label, "") for values in labels for label in values.tolist()]


def group_keys_by_split(keys: Iterable[str]) -> dict[str, dict[str, str]]:
    """Return the keys of each split's images ("x") and labels ("y"). A key without a split's name is for training.

    For example, `X_valid` and `valid_labels` give `{"valid": {"x": "X_valid", "y": "valid_labels"}}`.
    """
    keys_by_split: dict[str, dict[str, str]] = {}
    for key in keys:
        for content, words in _KEY_WORDS.items():
            match = re.fullmatch(rf"(?:{words})(?:[_-](?P<after>.+))?|(?P<before>.+)[_-](?:{words})", key.lower())
            if match:
                split = match["after"] or match["before"] or "train"
                keys_by_split.setdefault(split, {}).setdefault(content, key)
                break
    return keys_by_split


def read_npz(path: Path, options: LoadOptions) -> Manifest:
    """Read an .npz file into a manifest, which holds its image arrays open."""
    archive = NpzFile(path)
    keys_by_split = group_keys_by_split(archive.keys)
    check_split_flags(options, {*keys_by_split, *archive.keys}, path)
    roles = assign_roles(keys_by_split, dict(options.splits), path)
    roles = {split: role for split, role in roles.items() if role != "skip"}
    used_keys = _find_required_keys(archive, keys_by_split, roles)

    manifest = Manifest(path.parent, files=[])
    tables = []
    labels = []
    unlabelled_last = sorted(roles, key=lambda split: roles[split] == "unlabelled")
    for file, split in enumerate(unlabelled_last):
        image_key = keys_by_split[split]["x"]
        images = channels_first(archive.read(image_key), f"{path}: {image_key}", options.channels)
        manifest.files.append(f"{path.name}/{image_key}")
        manifest.arrays[file] = images
        labels.append(_read_split_labels(archive, keys_by_split[split], split, roles[split], len(images)))

        table = pd.DataFrame({"file": file, "row": range(len(images)), "split": roles[split]})
        for key, column in _find_group_keys(archive.keys, split, options.group_column).items():
            table[EXTRA_PREFIX + column] = _read_groups(archive, key, len(images))
            used_keys.add(key)
            if column == "groups":
                manifest.group_column = column
        tables.append(table)
    manifest.rows = pd.concat(tables, ignore_index=True)

    class_names = None
    classes_key = next((key for key in archive.keys if key.lower() == "classes"), None)
    if classes_key:
        class_names = _to_strings(archive.read(classes_key)).ravel().tolist()
        used_keys.add(classes_key)
    set_labels(manifest, labels, class_names, path)

    manifest.left_out = {key: "not a key that is read" for key in archive.keys if key not in used_keys}
    _check_unused_keys(manifest, keys_by_split, roles, options, path)
    if manifest.left_out:
        manifest.notes.append(
            f"not used: {format_list(manifest.left_out)}; use --split NAME=ROLE to read x_NAME as a split, or "
            "--group-column to read another key as the groups"
        )
    return manifest


def _check_unused_keys(
    manifest: Manifest,
    keys_by_split: dict[str, dict[str, str]],
    roles: dict[str, str],
    options: LoadOptions,
    path: Path,
) -> None:
    """Raise an error if a key that is not read could hold the test images, or say which images they are."""
    if "test" in roles.values():
        return
    flags = dict(options.splits)
    for split, keys in keys_by_split.items():
        if split not in roles and split not in flags and len(keys) == 2:
            raise HpcaError(
                f"{path} has no test split, and {keys['x']} is not read. Say what it is for with --split "
                f"{split}=ROLE, {ROLE_CHOICES}"
            )
    if "validation" in roles.values():
        return
    split_keys = {key for keys in keys_by_split.values() for key in keys.values()}
    for key in manifest.left_out:
        if key not in (*flags, *split_keys) and mentions_splits(key):
            assign_groups(manifest, options.group_column or manifest.group_column)
            raise NeedsManifestError(
                f"{path}: {key} may hold the splits, and is not read. If it is not needed, use --split {key}=skip. "
                f"Alternatively, save the test images as x_test and y_test, or {MANIFEST_HINT}",
                draft=manifest,
            )


def _find_required_keys(archive: NpzFile, keys_by_split: dict[str, dict[str, str]], roles: dict[str, str]) -> set[str]:
    """Return the keys of the images and labels that these roles need. Raise HpcaError if one is missing."""
    required = [] if "train" in roles.values() else [("x", "train")]
    for split, role in roles.items():
        required.append(("x", split))
        if role != "unlabelled":
            required.append(("y", split))
    for content, split in required:
        if split not in roles or content not in keys_by_split[split]:
            raise HpcaError(f"{archive.path} has no {content}_{split}; it holds {', '.join(archive.keys) or 'nothing'}")
    return {keys_by_split[split][content] for content, split in required}


def _read_split_labels(archive: NpzFile, keys: dict[str, str], split: str, role: str, num_images: int) -> np.ndarray:
    if role == "unlabelled":
        return np.full(num_images, UNLABELLED, np.int64)
    values = archive.read(keys["y"])
    labels = parse_labels(values, f"{archive.path}: {keys['y']}", num_images)
    is_partly_labelled = 0 < np.sum(values == UNLABELLED) < num_images
    if role in ("test", "validation") and is_partly_labelled:
        raise HpcaError(
            f"{archive.path}: {split} images must all have labels (the label −1 marks an unlabelled image; if it is a "
            "class, number the classes from 0)"
        )
    return labels


def _find_group_keys(keys: list[str], split: str, group_column: str | None) -> dict[str, str]:
    """Return the keys that may hold a split's groups, each with its name as a column.

    For example, both `patient_id_train` and `train_patient_id` are the column `patient_id`. As with `x`, a key without
    a split's name is for training.
    """
    columns = {}
    for key in keys:
        column = re.sub(rf"^{re.escape(split)}[_-]|[_-]{re.escape(split)}$", "", key, flags=re.IGNORECASE)
        is_for_split = column != key or split == "train"
        names_subjects = re.fullmatch(f"{SUBJECT_PATTERN}({ID_SUFFIX_PATTERN})?", column.lower())
        if column and is_for_split and (column == group_column or names_subjects):
            columns[key] = column
    return columns


def _read_groups(archive: NpzFile, key: str, num_images: int) -> list[str]:
    values = archive.read(key)
    if values.size != num_images:
        raise HpcaError(f"{archive.path}: {key} has {values.size} entries, for {num_images} images; give one per image")
    return to_text_cells(values.ravel().tolist())
