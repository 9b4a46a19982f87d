"""Images as a stage sees them: preprocessed, augmented, and in a seeded order."""

from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hpca_mode.config.settings import Settings
from hpca_mode.data import augmentation
from hpca_mode.data.dataset import Split
from hpca_mode.data.preprocessing import Preprocessing, moments, unit_range
from hpca_mode.support.seeding import stream

#: Augmentations with a fixed set of views, whose features can be computed once.
VIEWS = {"none": 1, "flip": 2, "threefold": 3, "fourfold": 4}
#: Images of up to this many bytes are copied to an accelerator whole. Others are read batch by batch.
RESIDENT = 2**31
#: Images that a mean and a variance are estimated from.
SAMPLE = 2048
#: The pixels of each channel that resampled noise is drawn from.
_NOISE_PIXELS = 2**20


def stratified_order(labels: Tensor, generator: torch.Generator) -> Tensor:
    """A random order in which every stretch holds the classes in their overall proportions."""
    order = torch.randperm(len(labels), generator=generator)
    position = torch.empty(len(labels), dtype=torch.float64)
    for label in labels.unique():
        members = labels[order] == label
        count = int(members.sum())
        position[members] = (torch.arange(count) + 0.5).double() / count
    return order[position.argsort(stable=True)]


def few_of_each_class(labels: Tensor, per_class: int, seed: int) -> Tensor:
    """Return the sorted places of this many images of each class, drawn by the seed."""
    order = torch.randperm(len(labels), generator=stream(seed, "labels"))
    return torch.cat([order[labels[order] == label][:per_class] for label in labels.unique()]).sort()[0]


class Inputs:
    """Item `view × n + i` is that view of image i. Images stay as they were read."""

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
        rows, resident = torch.from_numpy(split.rows(which)), device.type != "cpu" and split.nbytes <= RESIDENT
        self.split, self.rows, self.labels = split, rows.to(device), torch.from_numpy(split.labels)[rows]
        self._resident = torch.from_numpy(split.take(np.arange(len(split)))).to(device) if resident else None
        #: Draws so many images of noise, in place of the real ones.
        self._noise: Callable[[int, torch.Generator | None], Tensor] | None = None
        self.preprocessing, self.seed, self.noise_sd = preprocessing, seed, settings.noise_sd
        self.trained_with = settings.augmentation
        self.augmentation = settings.augmentation if augment else "none"
        self.stratified = settings.stratified
        self.device, self.fixed = device, self.augmentation in VIEWS
        if self.augmentation in augmentation.COPIES:
            self.copies = torch.tensor(augmentation.COPIES[self.augmentation]).to(self.device)
            draw = np.random.default_rng(seed)
            # A von Mises angle × 180/4π degrees is a quarter of it in radians.
            self.angles = torch.from_numpy(draw.vonmises(0, 1, len(split)) / 4).float().to(self.device)
            self.offsets = torch.from_numpy(draw.integers(-4, 4, (len(split), 2))).to(self.device)

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def items(self) -> int:
        return self.count * VIEWS.get(self.augmentation, 1)

    @property
    def epoch_size(self) -> int:
        return self.items if self.augmentation in augmentation.COPIES else self.count

    def few(self, per_class: int | None) -> Self:
        """This many images of each class, drawn by the seed. A larger count includes a smaller one's images."""
        if per_class is None:
            return self
        chosen = few_of_each_class(self.labels, per_class, self.seed)
        few = copy(self)
        few.rows, few.labels = self.rows[chosen.to(self.device)], self.labels[chosen]
        return few

    def unaugmented(self) -> Self:
        plain = copy(self)
        plain.augmentation, plain.fixed = "none", True
        return plain

    def sample(self) -> Tensor:
        """The items from which to estimate a mean and a variance, all in their first view."""
        return self.epoch("scaling")[:SAMPLE] % self.count

    def as_noise(self) -> Self:
        """Independent Gaussian pixels in place of each image, with the mean and variance of their channel."""
        plain, noise = self.unaugmented(), copy(self)
        mean, squares, count = moments(plain.load(part).movedim(1, 3).flatten(0, 2) for part in self.sample().split(32))
        mean, deviation = (value.float().view(-1, 1, 1).to(self.device) for value in (mean, (squares / count).sqrt()))

        def draw(images: int, generator: torch.Generator | None) -> Tensor:
            return mean + deviation * torch.randn(images, *self.split.shape, generator=generator, device=self.device)

        noise._noise = draw
        return noise

    def as_resampled_noise(self) -> Self:
        """Return the same with independent pixels that are drawn from their channel's real values.

        They have the channel's mean and variance too, and never leave the range that a user's code may rely on.
        """
        channels, height, width = self.split.shape
        real = self.unaugmented().load(self.sample()[: max(16, _NOISE_PIXELS // (height * width))])
        values = real.transpose(0, 1).flatten(1)

        def draw(images: int, generator: torch.Generator | None) -> Tensor:
            size = channels, images * height * width
            chosen = torch.randint(values.shape[1], size, generator=generator, device=self.device)
            return values.gather(1, chosen).view(channels, images, height, width).transpose(0, 1)

        noise = copy(self)
        noise._noise = draw
        return noise

    @property
    def is_noise(self) -> bool:
        return self._noise is not None

    def labels_of(self, items: Tensor) -> Tensor:
        return self.labels.to(self.device)[items % self.count]

    def _raw(self, rows: Tensor) -> Tensor:
        if self._resident is not None:
            return self._resident[rows]
        return torch.from_numpy(self.split.take(rows.cpu().numpy())).to(self.device)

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

    def load(
        self, items: Tensor, generator: torch.Generator | None = None, edit: Callable[[Tensor], Tensor] | None = None
    ) -> Tensor:
        """`generator` feeds the augmentations that are drawn anew each time. `edit` first gets the pixels, on 0–1."""
        if self._noise:
            return self._noise(len(items), generator)
        rows, view = self.rows[items % self.count], items // self.count
        images = self.preprocessing(edit(unit_range(self._raw(rows))) if edit else self._raw(rows))
        if self.augmentation == "flip":
            return augmentation.flip(images, view == 1)
        if self.augmentation in augmentation.COPIES:
            return augmentation.fourfold(images, self.copies[view], self.angles[rows], self.offsets[rows])
        if self.augmentation == "noise":
            return images + self.noise_sd * torch.randn(images.shape, generator=generator, device=self.device)
        if self.augmentation in ("crop", "crop-flip"):
            reach = augmentation.CROP_PADDING
            offsets = torch.randint(-reach, reach + 1, (len(rows), 2), generator=generator, device=self.device)
            if self.augmentation == "crop":
                return augmentation.shift(images, offsets)
            flips = torch.rand(len(rows), generator=generator, device=self.device) < 0.5
            return augmentation.flip(augmentation.shift(images, offsets), flips)
        return augmentation.original(images, self.trained_with)
