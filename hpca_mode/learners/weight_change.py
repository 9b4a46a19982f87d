"""How far a layer's kernels moved, and their lengths."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import normalize


class Movement(NamedTuple):
    #: ‖W − W₀‖/‖W₀‖.
    change: float
    #: The mean angle between a kernel and its start, in degrees, and the mean ratio of their lengths.
    angle: float | None = None
    length_ratio: float | None = None


def lengths(weight: Tensor) -> Tensor:
    """Of each unit's kernel, in a shape that divides `weight`."""
    return vector_norm(weight, dim=-1 if weight.ndim == 2 else (-3, -2, -1), keepdim=True)


def movement(start: Tensor, now: Tensor) -> Movement:
    count = lengths(start).numel()
    rows, sums = max(1, 2**20 * count // start.numel()), torch.zeros(4, dtype=torch.float64)
    for parts in zip(start.reshape(count, -1).split(rows), now.reshape(count, -1).split(rows), strict=True):
        a, b = (part.cpu().double() for part in parts)
        u, v = normalize(a, eps=1e-300), normalize(b, eps=1e-300)
        # Unlike the arccosine of a product, this keeps its digits near 0°.
        angles = 2 * torch.atan2(vector_norm(u - v, dim=1), vector_norm(u + v, dim=1))
        ratios = (vector_norm(b, dim=1) / vector_norm(a, dim=1)).where(a.any(1), 1)  # A rule may start a kernel at 0.
        sums += torch.stack([(b - a).square().sum(), a.square().sum(), angles.rad2deg().sum(), ratios.sum()])
    # A matrix that starts at 0, as a head may, has changed by all of its size or not at all.
    change = (sums[0] / sums[1]).sqrt() if sums[1] else sums[0].sign()
    return Movement(float(change), float(sums[2] / count), float(sums[3] / count))


class Start:
    """A copy of a learner's first weights, from which its movement is measured."""

    def __init__(self, weights: list[Tensor], kernels: list[Tensor], unit_length: bool) -> None:
        self.weights = [weight / lengths(weight) if unit_length else weight.clone() for weight in weights]
        #: Only those that differ from the weights.
        self.kernels = {
            layer: own.clone()
            for layer, (own, weight) in enumerate(zip(kernels, weights, strict=True))
            if not torch.equal(own, weight)
        }

    def movement(self, layer: int, weights: Tensor, kernels: Tensor) -> Movement:
        """It is the kernels in effect that turn and grow."""
        of_weights = movement(self.weights[layer], weights)
        if layer not in self.kernels and torch.equal(kernels, weights):
            return of_weights
        return movement(self.kernels.get(layer, self.weights[layer]), kernels)._replace(change=of_weights.change)
