"""An .npz with `x_train`, `y_train` and optionally `x_test`, `y_test`, `x_val`, `y_val`, `x_unlabelled`, `classes`."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from hpca_mode.data.dataset import UNLABELLED, Dataset, Split, assemble
from hpca_mode.data.pixels import as_images, check_fits, resize, unit_range, white_level
from hpca_mode.errors import HpcaError

_SUFFIXES = {"train": "train", "test": "test", "validation": "val"}
_KEYS = {"classes", "x_unlabelled"} | {f"{axis}_{suffix}" for axis in "xy" for suffix in _SUFFIXES.values()}


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """Nothing is unpickled."""
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            check_fits(sum(member.file_size for member in archive.infolist()), str(path))
            for member in archive.namelist():
                key = member.removesuffix(".npy")
                try:
                    with archive.open(member) as file:
                        arrays[key] = np.lib.format.read_array(file, allow_pickle=False)
                except (ValueError, MemoryError) as error:
                    cause = (
                        "holds pickled objects, which are never loaded"
                        if "pickle" in str(error)
                        else f"is damaged ({error})"
                    )
                    raise HpcaError(
                        f"{path}: {key} {cause}; save it again as a plain numeric or string array"
                    ) from error
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise HpcaError(f"{path} is cut off, or not an .npz ({error}); copy it or save it again") from error
    return arrays


def _labels(values: np.ndarray, name: str, count: int) -> np.ndarray:
    """Whole numbers or strings, from N, N×1 or one-hot N×K."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif (
        values.ndim == 2
        and values.dtype.kind in "buif"
        and np.isin(values, (0, 1)).all()
        and (values.sum(1) == 1).all()
    ):
        values = values.argmax(1)
    if values.shape != (count,):
        raise HpcaError(f"{name} has shape {values.shape}, for {count} images; give one label an image")
    if values.dtype.kind in "US":
        return _text(values)
    if (
        values.dtype.kind not in "buif"
        or not np.isfinite(values).all()
        or (values % 1 != 0).any()
        or int(values.min()) < -1
    ):
        raise HpcaError(f"{name} must hold names, or whole numbers from 0 (−1 for an unlabelled image)")
    return values.astype(np.int64)


def _text(values: np.ndarray) -> np.ndarray:
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values.astype(str)


def _number_classes(labels: dict[str, np.ndarray], given: np.ndarray | None, path: Path) -> tuple[str, ...]:
    """Turn `labels` into indices of the returned class names, in place."""
    if len({values.dtype.kind for values in labels.values()}) > 1:
        raise HpcaError(f"{path}: some splits have names as labels, and others numbers")
    found = [label for label in np.unique(np.concatenate(list(labels.values()))).tolist() if label != UNLABELLED]
    classes = tuple(map(str, found)) if given is None else tuple(_text(given).ravel().tolist())
    if len(set(classes)) < len(classes):
        raise HpcaError(f"{path}: classes names a class twice")
    values = found if given is None else classes if labels["train"].dtype.kind == "U" else range(len(classes))
    index = {value: number for number, value in enumerate(values)} | {UNLABELLED: UNLABELLED}
    if strays := [label for label in found if label not in index]:
        raise HpcaError(f"{path}: the label {strays[0]!r} is not among the {len(classes)} entries of classes")
    for role, split in labels.items():
        labels[role] = np.array([index[label] for label in split.tolist()], np.int64)
    return classes


def load_npz(path: Path, side: int | None = None) -> Dataset:
    stored = read_npz(path)
    arrays = {key.lower().replace("unlabeled", "unlabelled"): value for key, value in stored.items()}
    roles = {
        role: suffix
        for role, suffix in _SUFFIXES.items()
        if role == "train" or f"x_{suffix}" in arrays or f"y_{suffix}" in arrays
    }
    if missing := [key for suffix in roles.values() for key in (f"x_{suffix}", f"y_{suffix}") if key not in arrays]:
        raise HpcaError(f"{path} has no {missing[0]}; it holds {', '.join(stored) or 'nothing'}")
    images = {key: as_images(arrays[key], f"{path}: {key}") for key in sorted(_KEYS & arrays.keys()) if key[0] == "x"}
    floats = [key for key in images if arrays[key].dtype.kind == "f" and arrays[key].any()]
    if len({white_level(arrays[key], key) for key in floats}) > 1:
        raise HpcaError(
            f"{path}: some of {', '.join(floats)} run over 0–1 and others over 0–255; save them on one scale"
        )
    if side:
        images = {key: resize(values, side, side) for key, values in images.items()}
    labels = {
        role: _labels(arrays[f"y_{suffix}"], f"{path}: y_{suffix}", len(images[f"x_{suffix}"]))
        for role, suffix in roles.items()
    }
    classes = _number_classes(labels, arrays.get("classes"), path)
    splits = {role: Split(images[f"x_{suffix}"], labels[role]) for role, suffix in roles.items()}
    if (extra := images.get("x_unlabelled")) is not None:
        if extra.shape[1:] != splits["train"].shape:
            raise HpcaError(f"{path}: x_unlabelled and x_train differ in image shape")
        parts = [images["x_train"], extra]
        parts = parts if parts[0].dtype == extra.dtype else [unit_range(part) for part in parts]
        splits["train"] = Split(np.concatenate(parts), np.append(labels["train"], np.full(len(extra), UNLABELLED)))
    return assemble(
        path.stem,
        classes,
        splits,
        left_out={key: "not a key that is read" for key in arrays if key not in _KEYS},
    )
