"""`ImageLoader`: the images of a split as tensors, preprocessed, augmented and in a seeded order."""

from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hpca_mode.data.augmentation import COPIES_PER_EPOCH, CROP_PADDING, flip, fourfold, normalize_like_training, shift
from hpca_mode.data.preprocessing import Preprocessing, compute_moments, to_unit_range
from hpca_mode.data.split import Split
from hpca_mode.support.seeding import make_generator

#: The number of views of an image, for each augmentation whose views are fixed. Their features can be computed once.
FIXED_VIEW_COUNTS = {"none": 1, "flip": 2, "threefold": 3, "fourfold": 4}
#: A split of up to this size is copied to the accelerator at once. A larger one is read batch by batch.
MAX_RESIDENT_BYTES = 2**31
#: The number of images from which a mean and a variance are estimated.
STATISTICS_SAMPLE_SIZE = 2048
#: The number of real pixels per channel from which resampled noise is drawn.
_NOISE_POOL_SIZE = 2**20

#: A function that draws the given number of noise images.
_NoiseSampler = Callable[[int, torch.Generator | None], Tensor]


def stratified_order(labels: Tensor, generator: torch.Generator) -> Tensor:
    """Return a random permutation in which every stretch holds the classes in their overall proportions."""
    order = torch.randperm(len(labels), generator=generator)
    position_in_class = torch.empty(len(labels), dtype=torch.float64)
    for label in labels.unique():
        in_class = labels[order] == label
        count = int(in_class.sum())
        position_in_class[in_class] = (torch.arange(count) + 0.5).double() / count
    return order[position_in_class.argsort(stable=True)]


def sample_per_class(labels: Tensor, per_class: int, seed: int) -> Tensor:
    """Return the sorted indices of `per_class` random images of each class. A larger sample includes a smaller one."""
    order = torch.randperm(len(labels), generator=make_generator(seed, "labels"))
    chosen = [order[labels[order] == label][:per_class] for label in labels.unique()]
    return torch.cat(chosen).sort().values


