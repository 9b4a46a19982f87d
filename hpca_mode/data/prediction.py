"""Reading the images that a saved model is given: files, folders and arrays, converted to the model's format."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpca_mode.data.images import EncodedImage, read_images
from hpca_mode.data.pixels import MAX_COLOUR_CHANNELS, apply_scale, channels_first, concatenate_images, convert_shape
from hpca_mode.data.readers.arrays import NpzFile, group_keys_by_split, parse_labels
from hpca_mode.data.readers.listing import FileListing
from hpca_mode.data.scale import PixelScale
from hpca_mode.data.text import normalize_unicode
from hpca_mode.errors import HpcaError


@dataclass(frozen=True)
class InputFormat:
    """The image shape (C, H, W), the pixel scale and the classes of the data that a model was trained on."""

    shape: tuple[int, int, int]
    scale: PixelScale
    classes: tuple[str, ...] = ()

    def convert(self, values: np.ndarray, name: str) -> np.ndarray:
        """Convert an array of one or more images to N×C×H×W in this shape and scale. `name` is for messages."""
        channels, height, width = self.shape
        is_single_image = values.shape in ((height, width), (channels, height, width), (height, width, channels))
        if is_single_image:
            values = values[None]
        images = channels_first(values, name, self._find_channel_axis(values.shape))
        return convert_shape(apply_scale(images, self.scale, name), self.shape, name)

    def _find_channel_axis(self, array_shape: tuple[int, ...]) -> str | None:
        """Return "first" or "last" if the model's shape shows where a batch has its channels, and otherwise None."""
        if len(array_shape) != 4:
            return None
        channels, height, width = self.shape
        may_be_first = array_shape[1] == channels
        may_be_last = array_shape[3] == channels
        if channels <= MAX_COLOUR_CHANNELS or may_be_first == may_be_last:
            # The number of channels does not decide it, so the whole shape must match.
            may_be_first = array_shape[1:] == (channels, height, width)
            may_be_last = array_shape[1:] == (height, width, channels)
        if may_be_first == may_be_last:
            return None
        return "first" if may_be_first else "last"


@dataclass
class PredictionImages:
    """The images that were read for a model, with a name and perhaps a true class for each."""

    names: list[str] = field(default_factory=list)
    #: The class that each image's folder or array gives it, or None if that is not one of the model's classes.
    labels: list[str | None] = field(default_factory=list)
    #: The reason for each file that could not be read, by its path.
    failed: dict[str, str] = field(default_factory=dict)
    #: The images of each path that was given.
    parts: list[np.ndarray] = field(default_factory=list)

    @property
    def images(self) -> np.ndarray:
        """All the images, N×C×H×W."""
        return concatenate_images(self.parts)


class _ArrayFile(NamedTuple):
    """The images of an .npy or .npz file, with its labels and its list of classes if it has them."""

    name: str
    images: np.ndarray
    labels: np.ndarray | None = None
    classes: list[str] | None = None


def read_prediction_images(paths: list[Path], input_format: InputFormat) -> PredictionImages:
    """Read image files, folders of them, and .npy or .npz files, in the order given.

    Raises:
        HpcaError: If a path does not exist, an array is invalid, or no image at all can be read.
    """
    result = PredictionImages()
    for path in paths:
        if not path.exists():
            raise HpcaError(f"{path} does not exist")
        if path.suffix.lower() == ".npy":
            _add_array(result, _read_npy(path), input_format)
        elif path.suffix.lower() == ".npz":
            _add_array(result, _read_npz(path), input_format)
        else:
            _add_image_files(result, path, input_format)
    if result.names:
        return result
    if result.failed:
        name, reason = next(iter(result.failed.items()))
        raise HpcaError(f"{name} is {reason}")
    raise HpcaError(f"there are no images in {paths[0]}")


def _add_image_files(result: PredictionImages, path: Path, input_format: InputFormat) -> None:
    files = [path / name for name in FileListing(path).images] if path.is_dir() else [path]
    image_files = (EncodedImage(name=str(file), source=str(file)) for file in files)
    decoded = read_images(image_files, len(files), input_format.shape, input_format.scale)
    result.parts.append(decoded.images)
    result.failed |= decoded.failed
    for file, was_read in zip(files, decoded.was_read, strict=True):
        if was_read:
            result.names.append(str(file))
            result.labels.append(_find_class_folder(file, input_format.classes))


def _find_class_folder(file: Path, classes: tuple[str, ...]) -> str | None:
    """Return the class that the file's folder, or else the folder above that, is named after."""
    for folder in reversed(file.parent.parts[-2:]):
        name = normalize_unicode(folder)
        if name in classes:
            return name
    return None


def _read_npy(path: Path) -> _ArrayFile:
    try:
        return _ArrayFile(str(path), np.load(path, mmap_mode="r", allow_pickle=False))
    except (ValueError, EOFError) as error:
        raise HpcaError(f"{path} is cut off, or holds pickled objects; save it again as a numeric array") from error


def _read_npz(path: Path) -> _ArrayFile:
    """Read the file's test images, or its training images if it has no other split, or its only array."""
    archive = NpzFile(path)
    keys_by_split = group_keys_by_split(archive.keys)
    only_train = list(keys_by_split) == ["train"]
    split_keys = keys_by_split.get("train" if only_train else "test", {})
    if len(archive.keys) != 1 and "x" not in split_keys:
        raise HpcaError(f"{path} should hold one array, or x_test, but it holds {', '.join(archive.keys) or 'nothing'}")
    image_key = split_keys.get("x", archive.keys[0])
    name = f"{path}:{image_key}"
    images = archive.read(image_key)
    if "y" not in split_keys:
        return _ArrayFile(name, images)
    try:
        labels = parse_labels(archive.read(split_keys["y"]), name, len(images))
        classes = archive.read("classes").astype(str).ravel().tolist() if "classes" in archive.keys else None
    except HpcaError:
        return _ArrayFile(name, images)  # The images can be classified without their labels.
    return _ArrayFile(name, images, labels, classes)


def _add_array(result: PredictionImages, file: _ArrayFile, input_format: InputFormat) -> None:
    images = input_format.convert(file.images, file.name)
    result.parts.append(images)
    result.names += [f"{file.name}[{row}]" for row in range(len(images))]
    if file.labels is None:
        result.labels += [None] * len(images)
    else:
        result.labels += _match_classes(file.labels, file.classes, input_format.classes)


def _match_classes(
    labels: np.ndarray, file_classes: list[str] | None, model_classes: tuple[str, ...]
) -> list[str | None]:
    """Return the model's class for each label, or None if it has no such class.

    A numeric label is an index into the file's list of classes. Without such a list it is an index into the model's
    classes, unless those are named by the numbers themselves.
    """
    names = labels.astype(str).tolist()
    is_numeric = labels.dtype.kind != "U"
    if is_numeric and (file_classes or set(names).isdisjoint(model_classes)):
        class_by_number = dict(enumerate(file_classes or model_classes))
        names = [class_by_number.get(number) for number in labels.tolist()]
    return [name if name in model_classes else None for name in names]
