"""Saving data that is passed in Python (arrays, tensors or torch Datasets) as an .npz file in the cache.

Every worker of a run can then open it, like any other path. Tensors and Datasets are recognised by their attributes,
so that this module does not import torch.
"""

import hashlib
import tempfile
from bisect import bisect_right
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hpca_mode.data.allocation import allocate, chunk_slices, find_scratch_folder
from hpca_mode.data.pixels import channels_first, resize
from hpca_mode.data.readers.arrays import group_keys_by_split
from hpca_mode.data.readers.split_names import match_role
from hpca_mode.errors import HpcaError

#: The keys under which a Dataset's item may hold its image and its label, if it is a mapping.
_IMAGE_KEYS = ("image", "img", "pixel_values", "images", "x")
_LABEL_KEYS = ("label", "labels", "target", "targets", "y")
#: The number of a Dataset's items that are read twice, to detect a random transform.
_ITEMS_TO_READ_TWICE = 128


def to_numpy(values: Any) -> np.ndarray:
    """Convert a tensor on any device, a Pillow image, a list of those, or anything that numpy accepts, to an array."""
    if _is_tensor(values):
        tensor = values.detach().cpu()
        if tensor.is_floating_point() and tensor.itemsize < 4:
            tensor = tensor.float()  # numpy has no bfloat16.
        return np.asarray(tensor)
    if isinstance(values, Image.Image):
        is_grey_or_rgb = values.mode in ("L", "RGB") or values.mode[0] in "IF"
        if not is_grey_or_rgb:
            values = values.convert("RGB")
    elif isinstance(values, list | tuple) and values and (_is_tensor(values[0]) or isinstance(values[0], Image.Image)):
        values = [to_numpy(value) for value in values]
    try:
        return np.asarray(values)
    except ValueError as error:
        raise HpcaError(f"the images must all have the same shape ({error})") from error


def save_as_npz(data: Any, image_size: int | None = None, channels: str | None = None, groups: Any = None) -> str:
    """Save the data in the cache, under a name that depends only on its content, and return the file's path.

    Args:
        data: `(images, labels)`, a torch Dataset, a pair of either for training and testing, a mapping from split
            names to either, four arrays `(x_train, y_train, x_test, y_test)`, or a mapping with an .npz file's keys.
        image_size: The side to which a Dataset's images are resized as they are read.
        channels: The position of the channel axis in a Dataset's images, "first" or "last".
        groups: A group for each training image, or a mapping from split names to such sequences.

    Raises:
        HpcaError: If the data has none of these forms, or a Dataset has a random transform.
    """
    arrays = _convert_to_arrays(data, image_size, channels)
    if groups is not None:
        arrays |= _convert_groups(groups, list(arrays))
    for key, values in arrays.items():
        if values.dtype == object and values.ndim == 1:
            arrays[key] = values.astype(str)  # pandas holds names as Python objects, which would have to be pickled.

    digest = _hash_arrays(arrays)
    folder = find_scratch_folder(sum(values.nbytes for values in arrays.values()), "the arrays") / "arrays"
    path = folder / f"arrays-{digest[:12]}.npz"
    if not path.exists():
        folder.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as temporary_folder:
            draft = Path(temporary_folder, "draft.npz")
            np.savez(draft, **arrays)  # type: ignore[arg-type]
            draft.replace(path)
    return str(path)


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2


