"""Times the ways in which users bring their own code and data, each against the work that it should match.

Every comparison runs at a small and a large size, and gives the seconds of `ours` and of the `peer`.
"""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader

from hpca_mode.bench.inputs import CLASSES, SHAPE, make_images, make_settings
from hpca_mode.bench.timing import time_in_turns
from hpca_mode.bench.workloads import count_features
from hpca_mode.config.base import Shape
from hpca_mode.config.evaluations import FINETUNE_BATCH_SIZE
from hpca_mode.data.sources import load_dataset
from hpca_mode.data.split import Split
from hpca_mode.evaluation.readouts.finetune import FineTuner
from hpca_mode.learners.learner import Learner
from hpca_mode.plugins.registry import Registry
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer, learn_encoder

Contenders = dict[str, Callable[[], object]]
#: The channels of the network's three layers, and the number of images, at each size.
_NETWORKS = {"small": ([12, 24, 48], 1000), "large": ([80, 320, 1280], 400)}
#: The channels of a user's learner, its batch size, and the number of images.
_LEARNERS = {"small": (8, 32, 3200), "large": (64, 100, 1500)}
#: The width and height of the photos, and their number.
_PHOTOS = {"small": ((500, 375), 400), "large": ((3000, 2000), 40)}
_THUMBNAIL_SIDE = 32
_LEARNER_EPOCHS = 4


def _learn_and_embed(changes: dict[str, Any], images: Split, device: torch.device) -> None:
    """Learn features as a trial does, and compute those of the same images."""
    registry = Registry()
    settings = make_settings(registry.register_all(changes), registry=registry)
    encoder, _ = learn_encoder(settings, images, 0, Runtime(device=str(device), registry=registry))
    encoder.embed(images.images)


def _compare_transformer(size: str, device: torch.device, folder: Path) -> Contenders:
    from hpca_mode.transformer import HebbianFeatures  # It imports scikit-learn, which is slow.

    channels, image_count = _NETWORKS[size]
    images = make_images(image_count)
    transformer = HebbianFeatures(rule="hpca", settings={"network.channels": channels}, device=device)
    return {
        "ours": partial(transformer.fit_transform, images.images),
        "peer": partial(_learn_and_embed, {"rule": "hpca", "network.channels": channels}, images, device),
    }


def _users_hpca(patches: Tensor, activity: Tensor, weight: Tensor) -> Tensor:
    return activity.T @ (patches - activity @ weight) / len(patches)


def _compare_function(size: str, device: torch.device, folder: Path) -> Contenders:
    channels, image_count = _NETWORKS[size]
    images = make_images(image_count)
    return {
        name: partial(_learn_and_embed, {"rule": rule, "network.channels": channels}, images, device)
        for name, rule in (("ours", _users_hpca), ("peer", "hpca"))
    }


