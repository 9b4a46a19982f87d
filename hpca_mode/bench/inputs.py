"""The images and the settings that the benchmarks run on."""

from typing import Any

import numpy as np

from hpca_mode.config.changes import parse_changes
from hpca_mode.config.resolve import resolve_settings
from hpca_mode.config.settings import Settings
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.pixels import resize
from hpca_mode.data.readers.named import load_mnist_5k
from hpca_mode.data.split import Split
from hpca_mode.plugins.registry import Registry

# The sizes are those of CIFAR-10.
SHAPE = (3, 32, 32)
TRAIN_IMAGES = 50_000
TEST_IMAGES = 10_000
CLASSES = tuple("0123456789")


def make_settings(changes: dict[str, Any], quick: bool = False, registry: Registry | None = None) -> Settings:
    """Return the settings of the CIFAR-10 protocol with these changes."""
    change_sets = [parse_changes(changes, "bench")]
    return resolve_settings(change_sets, registry or Registry(), protocol="cifar10", quick=quick).settings


def make_images(count: int) -> Split:
    """Return images of CIFAR-10's shape that need no download, with a handwritten digit in each colour channel."""
    digits = load_mnist_5k().train
    resized = resize(digits.images, *SHAPE[1:])
    indices = np.random.RandomState(0).randint(len(digits), size=(count, 3))
    return Split(resized[indices, 0], digits.labels[indices[:, 0]])


def make_dataset(train_images: int, test_images: int) -> Dataset:
    """Return a data set of such images."""
    return Dataset("bench", CLASSES, make_images(train_images), make_images(test_images))
