"""Image corruptions, which are applied to the test images before preprocessing.

Each takes N×C×H×W images in [0, 1] on the CPU, a strength and a random generator, and returns new images.
"""

import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

_GREY = 0.5


def add_noise(images: Tensor, std: float, generator: torch.Generator) -> Tensor:
    """Add Gaussian noise with this standard deviation, and clip the result to [0, 1]."""
    return (images + std * torch.randn(images.shape, generator=generator)).clamp(0, 1)


def blur(images: Tensor, std: float, generator: torch.Generator) -> Tensor:
    """Blur each channel with a Gaussian filter whose standard deviation is given in pixels."""
    return torch.from_numpy(gaussian_filter(images.numpy(), sigma=(0, 0, std, std), mode="reflect"))


def reduce_contrast(images: Tensor, remaining_share: float, generator: torch.Generator) -> Tensor:
    """Move each pixel towards the mean of its image's channel, so that this share of the contrast remains."""
    return images.mean((2, 3), keepdim=True).lerp(images, remaining_share)


def occlude(images: Tensor, covered_share: float, generator: torch.Generator) -> Tensor:
    """Cover this share of each image with a grey box of the image's proportions, at a random position inside it."""
    num_images, _, height, width = images.shape
    side_share = covered_share**0.5
    covered_rows = _random_intervals(num_images, height, side_share, generator)
    covered_columns = _random_intervals(num_images, width, side_share, generator)
    return images.masked_fill(covered_rows[:, None, :, None] & covered_columns[:, None, None, :], _GREY)


def _random_intervals(count: int, size: int, share: float, generator: torch.Generator) -> Tensor:
    """Return a count×size mask. Each row is true in one random interval that covers this share of it."""
    length = round(size * share)
    starts = torch.randint(size - length + 1, (count, 1), generator=generator)
    offsets = torch.arange(size) - starts
    return (offsets >= 0) & (offsets < length)


#: The keys are those of an evaluation's `corruption`.
CORRUPTIONS = {"noise": add_noise, "blur": blur, "contrast": reduce_contrast, "occlusion": occlude}
