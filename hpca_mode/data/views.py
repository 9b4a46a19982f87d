"""Further views of a batch of images, for the rules and learners that compare several views.

The setting `hebbian.views` lists the steps that make a view. A step is one of torchvision's transforms, a user's
function, `shift` or `noise`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hpca_mode.config.settings import HebbianSettings
from hpca_mode.data.augmentation import shift
from hpca_mode.data.loader import ImageLoader
from hpca_mode.errors import HpcaError, catch_user_errors
from hpca_mode.support.seeding import seed_global_generators

#: A function from B×C×H×W pixels in the range 0–1 to a tensor of the same shape.
Transform = Callable[[Tensor], Tensor]

#: The steps that are applied after the preprocessing. All others are transforms, and are applied before it.
_STEPS_AFTER_PREPROCESSING = ("shift", "noise")
#: Each builds a transform from the module `torchvision.transforms.v2` and the images' (height, width).
_TORCHVISION_BUILDERS: dict[str, Callable[[Any, tuple[int, int]], Transform]] = {
    "resized-crop": lambda v2, size: v2.RandomResizedCrop(size, scale=(0.2, 1)),
    "jitter": lambda v2, size: v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8),
    "grey": lambda v2, size: v2.RandomGrayscale(p=0.2),
    "blur": lambda v2, size: v2.RandomApply([v2.GaussianBlur(2 * (min(size) // 20) + 3, sigma=(0.1, 2))], p=0.5),
    "flip": lambda v2, size: v2.RandomHorizontalFlip(),
}


class ViewMaker:
    """A maker of random views of a batch.

    The transforms act on the pixels, in the order listed. The preprocessing follows, and then `shift` and `noise`.

    Args:
        hebbian: The settings that list the steps, the size of a shift and the batch size.
        num_views: The most views that the condition needs. If it is 1, no transform is loaded.
        noise_sd: The standard deviation of the step `noise`.
        image_size: The images' (height, width).
        find_transform: A function that returns a user's transform, given its name.
    """

    def __init__(
        self,
        hebbian: HebbianSettings,
        *,
        num_views: int,
        noise_sd: float,
        image_size: tuple[int, int],
        find_transform: Callable[[str], Transform],
    ) -> None:
        self.hebbian = hebbian
        self.noise_sd = noise_sd
        self.transforms: dict[str, Transform] = {}
        if num_views <= 1:
            return
        for name in hebbian.views:
            if name in _TORCHVISION_BUILDERS:
                from torchvision.transforms import v2  # It is slow to import, and few conditions need it.

                self.transforms[name] = _TORCHVISION_BUILDERS[name](v2, image_size)
            elif name not in _STEPS_AFTER_PREPROCESSING:
                self.transforms[name] = find_transform(name)

    def make_views(
        self, loader: ImageLoader, items: Tensor, images: Tensor, count: int, generator: torch.Generator
    ) -> list[Tensor]:
        """Return `count` views, each B×C×H×W. The first is `images`, which the caller has loaded from `items`."""
        views = [images]
        for _ in range(count - 1):
            view = images
            if self.transforms:
                seed = int(torch.randint(2**62, (), generator=generator, device=generator.device))
                transform = partial(self.apply_transforms, seed=seed)
                # Loading noise again would draw other images, so the noise that was already drawn is transformed.
                view = transform(images) if loader.is_noise else loader.load(items, generator, transform)
            views.append(self._shift_and_add_noise(view, generator))
        return views

    def apply_transforms(self, pixels: Tensor, seed: int) -> Tensor:
        """Apply the transforms to one or more consecutive batches of pixels, N×C×H×W in the range 0–1.

        A transform draws its random parameters once per call. Each call therefore gets one image from every batch, so
        that no two images of a batch share a draw.
        """
        batch_size = self.hebbian.batch_size
        result = pixels.clone()
        with seed_global_generators(seed, "view", device=pixels.device):
            for position in range(min(batch_size, len(pixels))):
                images = result[position::batch_size]
                for name, transform in self.transforms.items():
                    images = _apply_checked(name, transform, images)
                result[position::batch_size] = images
        return result

    def _shift_and_add_noise(self, images: Tensor, generator: torch.Generator) -> Tensor:
        for name in self.hebbian.views:
            if name == "shift":
                limit = self.hebbian.shift
                offsets = torch.randint(-limit, limit + 1, (len(images), 2), generator=generator, device=images.device)
                images = shift(images, offsets)
            elif name == "noise":
                images = images + self.noise_sd * torch.randn(images.shape, generator=generator, device=images.device)
        return images


def _apply_checked(name: str, transform: Transform, images: Tensor) -> Tensor:
    with catch_user_errors(f"the view {name}"):
        result = transform(images)
    if not isinstance(result, Tensor) or result.shape != images.shape:
        raise HpcaError(f"the view {name} must take a tensor of N×C×H×W, and return a tensor of the same shape")
    return result
