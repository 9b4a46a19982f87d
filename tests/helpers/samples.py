"""Small, seeded inputs."""

from functools import cache
from pathlib import Path
from zlib import crc32

import numpy as np
import torch
from PIL import Image

from hpca_mode.config.changes import changes as as_changes
from hpca_mode.config.changes import from_flags
from hpca_mode.config.study import Context
from hpca_mode.config.study_file import load_study
from hpca_mode.config.tree import resolve
from hpca_mode.data.dataset import Dataset, Split
from hpca_mode.learners.base import Setup
from hpca_mode.learners.layerwise import Layerwise
from hpca_mode.learners.learner import Trial
from hpca_mode.plugins.registry import Registry
from hpca_mode.training.runtime import Runtime

CPU = torch.device("cpu")
CLASSES = ("rows", "columns", "diagonal")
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
    """N×H×W×C uint8 images of noisy stripes, whose direction is the class."""
    random, labels = np.random.RandomState(seed), np.arange(count) % 3
    y, x = np.mgrid[:side, :side]
    waves = np.stack([y, x, x + y])[labels] * 1.3 + random.uniform(0, 6.3, (count, 1, 1))
    images = 128 + 80 * np.sin(waves)[..., None] + random.normal(0, 25, (count, side, side, channels))
    return images.clip(0, 255).astype(np.uint8), labels


def save_npz(path, **changes):
    (x_train, y_train), (x_test, y_test) = stripes(60), stripes(30, seed=1)
    arrays = {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test, "classes": np.array(CLASSES)}
    np.savez(path, **{key: value for key, value in (arrays | changes).items() if value is not None})
    return path


def split(count, seed=0, **options):
    images, labels = stripes(count, seed, **options)
    return Split(np.ascontiguousarray(images.transpose(0, 3, 1, 2)), labels)


def dataset(train=60, test=30):
    return Dataset("stripes", CLASSES, split(train), split(test, seed=1))


@cache
def _studies():
    return list(map(load_study, ("softhebb", "modular", "local", "beyond", "sharing")))


def condition(name, protocol="cifar10", **changes):
    """A bundled condition at the paper scale. `readout__epochs=3` sets readout.epochs."""
    study = next(study for study in _studies() if name in study.names())
    flags = [f"{key.replace('__', '.')}={value}" for key, value in changes.items()]
    return study.resolve(name, Context(protocol, False, from_flags(flags))).settings


def machine_for(backend, settings, **options):
    return Runtime(backend, **options)


def build(backend, settings, shape, seed=0, device=CPU):
    return machine_for(backend, settings, device=str(device)).build(settings, shape, seed, 3)


def tiny(name, **changes):
    budget = TINY["local" if name[:2] in ("lc", "fc") else "patches" if name.startswith("hpca-") else "conv"]
    return condition(name, **{key.replace(".", "__"): value for key, value in budget.items()} | changes)


def written(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, "utf-8")
    return name


def layered(*layers, rule="hpca", **changes):
    """Settings with a free list of layers."""
    values = {"layers": list(layers), "rule": rule} | {key.replace("__", "."): value for key, value in changes.items()}
    return resolve([as_changes(values, "test")]).settings


def features_of(network):
    outputs, outline = network.frozen_features(), network.outline_of(network.setup)
    return lambda images: outline.read(outputs(images), [None])[0]


def layerwise(settings, shape, seed, dtype=torch.float32, library=None, classes=0):
    return Layerwise.for_trial(Setup(settings, shape, classes, Trial(seed=seed), CPU, dtype, library or Registry()))


def feature_count(settings, shape):
    return Runtime().outline(settings, shape).width()


def save_image(path, pixels=None, **options):
    """Without `pixels`, the image follows from the file's name and its folder's, so that files are not copies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image = stripes(1, crc32(ascii(path.parts[-2:]).encode()))[0][0] if pixels is None else pixels
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
    return path


def randn(*shape, seed=0, dtype=torch.float64):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def relative(found, wanted):
    """The largest error, as a share of the largest wanted value."""
    return float((found - wanted).abs().max() / wanted.abs().max())
