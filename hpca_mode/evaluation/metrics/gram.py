"""Products of a table of features with itself, in float64, without a float64 copy of the table."""

from collections.abc import Iterator

import torch
from torch import Tensor

_BLOCK = 1024


def column_blocks(features: Tensor, centred: bool) -> Iterator[Tensor]:
    for block in features.split(_BLOCK, 1):
        block = block.double()
        yield block - block.mean(0) if centred else block


def of_images(features: Tensor, centred: bool) -> Tensor:
    """X Xᵀ."""
    total = torch.zeros(len(features), len(features), dtype=torch.float64)
    for block in column_blocks(features, centred):
        total.addmm_(block, block.T)
    return total


def squared_lengths(features: Tensor) -> Tensor:
    """Return the diagonal of X Xᵀ, for centred X."""
    total = torch.zeros(len(features), dtype=torch.float64)
    for block in column_blocks(features, centred=True):
        total += block.square().sum(1)
    return total


def of_units(left: Tensor, right: Tensor, centred: bool) -> Tensor:
    """Xᵀ Y."""
    total = torch.zeros(left.shape[1], right.shape[1], dtype=torch.float64)
    means = [
        torch.cat([block.mean(0) for block in column_blocks(one, False)]) if centred else 0 for one in (left, right)
    ]
    for a, b in zip(left.split(_BLOCK), right.split(_BLOCK), strict=True):
        total.addmm_((a.double() - means[0]).T, b.double() - means[1])
    return total


def squared_singular_values(features: Tensor, centred: bool) -> Tensor:
    """Largest first, from the smaller product. Those within float32's rounding of the features are left out."""
    images, units = features.shape
    product = of_images(features, centred) if images < units else of_units(features, features, centred)
    values = torch.linalg.eigvalsh(product).flip(0)
    energy = sum(float(block.square().sum()) for block in column_blocks(features, False))
    return values[values > 1e-14 * energy]
