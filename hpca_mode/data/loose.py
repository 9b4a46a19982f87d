"""The IMAGES of `predict` and `embed`: files, folders and arrays without labels, brought to a model's shape."""

from pathlib import Path

import numpy as np

from hpca_mode.data.arrays import read_npz
from hpca_mode.data.folders import Listing
from hpca_mode.data.images import read_images
from hpca_mode.data.pixels import as_images, resize, unit_range, with_channels
from hpca_mode.errors import HpcaError


def _array(path: Path) -> tuple[str, np.ndarray]:
    if path.suffix.lower() == ".npy":
        try:
            return str(path), np.load(path, allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise HpcaError(f"{path} is cut off, or holds pickled objects; save it again as a numeric array") from error
    arrays = read_npz(path)
    if len(arrays) != 1 and "x_test" not in arrays:
        raise HpcaError(f"{path} should hold one array, or x_test; it holds {', '.join(arrays) or 'nothing'}")
    key = "x_test" if "x_test" in arrays else next(iter(arrays))
    return f"{path}:{key}", arrays[key]


def read_loose(paths: list[Path], shape: tuple[int, int, int]) -> tuple[list[str], np.ndarray, dict[Path, str]]:
    """Names and images, in the order given, and the files that could not be read."""
    names, parts = [], []
    failed: dict[Path, str] = {}
    for path in paths:
        if not path.exists():
            raise HpcaError(f"{path} does not exist")
        if path.suffix.lower() in (".npz", ".npy"):
            name, values = _array(path)
            # An array of a single image has the model's sides, and no axis of images.
            single = values.shape in (shape[1:], shape, (*shape[1:], shape[0]))
            images = with_channels(resize(as_images(values[None] if single else values, name), *shape[1:]), shape[0])
            names += [f"{name}[{number}]" for number in range(len(images))]
        else:
            files = list(Listing().files(path)) if path.is_dir() else [path]
            images, unreadable = read_images(files, shape)
            failed |= unreadable
            names += [str(file) for file in files if file not in unreadable]
        parts.append(images)
    if not names:
        raise HpcaError(
            next((f"{path} is {why}" for path, why in failed.items()), f"there are no images in {paths[0]}")
        )
    return (
        names,
        np.concatenate(parts if len({part.dtype for part in parts}) == 1 else list(map(unit_range, parts))),
        failed,
    )
