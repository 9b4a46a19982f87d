"""Images as a stage sees them: preprocessed, augmented, and in a seeded order."""

import numpy as np
import torch
from torch import Tensor

from hpca_mode import augmentation
from hpca_mode.data.dataset import Split
from hpca_mode.preprocessing import Preprocessing
from hpca_mode.seeding import stream
from hpca_mode.settings import Settings

#: Augmentations with a fixed set of views, whose features can be computed once.
VIEWS = {"none": 1, "flip": 2, "fourfold": 4}


def stratified_order(labels: Tensor, generator: torch.Generator) -> Tensor:
    """A random order in which every stretch holds the classes in their overall proportions."""
    order = torch.randperm(len(labels), generator=generator)
    position = torch.empty(len(labels), dtype=torch.float64)
    for label in labels.unique():
        members = labels[order] == label
        count = int(members.sum())
        position[members] = (torch.arange(count) + 0.5).double() / count
    return order[position.argsort(stable=True)]


class Inputs:
    """Item `view × n + i` is that view of image i. Images stay as they were read, and on the device."""

    def __init__(
        self,
        split: Split,
        which: str,
        preprocessing: Preprocessing,
        settings: Settings,
        seed: int,
        augment: bool,
        device: torch.device,
    ) -> None:
        images, rows = torch.from_numpy(split.images).to(device), torch.from_numpy(split.rows(which))
        self.images, self.rows, self.labels = images, rows.to(device), torch.from_numpy(split.labels)[rows]
        self.preprocessing, self.seed, self.noise_sd = preprocessing, seed, settings.noise_sd
        self.trained_with = settings.augmentation
        self.augmentation = settings.augmentation if augment else "none"
        self.stratified = settings.benchmark == "local"
        self.device, self.count = device, len(rows)
        self.fixed = self.augmentation in VIEWS
        self.items = self.count * VIEWS.get(self.augmentation, 1)
        self.epoch_size = self.items if self.augmentation == "fourfold" else self.count
        if self.augmentation == "fourfold":
            draw = np.random.default_rng(seed)
            # A von Mises angle × 180/4π degrees is a quarter of it in radians.
            self.angles = torch.from_numpy(draw.vonmises(0, 1, len(images)) / 4).float().to(self.device)
            self.offsets = torch.from_numpy(draw.integers(-4, 4, (len(images), 2))).to(self.device)

    def epoch(self, *purpose: str | int, drop_to: int = 1) -> Tensor:
        """One epoch's items. `drop_to` cuts it to whole batches of that size, if there is one."""
        generator = stream(self.seed, "order", *purpose)
        if self.stratified:
            order = stratified_order(self.labels.repeat(self.epoch_size // self.count), generator)
        else:
            order = torch.randperm(self.epoch_size, generator=generator)
        if self.augmentation == "flip":
            order += self.count * torch.randint(2, order.shape, generator=generator)
        return order[: len(order) // drop_to * drop_to or len(order)].to(self.device)

    def load(self, items: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """`generator` feeds the augmentations that are drawn anew each time."""
        rows, view = self.rows[items % self.count], items // self.count
        images = self.preprocessing(self.images[rows])
        if self.augmentation == "flip":
            return augmentation.flip(images, view == 1)
        if self.augmentation == "fourfold":
            return augmentation.fourfold(images, view, self.angles[rows], self.offsets[rows])
        if self.augmentation == "noise":
            return images + self.noise_sd * torch.randn(images.shape, generator=generator, device=self.device)
        if self.augmentation == "crop-flip":
            reach = augmentation.CROP_PADDING
            offsets = torch.randint(-reach, reach + 1, (len(rows), 2), generator=generator, device=self.device)
            flips = torch.rand(len(rows), generator=generator, device=self.device) < 0.5
            return augmentation.flip(augmentation.shift(images, offsets), flips)
        return augmentation.original(images, self.trained_with)
