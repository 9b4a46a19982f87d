"""The IMAGES of `predict` and `embed`: files, folders and arrays, brought to a model's shape and scale."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hpca_mode.data.images import read_images
from hpca_mode.data.manifest import as_text
from hpca_mode.data.pixels import channels_first, joined, on_scale, resize, with_channels
from hpca_mode.data.readers.arrays import Npz, keys_by_split, read_labels
from hpca_mode.data.readers.listing import Listing
from hpca_mode.data.scale import Scale
from hpca_mode.errors import HpcaError


@dataclass(frozen=True)
class Intake:
    """What a model takes."""

    shape: tuple[int, int, int]
    scale: Scale
    classes: tuple[str, ...] = ()

    def array(self, values: np.ndarray, name: str) -> np.ndarray:
        shape, axis = self.shape, None
        # An array of a single image has the model's sides, and no axis of images.
        if values.shape in (shape[1:], shape, (*shape[1:], shape[0])):
            values = values[None]
        if values.ndim == 4 and (values.shape[1] == shape[0]) != (values.shape[3] == shape[0]) and shape[0] > 4:
            axis = "first" if values.shape[1] == shape[0] else "last"
        images = on_scale(channels_first(values, name, axis or self._axis(values.shape[1:])), self.scale, name)
        return with_channels(resize(images, *shape[1:]), shape[0], name)

    def _axis(self, found: tuple[int, ...]) -> str | None:
        first, last = found == self.shape, found == (*self.shape[1:], self.shape[0])
        return None if first == last else "first" if first else "last"


@dataclass
class ToPredict:
    names: list[str] = field(default_factory=list)
    #: The class that an image's folder or its array's labels give it, if that is one of the model's.
    labels: list[str | None] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    parts: list[np.ndarray] = field(default_factory=list)

    @property
    def images(self) -> np.ndarray:
        return joined(self.parts)


def _classes(values: np.ndarray, given: list[str] | None, classes: tuple[str, ...]) -> list[str | None]:
    """Labels are names, or places in the file's own list of classes. Without a list, places in the model's."""
    names = values.astype(str).tolist()
    if values.dtype.kind != "U" and (given or not set(names) & set(classes)):
        names = [dict(enumerate(given or classes)).get(number) for number in values.tolist()]
    return [name if name in classes else None for name in names]


def _add_array(inputs: ToPredict, path: Path, intake: Intake) -> None:
    name, labels, given = str(path), None, None
    if path.suffix.lower() == ".npy":
        try:
            values = np.load(path, mmap_mode="r", allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise HpcaError(f"{path} is cut off, or holds pickled objects; save it again as a numeric array") from error
    else:
        archive = Npz(path)
        keys, splits = list(archive.members), keys_by_split(archive.members)
        test = splits.get("test") or (splits.get("train", {}) if len(splits) == 1 else {})
        if len(keys) != 1 and "x" not in test:
            raise HpcaError(f"{path} should hold one array, or x_test; it holds {', '.join(keys) or 'nothing'}")
        key = test.get("x", keys[0])
        name, values = f"{path}:{key}", archive.read(key)
        try:
            labels = read_labels(archive.read(test["y"]), name, len(values)) if "y" in test else None
            given = archive.read("classes").astype(str).ravel().tolist() if "classes" in keys else None
        except HpcaError:  # The images can be classified all the same.
            labels = None
    inputs.parts.append(images := intake.array(values, name))
    inputs.names += [f"{name}[{number}]" for number in range(len(images))]
    inputs.labels += [None] * len(images) if labels is None else _classes(labels, given, intake.classes)


def read_to_predict(paths: list[Path], intake: Intake) -> ToPredict:
    """In the order given."""
    inputs = ToPredict()
    for path in paths:
        if not path.exists():
            raise HpcaError(f"{path} does not exist")
        if path.suffix.lower() in (".npz", ".npy"):
            _add_array(inputs, path, intake)
            continue
        files = [path / name for name in Listing(path).images] if path.is_dir() else [path]
        decoded = read_images(((str(file), str(file)) for file in files), len(files), intake.shape, intake.scale)
        inputs.parts.append(decoded.images)
        inputs.failed |= decoded.failed
        for file in (file for file, read in zip(files, decoded.read, strict=True) if read):
            folders = map(as_text, file.parts[-2:-4:-1])
            inputs.names.append(str(file))
            inputs.labels.append(next((name for name in folders if name in intake.classes), None))
    if not inputs.names:
        causes = (f"{path} is {why}" for path, why in inputs.failed.items())
        raise HpcaError(next(causes, f"there are no images in {paths[0]}"))
    return inputs
