"""What is done to scored images, N×C×H×W on 0–1, before they are preprocessed. Each takes a strength."""

import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor


def noise(images: Tensor, deviation: float, generator: torch.Generator) -> Tensor:
    return (images + deviation * torch.randn(images.shape, generator=generator)).clamp(0, 1)


def blur(images: Tensor, deviation: float, generator: torch.Generator) -> Tensor:
    return torch.from_numpy(gaussian_filter(images.numpy(), (0, 0, deviation, deviation), mode="reflect"))


def contrast(images: Tensor, share: float, generator: torch.Generator) -> Tensor:
    """Towards the mean of each image's channel."""
    return images.mean((2, 3), keepdim=True).lerp(images, share)


def occlusion(images: Tensor, share: float, generator: torch.Generator) -> Tensor:
    """A mid-grey box of the image's own proportions, anywhere that it fits whole."""
    covered = []
    for side in images.shape[2:]:
        length = round(side * share**0.5)
        offsets = torch.arange(side) - torch.randint(side - length + 1, (len(images), 1), generator=generator)
        covered.append((offsets >= 0) & (offsets < length))
    return images.masked_fill(covered[0][:, None, :, None] & covered[1][:, None, None, :], 0.5)


CORRUPTIONS = {"noise": noise, "blur": blur, "contrast": contrast, "occlusion": occlusion}
