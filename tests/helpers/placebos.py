"""Rules that never look at the data. A verdict that calls one of them `learns` is wrong."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def shrink(patches: Tensor, activity: Tensor, weight: Tensor) -> Tensor:
    return normalize(weight) - weight


def grow(patches: Tensor, activity: Tensor, weight: Tensor) -> Tensor:
    return weight


def smooth(patches: Tensor, activity: Tensor, weight: Tensor) -> Tensor:
    """Each weight moves towards the same channel's at the neighbouring taps, in a layer of three channels."""
    return weight.roll(3, 1) + weight.roll(-3, 1) - 2 * weight


def wander(patches: Tensor, activity: Tensor, weight: Tensor) -> Tensor:
    return torch.randn_like(weight)