class SmallClassifier(Learner):
    """Two convolutions and a linear layer, trained by backpropagation, as a user would wrap them."""

    width: int = 8
    supervised = True

    def build(self, shape: Shape, classes: int) -> None:
        def make_block(inputs: int, channels: int) -> nn.Module:
            convolution = nn.Conv2d(inputs, channels, 3, padding=1)
            return nn.Sequential(convolution, nn.BatchNorm2d(channels), nn.ReLU(), nn.MaxPool2d(2))

        self.body = nn.Sequential(make_block(shape[0], self.width), make_block(self.width, 2 * self.width))
        self.head = nn.Linear(2 * self.width * (shape[1] // 4) * (shape[2] // 4), classes)
        self.optimizer = torch.optim.Adam(self.parameters())

    def features(self, images: Tensor) -> list[Tensor]:
        return [self.body(images)]

    def learn(self, views: list[Tensor], labels: Tensor | None) -> dict[str, Tensor]:
        assert labels is not None
        loss = F.cross_entropy(self.head(self.body(views[0]).flatten(1)), labels)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return {"loss": loss}


def _to_tensors(images: Split, device: torch.device) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(images.images).to(device) / 255, torch.from_numpy(images.labels).to(device)


def _compare_learner(size: str, device: torch.device, folder: Path) -> Contenders:
    width, batch_size, image_count = _LEARNERS[size]
    images = make_images(image_count)
    registry = Registry()
    changes = {
        "learner": {"name": SmallClassifier, "width": width},
        "hebbian": {"epochs": _LEARNER_EPOCHS, "batch_size": batch_size},
    }
    settings = make_settings(registry.register_all(changes), registry=registry)

    def run_in_trainer() -> None:
        Trainer(settings, images, 0, Runtime(device=str(device), registry=registry)).run()

    def run_own_loop() -> None:
        pixels, labels = _to_tensors(images, device)
        learner = SmallClassifier(width=width)
        learner.build(SHAPE, len(CLASSES))
        learner.to(device)
        for _ in range(_LEARNER_EPOCHS):
            for rows in torch.randperm(len(pixels)).split(batch_size):
                learner.learn([pixels[rows]], labels[rows])

    return {"ours": run_in_trainer, "peer": run_own_loop}


class _PlainBlock(nn.Module):
    """A layer of SoftHebb's network, made of torch's own modules."""

    def __init__(self, layer: Any, in_channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(in_channels, affine=False)
        self.conv = nn.Conv2d(in_channels, layer.channels, layer.kernel, padding="same", padding_mode="reflect")
        self.power = layer.power
        self.pool = nn.AvgPool2d(2) if layer.pool == "avg2" else nn.MaxPool2d(4, stride=2, padding=1)

    def forward(self, images: Tensor) -> Tensor:
        response = self.conv(self.norm(images))
        triangle: Tensor = (response - response.mean(1, keepdim=True)).relu() ** self.power
        return self.pool.forward(triangle)


def _compare_fine_tuning(size: str, device: torch.device, folder: Path) -> Contenders:
    channels, image_count = _NETWORKS[size]
    images = make_images(image_count // 2)
    settings = make_settings({"network.channels": channels})
    encoder, _ = learn_encoder(settings, images.sample(100), 0, Runtime(device=str(device)))
    tuner = FineTuner(encoder, pooled_layer=None, num_classes=len(CLASSES), epochs=2, seed=0)

    def run_own_loop() -> None:
        pixels, labels = _to_tensors(images, device)
        blocks = nn.Sequential(*map(_PlainBlock, settings.layers, [SHAPE[0], *channels]))
        model = nn.Sequential(blocks, nn.Flatten(), nn.Linear(count_features(settings), len(CLASSES))).to(device)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(tuner.epochs):
            for rows in torch.randperm(len(pixels)).split(FINETUNE_BATCH_SIZE):
                optimizer.zero_grad()
                F.cross_entropy(model(pixels[rows]), labels[rows]).backward()
                optimizer.step()

    return {"ours": partial(tuner.train, images, rate=0.01), "peer": run_own_loop}


def _write_photos(folder: Path, size: tuple[int, int], photo_count: int) -> None:
    """Write JPEGs into two class folders. They are smooth with some grain, so their files are as large as photos'."""
    generator = np.random.default_rng(0)
    grain = generator.integers(0, 24, (*size[::-1], 3), np.uint8)
    for index in range(photo_count):
        coarse = Image.fromarray(generator.integers(0, 232, (12, 16, 3), np.uint8))
        path = folder / str(index % 2) / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.asarray(coarse.resize(size, Image.Resampling.BILINEAR)) + grain).save(path, quality=90)


def _compare_photos(size: str, device: torch.device, folder: Path) -> Contenders:
    from torchvision import datasets, transforms  # It is slow to import.

    photos = folder / "photos"
    _write_photos(photos, *_PHOTOS[size])
    cache_numbers = count()

    def read_without_cache() -> None:
        with mock.patch.dict(os.environ, HPCA_CACHE=str(folder / f"cache{next(cache_numbers)}")):
            load_dataset(str(photos), _THUMBNAIL_SIDE)

    def read_with_torchvision() -> None:
        transform = transforms.Compose([transforms.Resize((_THUMBNAIL_SIDE,) * 2), transforms.PILToTensor()])
        list(DataLoader(datasets.ImageFolder(photos, transform), batch_size=10, num_workers=2))

    return {"ours": read_without_cache, "peer": read_with_torchvision}


#: For each comparison, a function from the size, the device and an empty folder to the two sides.
COMPARISONS: dict[str, Callable[[str, torch.device, Path], Contenders]] = {
    "HebbianFeatures, against a trial": _compare_transformer,
    "A user's HPCA as a function, against the builtin rule": _compare_function,
    "A user's learner, against its own loop": _compare_learner,
    "Fine-tuning, against a loop in plain torch": _compare_fine_tuning,
    "Reading JPEGs, against ImageFolder with two workers": _compare_photos,
}
#: These runs take seconds each, so they are timed at most this many times.
_MAX_ROUNDS = 3


def time_interface(title: str, size: str, rounds: int, device: torch.device) -> dict[str, float]:
    """Return the seconds of both sides of one comparison, at the size `small` or `large`."""
    with tempfile.TemporaryDirectory() as folder:
        return time_in_turns(COMPARISONS[title](size, device, Path(folder)), min(rounds, _MAX_ROUNDS), device)


def benchmark_interfaces(rounds: int, device: torch.device) -> dict[str, Any]:
    """Return the seconds of every comparison, at both sizes."""
    return {title: {size: time_interface(title, size, rounds, device) for size in _NETWORKS} for title in COMPARISONS}