def _hash_arrays(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for key, values in sorted(arrays.items()):
        if values.dtype == object or values.ndim == 0:
            raise HpcaError(f"`data`: {key} must be an array of numbers or names")
        digest.update(ascii((key, values.dtype.str, values.shape)).encode())
        for rows in chunk_slices(len(values), values[:1].size):
            digest.update(values[rows].tobytes())
    return digest.hexdigest()


def _convert_groups(groups: Any, data_keys: list[str]) -> dict[str, np.ndarray]:
    """Return the groups under keys such as `groups_val`, with each split spelled as it is in `data_keys`."""
    if not isinstance(groups, Mapping):
        groups = {"train": groups}
    split_by_role = {match_role(split) or split: split for split in group_keys_by_split(data_keys)}
    arrays = {}
    for name, values in groups.items():
        split = split_by_role.get(match_role(name) or name)
        if not split:
            raise HpcaError(f"`groups` has {name!r}, but `data` has no such split")
        arrays[f"groups_{split}"] = to_numpy(values)
    return arrays


def _convert_to_mapping(data: Any) -> Mapping[Any, Any]:
    """Return the data as a mapping, whose keys are either split names or an .npz file's keys."""
    if isinstance(data, Mapping):
        return data
    if isinstance(data, tuple | list) and len(data) in (2, 4):
        if len(data) == 2 and all(map(_is_pair, data)):
            return {"train": data[0], "test": data[1]}
        if isinstance(data[0], np.ndarray | list | tuple) or _is_tensor(data[0]):
            return dict(zip(("x_train", "y_train", "x_test", "y_test"), data, strict=False))
    if _is_pair(data):
        return {"train": data[0], "test": data[1]}
    return {"train": data}


def _convert_to_arrays(data: Any, image_size: int | None, channels: str | None) -> dict[str, np.ndarray]:
    """Return the data as arrays with an .npz file's keys."""
    arrays = {}
    class_names: dict[int, str] = {}
    # The training split comes first, so that its classes keep their numbers.
    for key, value in sorted(_convert_to_mapping(data).items(), key=lambda item: match_role(str(item[0])) != "train"):
        role = match_role(str(key))
        if not role:
            arrays[str(key)] = to_numpy(value)
            continue
        if _is_pair(value):
            images, labels = map(to_numpy, value)
        elif _could_be_dataset(value):
            images, labels = _read_dataset(value, image_size, channels, needs_labels=role == "train")
            if role != "unlabelled":
                _name_labels(value, labels, class_names)
        else:
            raise HpcaError(
                "`data` must be a name, a path, (images, labels), a torch Dataset, or a mapping of `train` and `test` "
                f"to either of those two, not {type(value).__name__}"
            )
        arrays[f"x_{key}"] = images
        arrays[f"y_{key}"] = labels
    # If a `target_transform` leaves some numbers out, the labels are their own names.
    if class_names and max(class_names) < len(class_names):
        return {"classes": np.array([class_names[number] for number in sorted(class_names)])} | arrays
    return arrays


def _could_be_dataset(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and (hasattr(value, "__getitem__") or hasattr(value, "__iter__"))


def _read_dataset(
    dataset: Any, image_size: int | None, channels: str | None, needs_labels: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Read every item of a Dataset, and return the images and the labels as two arrays."""
    is_iterable_style = any(base.__name__ == "IterableDataset" for base in type(dataset).__mro__)
    is_map_style = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__") and not is_iterable_style
    items = dataset if is_map_style else list(dataset)
    _check_is_deterministic(dataset, items)

    images = np.empty(0)
    labels = []
    for index in range(len(items)):
        image, label = _read_item(items, index, needs_labels)
        if image_size:
            image = _resize_item(image, image_size, channels, f"item {index}")
        if index == 0:
            images = allocate((len(items), *image.shape), image.dtype)
        if image.shape != images.shape[1:] or image.dtype != images.dtype:
            raise HpcaError(
                f"item {index} of the Dataset is {image.dtype} of shape {image.shape}, but item 0 is {images.dtype} of "
                f"shape {images.shape[1:]}; give image_size, or a transform that makes them the same"
            )
        images[index] = image
        labels.append(label)
    return images, np.array(labels)


def _resize_item(image: np.ndarray, image_size: int, channels: str | None, name: str) -> np.ndarray:
    batch = np.ascontiguousarray(channels_first(image[None], name, channels))
    resized = resize(batch, image_size, image_size)[0]
    # The saved array will be read with the same `channels`, so it must keep that layout.
    return resized.transpose(1, 2, 0) if channels == "last" else resized


def _read_item(items: Any, index: int, needs_label: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the image and the label of one item, which is a pair or a mapping."""
    item = items[index]
    if isinstance(item, Mapping):
        image_key = next((key for key in _IMAGE_KEYS if key in item), None)
        label_key = next((key for key in _LABEL_KEYS if key in item), None)
        if not image_key or (needs_label and not label_key):
            raise HpcaError(
                f"the Dataset's items have the keys {', '.join(map(str, item))}, but need `image` and `label`"
            )
        item = (item[image_key], item.get(label_key))
    if not isinstance(item, tuple | list) or len(item) < 2 or item[0] is None:
        raise HpcaError(f"item {index} of the Dataset is not a pair of an image and a label")
    return to_numpy(item[0]), to_numpy(item[1])


def _check_is_deterministic(dataset: Any, items: Any) -> None:
    """Raise HpcaError if an image differs between two readings, since each image is read only once for a run."""
    if not len(items):
        return
    for index in np.linspace(0, len(items) - 1, _ITEMS_TO_READ_TWICE).astype(int).tolist():
        first_image, _ = _read_item(items, index)
        first_bytes = first_image.tobytes()  # The Dataset may reuse its buffer.
        second_image, _ = _read_item(items, index)
        if first_bytes != second_image.tobytes():
            transform = getattr(_find_base_dataset(dataset, index), "transform", None) or "its own code"
            raise HpcaError(
                f"item {index} of the Dataset changes each time it is read, because of "
                f"{' '.join(str(transform).split())}. Each image is read only once, so one random draw would be used "
                "throughout, even for testing. Remove the random transform, and augment with `hebbian.views`"
            )


def _find_base_dataset(dataset: Any, index: int) -> Any:
    """Return the Dataset that an item comes from, looking through any `Subset` and `ConcatDataset`."""
    if hasattr(dataset, "classes"):
        return dataset
    if hasattr(dataset, "dataset") and hasattr(dataset, "indices"):
        return _find_base_dataset(dataset.dataset, int(dataset.indices[index]))
    if hasattr(dataset, "cumulative_sizes"):
        part = bisect_right(dataset.cumulative_sizes, index)
        part_start = dataset.cumulative_sizes[part - 1] if part else 0
        return _find_base_dataset(dataset.datasets[part], index - part_start)
    return dataset


def _get_class_names(dataset: Any) -> list[str]:
    """Return the class names of a torchvision or Hugging Face Dataset, or an empty list if it has none."""
    features = getattr(dataset, "features", None)
    label_feature = features.get("label") if isinstance(features, Mapping) else None
    names = getattr(dataset, "classes", getattr(label_feature, "names", None))
    if not isinstance(names, list | tuple):
        return []
    # torchvision labels an image by `class_to_idx`, which a subclass may give another order than `classes` has.
    numbers = getattr(dataset, "class_to_idx", None)
    if isinstance(numbers, Mapping) and set(numbers) == set(names):
        names = sorted(names, key=numbers.__getitem__) if set(numbers.values()) == set(range(len(names))) else []
    return [str(name) for name in names]


def _name_labels(dataset: Any, labels: np.ndarray, class_names: dict[int, str]) -> None:
    """Renumber a Dataset's labels in place, so that a class name has the same number in every Dataset.

    `class_names` has the name of each number that has been given so far. New classes are added to it.
    """
    new_numbers_by_base: dict[int, list[int]] = {}
    for index in range(len(labels)):
        base = _find_base_dataset(dataset, index)
        if id(base) not in new_numbers_by_base:
            if getattr(base, "target_transform", None):
                # Its labels stay as they are, since the transform may have brought them into line with the others.
                _add_transformed_classes(base, class_names)
                new_numbers_by_base[id(base)] = []
            else:
                new_numbers_by_base[id(base)] = _add_classes(_get_class_names(base), class_names)
        new_numbers = new_numbers_by_base[id(base)]

        is_one_hot = labels[index].size > 1
        if is_one_hot:
            if new_numbers and new_numbers != list(range(len(class_names))):
                raise HpcaError("Datasets with one-hot labels must have the same `classes`")
        elif labels.dtype.kind in "iuf" and 0 <= labels[index].item() < len(new_numbers):
            labels[index] = new_numbers[int(labels[index].item())]


def _add_classes(names: list[str], class_names: dict[int, str]) -> list[int]:
    """Return the number of each name. A name that is not in `class_names` is added, with the next number."""
    numbers = {name: number for number, name in class_names.items()}
    next_number = max(class_names, default=-1) + 1
    for number, name in enumerate((name for name in dict.fromkeys(names) if name not in numbers), next_number):
        class_names[number] = name
    numbers = {name: number for number, name in class_names.items()}
    return [numbers[name] for name in names]


def _add_transformed_classes(dataset: Any, class_names: dict[int, str]) -> None:
    """Name the labels that a `target_transform` returns. A label that stands for several classes is its own name."""
    names_by_label: dict[int, list[str]] = {}
    for number, name in enumerate(_get_class_names(dataset)):
        try:
            value = to_numpy(dataset.target_transform(number))
        except (LookupError, ValueError):
            continue  # The transform need not know a class that a `Subset` leaves out.
        if value.dtype.kind not in "biuf":
            return  # The labels are names already.
        label = int(value.argmax() if value.size > 1 else value.item())
        names_by_label.setdefault(label, []).append(name)
    for label, names in names_by_label.items():
        if label >= 0 and label not in class_names:
            is_named = len(names) == 1 and not names[0].isdigit() and names[0] not in class_names.values()
            class_names[label] = names[0] if is_named else str(label)
