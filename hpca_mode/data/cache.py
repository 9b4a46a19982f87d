"""The disk cache of decoded data sets.

Each data set is one file, which is memory-mapped and never read whole. It starts with a line of JSON. Then, for each
split, come its N labels and N subjects as little-endian int64, and its raw images. Each part is padded to a multiple
of 8 bytes.
"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from hpca_mode.data.dataset import Dataset
from hpca_mode.data.scale import PixelScale
from hpca_mode.data.split import Split
from hpca_mode.support import console
from hpca_mode.support.files import cache_folder, fingerprint, write_atomically

#: Increase this whenever the same source would be decoded or split differently.
_FORMAT = 5
_ALIGNMENT = 8


def load_or_decode(source: object, stamp: object, decode: Callable[[], Dataset]) -> Dataset:
    """Return the cached data set if it is up to date. Otherwise call `decode`, and cache the result.

    Args:
        source: JSON data that says what is read, and with which options. It determines the name of the cached file.
        stamp: JSON data that changes whenever one of the source's files does.
        decode: A function that reads the data set from its source.
    """
    path = cache_folder() / "decoded" / f"{fingerprint(source)}.bin"
    key = fingerprint(_FORMAT, stamp)
    cached = _read(path, key)
    if cached:
        return cached
    data = decode()
    try:
        write_atomically(path, _serialize(data, key))
    except OSError as error:
        console.note(f"The decoded images could not be cached ({error}); set HPCA_CACHE to a folder with more space.")
    return _read(path, key) or data  # The mapped copy lets the decoded one be freed.


def _count_padding(num_bytes: int) -> int:
    return -num_bytes % _ALIGNMENT


def _serialize(data: Dataset, key: str) -> Iterator[bytes | memoryview]:
    splits = {"train": data.train, "test": data.test}
    if data.validation is not None:
        splits["validation"] = data.validation
    header = {
        "name": data.name,
        "classes": data.classes,
        "notes": data.notes,
        "left_out": data.left_out,
        "key": key,
        "scale": data.scale.model_dump(),
        "splits": {role: (split.stored.dtype.name, len(split), *split.shape) for role, split in splits.items()},
        "grouped": data.train.subjects is not None,
    }
    line = json.dumps(header)
    yield (line + " " * _count_padding(len(line) + 1) + "\n").encode()
    for split in splits.values():
        subjects = split.labels if split.subjects is None else split.subjects  # Without groups, this is only filler.
        yield np.array([split.labels, subjects], "<i8").tobytes()
        for chunk in split.chunks():
            yield chunk.data
        yield bytes(_count_padding(split.nbytes))


def _read(path: Path, key: str) -> Dataset | None:
    """Return the cached data set, or None if the file is missing, out of date or damaged."""
    try:
        with path.open("rb") as file:
            header = json.loads(file.readline())
            if header["key"] != key:
                return None
            splits = _map_splits(file, header)
        return Dataset(
            header["name"],
            tuple(header["classes"]),
            splits["train"],
            splits["test"],
            splits.get("validation"),
            notes=tuple(header["notes"]),
            left_out=header["left_out"],
            scale=PixelScale.model_validate(header["scale"]),
        )
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _map_splits(file: BinaryIO, header: dict[str, Any]) -> dict[str, Split]:
    """Map the splits that start at the file's current position."""
    splits = {}
    offset = file.tell()
    for role, (dtype, count, *shape) in header["splits"].items():
        numbers = np.memmap(file, "<i8", mode="r", offset=offset, shape=(2, count))
        offset += numbers.nbytes
        images = np.memmap(file, dtype, mode="r", offset=offset, shape=(count, *shape))
        offset += images.nbytes + _count_padding(images.nbytes)
        labels = np.array(numbers[0])
        subjects = np.array(numbers[1]) if header["grouped"] else None
        splits[role] = Split(images, labels, subjects=subjects)
    return splits
