"""Measures of how far learning has moved a layer's kernels."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import normalize

#: Weights are converted to float64 about this many at a time, which bounds the memory that measuring takes.
_CHUNK_VALUES = 2**20


class WeightChange(NamedTuple):
    """How a weight matrix W differs from its initial value W₀. Checkpoints store the fields in this order."""

    #: The relative change, ‖W − W₀‖/‖W₀‖.
    change: float
    #: The mean angle between a kernel and its initial value, in degrees. Early checkpoints lack it and the ratio.
    angle: float | None = None
    #: The mean ratio of a kernel's length to its initial length.
    length_ratio: float | None = None


def kernel_lengths(weight: Tensor) -> Tensor:
    """Return the length of each kernel of a units×inputs or …×units×k×k×C tensor, in a shape that broadcasts to it."""
    kernel_dims = -1 if weight.ndim == 2 else (-3, -2, -1)
    return vector_norm(weight, dim=kernel_dims, keepdim=True)


def measure_change(initial: Tensor, current: Tensor) -> WeightChange:
    """Return how far the kernels `current` have moved from `initial`. Both have a shape that `kernel_lengths` takes."""
    units = kernel_lengths(initial).numel()
    chunk_rows = max(1, _CHUNK_VALUES * units // initial.numel())
    initial_chunks = initial.reshape(units, -1).split(chunk_rows)
    current_chunks = current.reshape(units, -1).split(chunk_rows)
    totals = torch.zeros(4, dtype=torch.float64)
    for before, after in zip(initial_chunks, current_chunks, strict=True):
        totals += _sum_over_units(before.cpu().double(), after.cpu().double())
    squared_change, squared_initial_norm, angle_sum, ratio_sum = totals
    # A matrix that starts at 0, as a classifier may, has changed by all of its size or not at all.
    change = (squared_change / squared_initial_norm).sqrt() if squared_initial_norm else squared_change.sign()
    return WeightChange(change=float(change), angle=float(angle_sum / units), length_ratio=float(ratio_sum / units))


def _sum_over_units(before: Tensor, after: Tensor) -> Tensor:
    """Return four sums over the rows: the squared change, the squared initial length, the angle, the length ratio."""
    u = normalize(before, eps=1e-300)
    v = normalize(after, eps=1e-300)
    # Unlike the arccosine of a dot product, this formula stays accurate near 0°.
    angles = 2 * torch.atan2(vector_norm(u - v, dim=1), vector_norm(u + v, dim=1))
    ratios = vector_norm(after, dim=1) / vector_norm(before, dim=1)
    ratios = ratios.where(before.any(1), 1)  # A rule may start a kernel at 0.
    return torch.stack([(after - before).square().sum(), before.square().sum(), angles.rad2deg().sum(), ratios.sum()])


class InitialWeights:
    """A copy of a network's weights before learning, against which their change is measured.

    Args:
        weights: The network's `weight_matrices()`.
        kernels: Its `kernel_matrices()`.
        unit_length: Whether the network scales its kernels to unit length before it learns.
    """

    def __init__(self, weights: list[Tensor], kernels: list[Tensor], unit_length: bool) -> None:
        if unit_length:
            self.weights = [weight / kernel_lengths(weight) for weight in weights]
        else:
            self.weights = [weight.clone() for weight in weights]
        #: The kernels of the layers in which they differ from the weights.
        self.kernels: dict[int, Tensor] = {}
        for layer, (kernel, weight) in enumerate(zip(kernels, weights, strict=True)):
            if not torch.equal(kernel, weight):
                self.kernels[layer] = kernel.clone()

    def measure_change(self, layer: int, weights: Tensor, kernels: Tensor) -> WeightChange:
        """Return the relative change of a layer's weights, with the angle and the length ratio of its kernels."""
        weight_change = measure_change(self.weights[layer], weights)
        if layer not in self.kernels and torch.equal(kernels, weights):
            return weight_change
        initial_kernels = self.kernels.get(layer, self.weights[layer])
        return measure_change(initial_kernels, kernels)._replace(change=weight_change.change)
