"""`load_dataset`: the entry point that turns the value of `--data`, a name or a path, into a `Dataset`."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hpca_mode.data.dataset import Dataset
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.readers import named
from hpca_mode.errors import HpcaError, describe_unknown_name
from hpca_mode.support.files import fingerprint


class NamedDataset(NamedTuple):
    """A data set that `--data` accepts by name."""

    load: Callable[[], Dataset]
    #: Its `Dataset.protocol`, which a plan can read here without loading any image.
    protocol: str


#: The data set that needs no download.
EMBEDDED_NAME = "mnist-5k"
NAMED_DATASETS = {
    EMBEDDED_NAME: NamedDataset(named.load_mnist_5k, protocol="mnist"),
    "mnist": NamedDataset(partial(named.load_mnist, "mnist"), protocol="mnist"),
    "fashion-mnist": NamedDataset(partial(named.load_mnist, "fashion-mnist"), protocol="mnist"),
    "cifar10": NamedDataset(partial(named.load_cifar, "cifar10"), protocol="cifar10"),
    "cifar10-5k": NamedDataset(named.load_cifar10_5k, protocol="cifar10"),
    "cifar100": NamedDataset(partial(named.load_cifar, "cifar100"), protocol="cifar10"),
    "svhn": NamedDataset(named.load_svhn, protocol="cifar10"),
    "stl10": NamedDataset(named.load_stl10, protocol="stl10"),
}
#: The data sets behind the paper's figures and ours. Other images are never recorded under these names.
RESERVED_NAMES = (EMBEDDED_NAME, "mnist", "cifar10", "cifar10-5k", "stl10")
#: The named data sets in which a mirrored image keeps its class.
FLIPPABLE_NAMES = ("cifar10", "cifar10-5k", "cifar100", "stl10", "fashion-mnist")

#: The public data sets that are recognised by content. A key is the image shape and the numbers of training and test
#: images. A value is the name, and the result of `compute_signature` for a complete, lossless copy.
_KNOWN_COPIES = {
    ((3, 32, 32), 50_000, 10_000): ("cifar10", "50b1662b027e01c0"),
    ((3, 32, 32), 5000, 2000): ("cifar10-5k", "21d6f3ee0a8f4585"),
    ((1, 28, 28), 60_000, 10_000): ("mnist", "b0b47f2aeeacc92e"),
}
_DEFAULT_OPTIONS = LoadOptions()
_MAX_NAME_LENGTH = 80


def load_dataset(source: str, image_size: int | None = None, options: LoadOptions = _DEFAULT_OPTIONS) -> Dataset:
    """Load a data set. Nothing is kept in memory between calls, so load it once and pass it on.

    Args:
        source: A key of NAMED_DATASETS, or the path of a folder, an archive, a table, a Parquet file or an .npz.
        image_size: The side to which image files are resized as they are decoded. Named data sets and arrays keep
            their size here, and `Dataset.select` resizes them.
        options: The flags that say how to read a path.

    Raises:
        HpcaError: If the source does not exist, cannot be read, or can be read in several ways.
    """
    if source in NAMED_DATASETS:
        return _load_named(source, options)
    from hpca_mode.data.readers.formats import load_path  # It imports pandas, which a named data set does not need.

    if not depends_on_image_size(source):
        image_size = None  # All sizes then share one cached file.
    data = load_path(resolve_path(source), image_size, options)
    public_name = _recognise(data)
    if public_name:
        return replace(data, name=public_name, protocol=NAMED_DATASETS[public_name].protocol)
    return replace(data, name=make_safe_name(data.name))


def depends_on_image_size(source: str) -> bool:
    """Return whether `image_size` can change what `load_dataset` returns. It cannot for a name or an .npz file."""
    return source not in NAMED_DATASETS and not source.lower().endswith(".npz")


def resolve_path(source: str) -> Path:
    """Return the absolute path of a source that is not a named data set. Raise HpcaError if it does not exist."""
    path = Path(source).expanduser()
    if path.exists():
        return path.resolve()
    if path.suffix or len(path.parts) > 1:
        raise HpcaError(f"the data {source} does not exist")
    raise HpcaError(describe_unknown_name("data set or path", source, NAMED_DATASETS))


def compute_signature(data: Dataset) -> str:
    """Fingerprint the images and their division into classes, whatever their order and the names of the classes."""
    hash_sums = []
    for label in range(len(data.classes)):
        hash_sums.append([int(split.hashes[split.labels == label].sum()) for split in (data.train, data.test)])
    return fingerprint(sorted(hash_sums))


def _load_named(name: str, options: LoadOptions) -> Dataset:
    if options != _DEFAULT_OPTIONS:
        raise HpcaError(f"{name} is a named data set; the flags for pixels, splits and columns apply only to paths")
    data = NAMED_DATASETS[name].load()
    if name == "mnist" and not _recognise(data):  # Its files have no checksums, and may have been put there by hand.
        return replace(data, name="mnist-subset")
    return data


def _recognise(data: Dataset) -> str | None:
    """Return the name of the public data set of which this is a complete copy, if there is one."""
    sizes = (data.train.shape, len(data.train), len(data.test))
    if sizes not in _KNOWN_COPIES:
        return None
    name, signature = _KNOWN_COPIES[sizes]
    return name if compute_signature(data) == signature else None


def make_safe_name(name: str) -> str:
    """Return a name that is safe in tables and folder names, and cannot be mistaken for a reserved one."""
    name = re.sub(r"[^\w.-]+", "-", name).strip("-.")[:_MAX_NAME_LENGTH] or "data"
    return f"{name}-other" if name.lower() in RESERVED_NAMES else name