class ImageLoader:
    """A loader of batches from a split. It applies the preprocessing and the augmentation each time that it loads.

    A batch is requested as a tensor of *items*. An item names one view of one image: with n images, item
    `view * n + i` is that view of image i. Only the augmentations in FIXED_VIEW_COUNTS have more than one view.
    `epoch_order` returns the items of an epoch, and `load` turns items into images.

    Args:
        split: The images and their labels.
        preprocessing: A fitted preprocessing, on `device`.
        subset: The images to use: "all", "labelled" or "unlabelled".
        augmentation: The condition's `augmentation` setting.
        augment: Whether to apply that augmentation. If not, the images are only normalized as it would do.
        noise_sd: The standard deviation of the `noise` augmentation.
        stratified: Whether every batch holds the classes in their overall proportions.
        seed: The seed of the order and of the fixed views.
        device: The device on which batches are returned.
    """

    def __init__(
        self,
        split: Split,
        preprocessing: Preprocessing,
        *,
        subset: str,
        augmentation: str,
        augment: bool,
        noise_sd: float,
        stratified: bool,
        seed: int,
        device: torch.device,
    ) -> None:
        self.split = split
        self.preprocessing = preprocessing
        self.augmentation = augmentation if augment else "none"
        self.noise_sd = noise_sd
        self.stratified = stratified
        self.seed = seed
        self.device = device
        self._training_augmentation = augmentation
        self._draw_noise: _NoiseSampler | None = None

        rows = torch.from_numpy(split.find_rows(subset))
        #: The row of `split` for each image, on `device`.
        self.rows = rows.to(device)
        #: The label of each image, on the CPU.
        self.labels = torch.from_numpy(split.labels)[rows]

        self._resident_images: Tensor | None = None
        if device.type != "cpu" and split.nbytes <= MAX_RESIDENT_BYTES:
            self._resident_images = torch.from_numpy(split.images).to(device)

        if self.augmentation in COPIES_PER_EPOCH:
            # Each image keeps one rotation and one shift for the whole run.
            random = np.random.default_rng(seed)
            self._copies = torch.tensor(COPIES_PER_EPOCH[self.augmentation]).to(device)
            # The rotation is a von Mises draw times 180/4π degrees, which is a quarter of the draw in radians.
            self._angles = torch.from_numpy(random.vonmises(0, 1, len(split)) / 4).float().to(device)
            self._offsets = torch.from_numpy(random.integers(-4, 4, (len(split), 2))).to(device)

    @property
    def num_images(self) -> int:
        return len(self.rows)

    @property
    def num_items(self) -> int:
        """The number of images times the number of their fixed views."""
        return self.num_images * FIXED_VIEW_COUNTS.get(self.augmentation, 1)

    @property
    def epoch_size(self) -> int:
        """The number of items in an epoch. `threefold` and `fourfold` show every view, and the others show one."""
        return self.num_items if self.augmentation in COPIES_PER_EPOCH else self.num_images

    @property
    def has_fixed_views(self) -> bool:
        """Whether the augmentation gives the same image each time that an item is loaded."""
        return self.augmentation in FIXED_VIEW_COUNTS

    @property
    def is_noise(self) -> bool:
        """Whether `load` returns noise in place of the images."""
        return self._draw_noise is not None

    def epoch_order(self, *purpose: str | int, multiple_of: int = 1) -> Tensor:
        """Return the items of one epoch in a random order, which depends only on the seed and on `purpose`.

        The epoch is cut to a multiple of `multiple_of` items, unless that would leave none.
        """
        generator = make_generator(self.seed, "order", *purpose)
        if self.stratified:
            order = stratified_order(self.labels.repeat(self.epoch_size // self.num_images), generator)
        else:
            order = torch.randperm(self.epoch_size, generator=generator)
        if self.augmentation == "flip":
            order += self.num_images * torch.randint(2, order.shape, generator=generator)
        if len(order) >= multiple_of:
            order = order[: len(order) // multiple_of * multiple_of]
        return order.to(self.device)

    def sample_for_statistics(self) -> Tensor:
        """Return the items from which to estimate a mean and a variance. All are an image's first view."""
        return self.epoch_order("scaling")[:STATISTICS_SAMPLE_SIZE] % self.num_images

    def get_labels(self, items: Tensor) -> Tensor:
        """Return the label of each item, on the loader's device."""
        return self.labels.to(self.device)[items % self.num_images]

    def load(
        self,
        items: Tensor,
        generator: torch.Generator | None = None,
        transform: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """Return the preprocessed and augmented images of B items, B×C×H×W.

        Args:
            items: The items to load, on the loader's device.
            generator: The source of random numbers for noise, and for the augmentations whose views are not fixed.
            transform: A function that is applied to the pixels, in the range 0–1, before the preprocessing.
        """
        if self._draw_noise:
            return self._draw_noise(len(items), generator)
        rows = self.rows[items % self.num_images]
        views = items // self.num_images
        images = self._read_pixels(rows)
        if transform:
            images = transform(to_unit_range(images))
        images = self.preprocessing(images)
        return self._augment(images, rows, views, generator)

    def _read_pixels(self, rows: Tensor) -> Tensor:
        if self._resident_images is not None:
            return self._resident_images[rows]
        return torch.from_numpy(self.split.take(rows.cpu().numpy())).to(self.device)

    def _augment(self, images: Tensor, rows: Tensor, views: Tensor, generator: torch.Generator | None) -> Tensor:
        if self.augmentation == "flip":
            return flip(images, views == 1)
        if self.augmentation in COPIES_PER_EPOCH:
            return fourfold(images, self._copies[views], self._angles[rows], self._offsets[rows])
        if self.augmentation == "noise":
            return images + self.noise_sd * torch.randn(images.shape, generator=generator, device=self.device)
        if self.augmentation in ("crop", "crop-flip"):
            size = (len(images), 2)
            offsets = torch.randint(-CROP_PADDING, CROP_PADDING + 1, size, generator=generator, device=self.device)
            images = shift(images, offsets)
            if self.augmentation == "crop-flip":
                images = flip(images, torch.rand(len(images), generator=generator, device=self.device) < 0.5)
            return images
        return normalize_like_training(images, self._training_augmentation)

    def limit_per_class(self, per_class: int | None) -> Self:
        """Return a loader of `per_class` images of each class, as `sample_per_class` draws them. None keeps all."""
        if per_class is None:
            return self
        chosen = sample_per_class(self.labels, per_class, self.seed)
        loader = copy(self)
        loader.rows = self.rows[chosen.to(self.device)]
        loader.labels = self.labels[chosen]
        return loader

    def unaugmented(self) -> Self:
        """Return a loader of the same images without augmentation."""
        loader = copy(self)
        loader.augmentation = "none"
        return loader

    def as_gaussian_noise(self) -> Self:
        """Return a loader of noise whose pixels are independent Gaussians, with their channel's mean and variance."""
        unaugmented = self.unaugmented()
        batches = map(unaugmented.load, self.sample_for_statistics().split(32))
        pixel_rows = (images.movedim(1, 3).flatten(0, 2) for images in batches)  # Each is (B·H·W)×C.
        mean, squared_deviations, count = compute_moments(pixel_rows)
        mean = mean.float().view(-1, 1, 1).to(self.device)
        std = (squared_deviations / count).sqrt().float().view(-1, 1, 1).to(self.device)

        def draw(num_images: int, generator: torch.Generator | None) -> Tensor:
            return mean + std * torch.randn(num_images, *self.split.shape, generator=generator, device=self.device)

        return self._with_noise(draw)

    def as_resampled_noise(self) -> Self:
        """Return a loader of noise whose pixels are drawn independently from their channel's real values.

        It has each channel's mean and variance too, and it never leaves the range that a user's code may rely on.
        """
        channels, height, width = self.split.shape
        num_real_images = max(16, _NOISE_POOL_SIZE // (height * width))
        real_images = self.unaugmented().load(self.sample_for_statistics()[:num_real_images])
        pool = real_images.transpose(0, 1).flatten(1)  # C×(N·H·W)

        def draw(num_images: int, generator: torch.Generator | None) -> Tensor:
            size = (channels, num_images * height * width)
            chosen = torch.randint(pool.shape[1], size, generator=generator, device=self.device)
            return pool.gather(1, chosen).view(channels, num_images, height, width).transpose(0, 1)

        return self._with_noise(draw)

    def _with_noise(self, draw: _NoiseSampler) -> Self:
        loader = copy(self)
        loader._draw_noise = draw
        return loader
