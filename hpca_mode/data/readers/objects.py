"""Data handed over in Python → an .npz in the cache, which every worker of a run can open."""

import hashlib
import tempfile
from bisect import bisect_right
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hpca_mode.data.pixels import channels_first, resize
from hpca_mode.data.readers.arrays import keys_by_split
from hpca_mode.data.readers.split_names import exact_role
from hpca_mode.data.store import allocate, room_for, spans
from hpca_mode.errors import HpcaError

_FORMS = "a name, a path, (images, labels), a torch Dataset, or a mapping of `train` and `test` to either"
_KEYS = ("image", "img", "pixel_values", "images", "x"), ("label", "labels", "target", "targets", "y")
#: So many items are read twice, to find a random transform.
_PROBES = 128


def as_array(values: Any) -> np.ndarray:
    """Of a tensor on any device, a Pillow image, or whatever numpy takes."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        return np.asarray(values.float() if values.is_floating_point() and values.itemsize < 4 else values)
    if isinstance(values, Image.Image) and values.mode not in ("L", "RGB") and values.mode[0] not in "IF":
        values = values.convert("RGB")
    if (
        isinstance(values, list | tuple)
        and values
        and (hasattr(values[0], "detach") or isinstance(values[0], Image.Image))
    ):
        values = list(map(as_array, values))
    try:
        return np.asarray(values)
    except ValueError as error:
        raise HpcaError(f"the images must all have one shape ({error})") from error


def _pair(items: Any, number: int, trains: bool = False) -> tuple[np.ndarray, np.ndarray]:
    item = items[number]
    if isinstance(item, Mapping):
        image, label = (next((key for key in keys if key in item), None) for keys in _KEYS)
        if not image or (trains and not label):
            raise HpcaError(
                f"the Dataset's items have the keys {', '.join(map(str, item))}, and need `image` and `label`"
            )
        item = item[image], item.get(label)
    if not isinstance(item, tuple | list) or len(item) < 2 or item[0] is None:
        raise HpcaError(f"item {number} of the Dataset is not a pair of an image and a label")
    return as_array(item[0]), as_array(item[1])


def _origin(dataset: Any, number: int) -> Any:
    """The Dataset that an item comes from, through any `Subset` and `ConcatDataset`."""
    if hasattr(dataset, "dataset") and hasattr(dataset, "indices") and not hasattr(dataset, "classes"):
        return _origin(dataset.dataset, int(dataset.indices[number]))
    if hasattr(dataset, "cumulative_sizes") and not hasattr(dataset, "classes"):
        part = bisect_right(dataset.cumulative_sizes, number)
        return _origin(dataset.datasets[part], number - [0, *dataset.cumulative_sizes][part])
    return dataset


def _by_name(dataset: Any, labels: np.ndarray, classes: dict[str, int]) -> np.ndarray:
    """Renumbers the labels of a Dataset that names its classes as those in `classes`, to which it adds any new ones."""
    numbers: dict[int, list[int]] = {}
    for row in range(len(labels)):
        origin = _origin(dataset, row)
        if id(origin) not in numbers:
            features = getattr(origin, "features", None)  # Hugging Face keeps the names there.
            feature = features.get("label") if isinstance(features, Mapping) else None
            names = getattr(origin, "classes", getattr(feature, "names", None))
            # A `target_transform` may already have brought the labels into line with the training set's.
            if not isinstance(names, list | tuple) or (classes and getattr(origin, "target_transform", None)):
                names = []
            numbers[id(origin)] = [classes.setdefault(str(name), len(classes)) for name in names]
        if labels[row].size > 1:
            if numbers[id(origin)] not in ([], [*range(len(classes))]):
                raise HpcaError("Datasets with one-hot labels must have the same `classes`")
        elif labels.dtype.kind in "iuf" and 0 <= labels[row].item() < len(numbers[id(origin)]):
            labels[row] = numbers[id(origin)][int(labels[row].item())]
    return labels


def _gathered(dataset: Any, side: int | None, channels: str | None, trains: bool) -> tuple[np.ndarray, np.ndarray]:
    """A Dataset's pairs of image and label. One that cannot be indexed is listed first."""
    streams = any(kind.__name__ == "IterableDataset" for kind in type(dataset).__mro__)
    pairs = (
        dataset if hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__") and not streams else list(dataset)
    )
    for number in np.linspace(0, len(pairs) - 1, _PROBES if len(pairs) else 0).astype(int).tolist():
        if _pair(pairs, number)[0].tobytes() != _pair(pairs, number)[0].tobytes():
            transform = " ".join(str(getattr(_origin(dataset, number), "transform", None) or "its own code").split())
            raise HpcaError(
                f"item {number} of the Dataset differs each time that it is read, through {transform}. One draw would "
                "be frozen, for test images too. Remove the random transform, and augment with `hebbian.views`"
            )
    images, labels = np.empty(0), []
    for number in range(len(pairs)):
        image, label = _pair(pairs, number, trains)
        image = image[None]
        if side:
            image = resize(np.ascontiguousarray(channels_first(image, f"item {number}", channels)), side, side)
            image = image.transpose(0, 2, 3, 1) if channels == "last" else image
        if number == 0:
            images = allocate((len(pairs), *image.shape[1:]), image.dtype)
        if (image.shape[1:], image.dtype) != (images.shape[1:], images.dtype):
            raise HpcaError(
                f"item {number} of the Dataset is {image.dtype} of {image.shape[1:]}, and item 0 {images.dtype} of "
                f"{images.shape[1:]}; give image_size, or a transform that makes them alike"
            )
        images[number] = image[0]
        labels.append(label)
    return images, np.array(labels)


