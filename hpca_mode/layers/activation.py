"""The stages of a block that follow its response: activation, pooling and contrast normalization.

Each activation has two parts. `preactivate` subtracts the mean over the channels (for `triangle`) or takes the absolute
value (for `abs`). Then max(0, x)^q is applied, unless the activation is `none`. That second part never decreases, so it
can be applied after max pooling, where there are a quarter as many values.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from hpca_mode.config.layers import POOLS, BlockSettings
from hpca_mode.fastpaths.power import rectified_power
from hpca_mode.layers.interface import to_channels_first


def preactivate(response: Tensor, settings: BlockSettings) -> Tensor:
    """Apply the first part of the activation to a response whose last dimension is the channels."""
    if settings.activation == "triangle":
        return response - response.mean(-1, keepdim=True)
    if settings.activation == "abs":
        return response.abs()
    return response


def activate(response: Tensor, settings: BlockSettings) -> Tensor:
    """Apply the whole activation to a response whose last dimension is the channels."""
    return _rectify(preactivate(response, settings), settings)


def rectify_and_pool(preactivation: Tensor, settings: BlockSettings) -> Tensor:
    """Compute a block's output (B×O×H×W) from the result of `preactivate` (B×H×W×O), short of any pair pooling."""
    maps = to_channels_first(preactivation)
    pool_type, size, stride, padding = POOLS.get(settings.pool, ("none", 1, 1, 0))
    if pool_type == "max":
        maps = F.max_pool2d(maps, size, stride, padding)
    maps = _rectify(maps, settings)
    if pool_type == "avg":
        maps = F.avg_pool2d(maps, size, stride, padding)
    return normalize_contrast(maps, settings.contrast)


def normalize_contrast(maps: Tensor, power: float) -> Tensor:
    """Divide the channels at each position of B×C×H×W maps by their length, raised to `power`."""
    if not power:
        return maps
    return maps * (torch.linalg.vector_norm(maps, dim=1, keepdim=True) + 1e-6) ** -power


def _rectify(preactivation: Tensor, settings: BlockSettings) -> Tensor:
    if settings.activation == "none":
        return preactivation
    return rectified_power(preactivation, settings.power)
