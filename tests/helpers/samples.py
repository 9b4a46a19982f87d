"""Small, seeded inputs: images, data sets, settings and networks."""

from functools import cache
from pathlib import Path
from zlib import crc32

import numpy as np
import torch
from PIL import Image

from hpca_mode.config.changes import parse_changes, parse_set_flags
from hpca_mode.config.resolve import resolve_settings
from hpca_mode.config.study import ResolveContext
from hpca_mode.config.study_file import load_study
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.split import Split
from hpca_mode.learners.base import BuildContext
from hpca_mode.learners.layerwise import Layerwise
from hpca_mode.learners.learner import Trial
from hpca_mode.plugins.registry import Registry
from hpca_mode.training.runtime import Runtime

CPU = torch.device("cpu")
CLASSES = ("rows", "columns", "diagonal")
#: The settings that shrink each kind of network until a trial takes a fraction of a second.
TINY = {
    "conv": {"network.channels": "[6,8]", "readout.epochs": 3, "readout.rate": 0.01},
    "patches": {"network.channels": "[6,8]", "readout.epochs": 3, "patches.steps": 10, "hebbian.batch_size": 64},
    "local": {
        "local.units": 96,
        "local.grid": 3,
        "hebbian.batch_size": 30,
        "readout.batch_size": 30,
        "readout.epochs": 3,
    },
}


def stripes(count, seed=0, side=12, channels=3):
    """Return N×H×W×C uint8 images of noisy stripes, and their labels. The stripes' direction is the class."""
    generator = np.random.RandomState(seed)
    labels = np.arange(count) % 3
    y, x = np.mgrid[:side, :side]
    waves = np.stack([y, x, x + y])[labels] * 1.3 + generator.uniform(0, 6.3, (count, 1, 1))
    images = 128 + 80 * np.sin(waves)[..., None] + generator.normal(0, 25, (count, side, side, channels))
    return images.clip(0, 255).astype(np.uint8), labels


def save_npz(path, **changes):
    """Save a data set of stripes. A keyword replaces that array, or leaves it out if it is None."""
    x_train, y_train = stripes(60)
    x_test, y_test = stripes(30, seed=1)
    arrays = {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test, "classes": np.array(CLASSES)}
    arrays |= changes
    np.savez(path, **{key: array for key, array in arrays.items() if array is not None})
    return path


def save_image(path, pixels=None, **options):
    """Save an image. By default it depends on the file's name and its folder's, so that files are not duplicates."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if pixels is None:
        images, _ = stripes(1, seed=crc32(ascii(path.parts[-2:]).encode()))
        pixels = images[0]
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, **options)
    return path


def written(name, text):
    """Write a text file, and return its name."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, "utf-8")
    return name


def split(count, seed=0, **options):
    """Return a `Split` of stripes."""
    images, labels = stripes(count, seed, **options)
    return Split(np.ascontiguousarray(images.transpose(0, 3, 1, 2)), labels)


def dataset(train=60, test=30):
    """Return a `Dataset` of stripes."""
    return Dataset("stripes", CLASSES, split(train), split(test, seed=1))


@cache
def _load_studies():
    return [load_study(name) for name in ("softhebb", "modular", "local", "beyond", "sharing")]


def condition(name, protocol="cifar10", **changes):
    """Return the settings of a bundled condition at the paper scale. `readout__epochs=3` sets readout.epochs."""
    study = next(study for study in _load_studies() if name in study.names())
    flags = [f"{key.replace('__', '.')}={value}" for key, value in changes.items()]
    context = ResolveContext(Registry(), protocol, quick=False, flags=parse_set_flags(flags))
    return study.resolve(name, context).settings


def tiny(name, **changes):
    """Return the settings of a bundled condition, shrunk by `TINY`."""
    if name.startswith(("lc", "fc")):
        budget = TINY["local"]
    elif name.startswith("hpca-"):
        budget = TINY["patches"]
    else:
        budget = TINY["conv"]
    keywords = {key.replace(".", "__"): value for key, value in budget.items()}
    return condition(name, **(keywords | changes))


def layered(*layers, rule="hpca", **changes):
    """Return settings with this list of layers."""
    values = {"layers": list(layers), "rule": rule}
    values |= {key.replace("__", "."): value for key, value in changes.items()}
    return resolve_settings([parse_changes(values, "test")], Registry()).settings


def build(backend, settings, shape, seed=0, device=CPU):
    """Return the untrained network of a condition, for three classes."""
    return Runtime(backend, device=str(device)).build(settings, shape, seed, len(CLASSES))


def layerwise(settings, shape, seed, dtype=torch.float32, registry=None, classes=0):
    """Return our own untrained layers for these settings, in any dtype."""
    context = BuildContext(
        settings=settings,
        shape=shape,
        registry=registry or Registry(),
        classes=classes,
        trial=Trial(seed=seed),
        device=CPU,
        dtype=dtype,
    )
    return Layerwise.from_context(context)


def features_of(network):
    """Return the function from images to the features that the network's readout would get."""
    compute_outputs = network.frozen_features()
    summary = network.summarize(network.context)
    return lambda images: summary.read_features(compute_outputs(images), [None])[0]


def feature_count(settings, shape):
    """Return the number of features that the readout gets for one image."""
    return Runtime().summarize(settings, shape).feature_count()


def randn(*shape, seed=0, dtype=torch.float64):
    """Return seeded normal noise."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def relative(actual, expected):
    """Return the largest error, as a share of the largest expected value."""
    return float((actual - expected).abs().max() / expected.abs().max())
