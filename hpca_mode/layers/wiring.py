"""A layer's optional connections: lateral weights between neighbouring positions, and pruned receptive fields."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from hpca_mode.layers.interface import to_channels_first, to_channels_last


def make_lateral_filter(size: int, excitation: float, inhibition: float) -> Tensor:
    """Return a size×size difference of two Gaussians with these standard deviations, scaled to 1 at its centre."""
    offsets = torch.arange(size, dtype=torch.float64) - size // 2
    squared_distance = offsets.square().unsqueeze(1) + offsets.square()

    def gaussian(sigma: float) -> Tensor:
        return (-squared_distance / (2 * sigma**2)).exp() / sigma**2

    centre_value = excitation**-2 - inhibition**-2
    return ((gaussian(excitation) - gaussian(inhibition)) / centre_value).float()


def couple_neighbours(response: Tensor, map_size: tuple[int, int], coupling: float) -> Tensor:
    """Mix each response with the mean of its channel over the 3×3 positions around it.

    Args:
        response: The response of a `local` layer, positions×N×O.
        map_size: The numbers of rows and columns that the positions form.
        coupling: The weight of the mean in the mixture.
    """
    maps = to_channels_first(response.reshape(1, *map_size, -1))
    local_mean = to_channels_last(avg_pool2d(maps, kernel_size=3, stride=1, padding=1, count_include_pad=False))
    return response.lerp(local_mean.reshape(response.shape), coupling)


def prune(weight: Tensor, keep: float) -> None:
    """Zero all but the strongest fraction `keep` of the pixels of each kernel (…×k×k×C), in place.

    A pruned pixel still receives the rule's update, so it grows back if that update outweighs the weakest kept pixel.
    """
    if keep >= 1:
        return
    pixels = weight.flatten(-3, -2)
    pixel_count = pixels.shape[-2]
    pruned_count = pixel_count - max(1, round(keep * pixel_count))
    weakest = pixels.square().sum(-1).topk(pruned_count, largest=False, sorted=False).indices
    mask = torch.ones_like(pixels[..., 0]).scatter_(-1, weakest, 0)
    pixels.mul_(mask.unsqueeze(-1))