def _arrays(data: Any, side: int | None, channels: str | None) -> dict[str, np.ndarray]:
    if (
        isinstance(data, tuple | list)
        and len(data) in (2, 4)
        and isinstance(data[0], np.ndarray | list | tuple) | hasattr(data[0], "detach")
    ):
        nested = len(data) == 2 and all(isinstance(one, tuple) and len(one) == 2 for one in data)
        keys = ("train", "test") if nested else ("x_train", "y_train", "x_test", "y_test")
        data = dict(zip(keys, data, strict=False))
    elif isinstance(data, tuple) and len(data) == 2:
        data = {"train": data[0], "test": data[1]}
    arrays, classes = {}, dict[str, int]()
    parts = data if isinstance(data, Mapping) else {"train": data}
    for key, value in sorted(parts.items(), key=lambda part: exact_role(str(part[0])) != "train"):
        if not exact_role(str(key)):
            arrays[str(key)] = as_array(value)
        elif isinstance(value, tuple) and len(value) == 2:
            arrays[f"x_{key}"], arrays[f"y_{key}"] = map(as_array, value)
        elif isinstance(value, np.ndarray) or not (hasattr(value, "__getitem__") or hasattr(value, "__iter__")):
            raise HpcaError(f"`data` must be {_FORMS}, not {type(value).__name__}")
        else:
            arrays[f"x_{key}"], labels = _gathered(value, side, channels, exact_role(key) == "train")
            arrays[f"y_{key}"] = labels if exact_role(key) == "unlabelled" else _by_name(value, labels, classes)
    return ({"classes": np.array(list(classes))} if classes else {}) | arrays


def as_source(data: Any, side: int | None = None, channels: str | None = None, groups: Any = None) -> str:
    """`groups` has an entry for each training image, or is a mapping of splits to such entries."""
    arrays, digest = _arrays(data, side, channels), hashlib.sha256()
    splits = {exact_role(split) or split: split for split in keys_by_split(arrays)}
    for name, values in (
        groups if isinstance(groups, Mapping) else {} if groups is None else {"train": groups}
    ).items():
        if not (split := splits.get(exact_role(name) or name)):
            raise HpcaError(f"`groups` has {name!r}, and `data` has no such split")
        arrays[f"groups_{split}"] = as_array(values)
    # Names from a table come as Python objects, which are never stored.
    arrays = {key: one.astype(str) if one.dtype == object and one.ndim == 1 else one for key, one in arrays.items()}
    for key, values in sorted(arrays.items()):
        if values.dtype == object or values.ndim == 0:
            raise HpcaError(f"`data`: {key} must be an array of numbers or names")
        digest.update(ascii((key, values.dtype.str, values.shape)).encode())
        for span in spans(len(values), values[:1].size):
            digest.update(values[span].tobytes())
    folder = room_for(sum(values.nbytes for values in arrays.values()), "the arrays") / "arrays"
    path = folder / f"arrays-{digest.hexdigest()[:12]}.npz"
    if not path.exists():
        folder.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            np.savez(Path(scratch, "draft.npz"), **arrays)  # type: ignore[arg-type]
            Path(scratch, "draft.npz").replace(path)
    return str(path)
