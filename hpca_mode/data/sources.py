"""`--data NAME|PATH` → a data set, under the name and protocol that it has earned."""

import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from hpca_mode.data import named
from hpca_mode.data.arrays import load_npz
from hpca_mode.data.dataset import UNLABELLED, Dataset, Split
from hpca_mode.data.folders import load_folder
from hpca_mode.errors import HpcaError, unknown

EMBEDDED = "mnist-5k"
#: Name → (loader, protocol).
NAMED = {
    EMBEDDED: (named.embedded, "mnist"),
    "mnist": (named.mnist, "mnist"),
    "cifar10": (named.cifar10, "cifar10"),
    "stl10": (named.stl10, "stl10"),
}
#: A whole, lossless copy has these counts and pixel sums, training then test, in any order of images.
_WHOLE = {
    ((3, 32, 32), 50_000, 10_000): ("cifar10", 18_540_682_003, 3_733_375_634),
    ((1, 28, 28), 60_000, 10_000): ("mnist", 1_567_298_545, 264_923_200),
}


def recognise(data: Dataset) -> str | None:
    name, *sums = _WHOLE.get((data.train.shape, len(data.train), len(data.test)), (None,))
    whole = name and [split.images.sum(dtype=np.float64) for split in (data.train, data.test)] == sums
    return str(name) if whole and (data.train.labels != UNLABELLED).all() else None


@lru_cache(maxsize=1)
def load(source: str, side: int | None = None) -> Dataset:
    """`side` resizes a folder's files as they are read; other sources are resized by `Dataset.select`."""
    if source in NAMED:
        data = NAMED[source][0]()
        return replace(data, name="mnist-subset") if source == "mnist" and not recognise(data) else data
    path = Path(source).expanduser()
    if not path.exists():
        if path.suffix or len(path.parts) > 1:
            raise HpcaError(f"the data {source} does not exist")
        raise HpcaError(unknown("data set or path", source, NAMED))
    data = load_folder(path, side) if path.is_dir() else load_npz(path)
    if name := recognise(data):
        return replace(data, name=name, protocol=name)
    # The name goes into tables and folder names, and may not pass for a public data set's.
    name = re.sub(r"[^\w.-]+", "-", data.name).strip("-.")[:80] or "data"
    return replace(data, name=f"{name}-other" if name.lower() in NAMED else name)


def describe(data: Dataset) -> dict[str, Any]:
    def counts(split: Split) -> dict[str, int]:
        found = np.bincount(split.labels[split.labels != UNLABELLED], minlength=len(data.classes))
        return {name: int(count) for name, count in zip(data.classes, found, strict=True) if count}

    images = data.train.images
    return {
        "name": data.name,
        "protocol": data.protocol,
        "shape": list(data.train.shape),
        "mean": float(images.mean(dtype=np.float64)) / (255 if images.dtype == np.uint8 else 1),
        "train": counts(data.train),
        "test": counts(data.test),
        "validation": counts(data.validation) if data.validation else {},
        "unlabelled": int((data.train.labels == UNLABELLED).sum()),
        "notes": list(data.notes),
        "left_out": data.left_out,
    }
