"""`--data NAME|PATH` → a data set, under the name and protocol that it has earned."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from hpca_mode.data.dataset import Dataset
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.readers import named
from hpca_mode.errors import HpcaError, unknown
from hpca_mode.support.files import fingerprint

EMBEDDED = "mnist-5k"
#: Name → (loader, protocol).
NAMED: dict[str, tuple[Callable[[], Dataset], str]] = {
    EMBEDDED: (named.embedded, "mnist"),
    "mnist": (partial(named.idx_files, "mnist", "MNIST"), "mnist"),
    "fashion-mnist": (partial(named.idx_files, "fashion-mnist", "FashionMNIST"), "mnist"),
    "cifar10": (partial(named.cifar, "cifar10"), "cifar10"),
    "cifar10-5k": (lambda: named.cifar10_5k(named.cifar("cifar10")), "cifar10"),
    "cifar100": (partial(named.cifar, "cifar100"), "cifar10"),
    "svhn": (named.svhn, "cifar10"),
    "stl10": (named.stl10, "stl10"),
}
#: The data of the paper's figures and of ours. Other images may not pass under these names.
RESERVED = EMBEDDED, "mnist", "cifar10", "cifar10-5k", "stl10"
#: Named data in which an image keeps its class in a mirror.
FLIPPABLE = "cifar10", "cifar10-5k", "cifar100", "stl10", "fashion-mnist"
#: (shape, training images, test images) → the name and the `signature` of a whole, lossless copy.
_WHOLE = {
    ((3, 32, 32), 50_000, 10_000): ("cifar10", "50b1662b027e01c0"),
    ((3, 32, 32), 5000, 2000): ("cifar10-5k", "21d6f3ee0a8f4585"),
    ((1, 28, 28), 60_000, 10_000): ("mnist", "b0b47f2aeeacc92e"),
}
_PLAIN = LoadOptions()


def signature(data: Dataset) -> str:
    """Of the images and how they fall into classes, whatever their order and the classes' names."""
    sums = [
        [int(split.hashes[split.labels == n].sum()) for split in (data.train, data.test)]
        for n in range(len(data.classes))
    ]
    return fingerprint(sorted(sums))


def recognise(data: Dataset) -> str | None:
    name, wanted = _WHOLE.get((data.train.shape, len(data.train), len(data.test)), (None, ""))
    return name if name and signature(data) == wanted else None


def path_of(source: str) -> Path:
    path = Path(source).expanduser()
    if path.exists():
        return path.resolve()
    if path.suffix or len(path.parts) > 1:
        raise HpcaError(f"the data {source} does not exist")
    raise HpcaError(unknown("data set or path", source, NAMED))


@lru_cache(maxsize=4)
def _load(source: str, side: int | None, reading: LoadOptions) -> Dataset:
    if source in NAMED:
        data = NAMED[source][0]()
        return replace(data, name="mnist-subset") if source == "mnist" and not recognise(data) else data
    from hpca_mode.data.readers.formats import load_path

    data = load_path(path_of(source), side, reading)
    if name := recognise(data):
        return replace(data, name=name, protocol=NAMED[name][1])
    # The name goes into tables and folder names.
    name = re.sub(r"[^\w.-]+", "-", data.name).strip("-.")[:80] or "data"
    return replace(data, name=f"{name}-other" if name.lower() in RESERVED else name)


def load(source: str, side: int | None = None, reading: LoadOptions = _PLAIN) -> Dataset:
    """`side` resizes image files as they are read; arrays are resized by `Dataset.select`."""
    if source in NAMED and reading != _PLAIN:
        raise HpcaError(f"{source} is read one way only; the flags for pixels, splits and columns are for paths")
    return _load(source, None if source in NAMED or source.lower().endswith(".npz") else side, reading)


def forget() -> None:
    """The next `load` looks at the files again."""
    _load.cache_clear()
