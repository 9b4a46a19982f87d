"""Learning rules that never look at the data. A verdict that says one of them `learns` is wrong."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def shrink(patches: Tensor, activity: Tensor, weight: Tensor) -> Tensor:
    """Move each kernel towards unit length, without changing its direction."""
    return normalize(weight) - weight


def grow(patches: Tensor, activity: Tensor, weight: Tensor) -> Tensor:
    """Lengthen each kernel, without changing its direction."""
    return weight


def smooth(patches: Tensor, activity: Tensor, weight: Tensor) -> Tensor:
    """Move each weight towards the same channel's weights at the neighbouring pixels. The input must be RGB."""
    return weight.roll(3, 1) + weight.roll(-3, 1) - 2 * weight


def wander(patches: Tensor, activity: Tensor, weight: Tensor) -> Tensor:
    """Move each kernel in a random direction."""
    return torch.randn_like(weight)
