"""Further views of a batch, for rules and learners that compare them. `hebbian.views` names what makes them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hpca_mode.config.settings import Settings
from hpca_mode.data import augmentation
from hpca_mode.data.inputs import Inputs
from hpca_mode.errors import HpcaError, own_code
from hpca_mode.plugins.registry import Registry
from hpca_mode.support.seeding import global_streams

Transform = Callable[[Tensor], Tensor]


def _shift(images: Tensor, settings: Settings, generator: torch.Generator) -> Tensor:
    reach = settings.hebbian.shift
    offsets = torch.randint(-reach, reach + 1, (len(images), 2), generator=generator, device=images.device)
    return augmentation.shift(images, offsets)


def _noise(images: Tensor, settings: Settings, generator: torch.Generator) -> Tensor:
    return images + settings.noise_sd * torch.randn(images.shape, generator=generator, device=images.device)


#: They take images that are already preprocessed.
_OURS = {"shift": _shift, "noise": _noise}
#: (torchvision's transforms, the images' height and width) → a transform of pixels on 0–1.
_TORCHVISIONS: dict[str, Callable[[Any, tuple[int, int]], Transform]] = {
    "resized-crop": lambda v2, size: v2.RandomResizedCrop(size, scale=(0.2, 1)),
    "jitter": lambda v2, size: v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
    "grey": lambda v2, size: v2.RandomGrayscale(0.2),
    "blur": lambda v2, size: v2.RandomApply([v2.GaussianBlur(2 * (min(size) // 20) + 3, (0.1, 2))], 0.5),
    "flip": lambda v2, size: v2.RandomHorizontalFlip(),
}


class Views:
    """Transforms act on the pixels, in the order given. The preprocessing follows, and then `shift` and `noise`."""

    def __init__(self, settings: Settings, size: tuple[int, int], library: Registry) -> None:
        self.settings, self.transforms = settings, dict[str, Transform]()
        for name in settings.hebbian.views if settings.views > 1 else ():
            if name in _TORCHVISIONS:
                from torchvision.transforms import v2

                self.transforms[name] = _TORCHVISIONS[name](v2, size)
            elif name not in _OURS:
                self.transforms[name] = library.find(name)

    def transformed(self, pixels: Tensor, seed: int) -> Tensor:
        """A transform draws once a call. So a call takes one image of each batch, and none in a batch share a draw."""
        size, result = self.settings.hebbian.batch_size, pixels.clone()
        with global_streams(seed, "view", device=pixels.device):
            for place in range(min(size, len(pixels))):
                images = result[place::size]
                for name, transform in self.transforms.items():
                    with own_code(f"the view {name}"):
                        found = transform(images)
                    if not isinstance(found, Tensor) or found.shape != images.shape:
                        raise HpcaError(f"the view {name} must take a tensor of N×C×H×W, and give one of that shape")
                    images = found
                result[place::size] = images
        return result

    def of(self, inputs: Inputs, items: Tensor, images: Tensor, count: int, generator: torch.Generator) -> list[Tensor]:
        """The first is `images`, which are these items as they were loaded."""
        views = [images]
        for _ in range(count - 1):
            view = images
            if self.transforms:
                seed = int(torch.randint(2**62, (), generator=generator, device=generator.device))
                edit = partial(self.transformed, seed=seed)
                view = edit(images) if inputs.is_noise else inputs.load(items, generator, edit)
            for name in filter(_OURS.get, self.settings.hebbian.views):
                view = _OURS[name](view, self.settings, generator)
            views.append(view)
        return views
