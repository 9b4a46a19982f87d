"""Lateral weights between neighbouring places, and receptive fields that grow and prune."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d


def coupled(response: Callable[[], Tensor], places: tuple[int, int], share: float) -> Tensor:
    """Responses, positions×N×O, each moved by `share` towards its channel's mean over the 3×3 places around it."""
    own = response()
    grid = own.reshape(1, *places, -1).permute(0, 3, 1, 2)
    around = avg_pool2d(grid, 3, 1, 1, count_include_pad=False).permute(0, 2, 3, 1)
    return own.lerp(around.reshape(own.shape), share)


def prune(weight: Tensor, keep: float) -> None:
    """Of …×k×k×C kernels, zero all but the strongest pixels, in place.

    A silent pixel still gets the rule's change, so it grows back when that outweighs the weakest live one.
    """
    if keep < 1:
        pixels = weight.flatten(-3, -2)
        silent = pixels.shape[-2] - max(1, round(keep * pixels.shape[-2]))
        weakest = pixels.square().sum(-1).topk(silent, largest=False, sorted=False).indices
        pixels.mul_(torch.ones_like(pixels[..., 0]).scatter_(-1, weakest, 0).unsqueeze(-1))
