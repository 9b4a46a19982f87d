"""The stateless ways to turn a rule's update G into a change of the weights. Adam is in layers/updater.py."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hpca_mode.fastpaths import compiled, learning


def peak_magnitude(update: Tensor) -> Tensor:
    """Return max|G| + 1e-30 over the whole tensor. Dividing G by it scales its largest entry to 1."""
    minimum, maximum = torch.aminmax(update)
    return torch.maximum(maximum, -minimum) + 1e-30


def take_step(method: str, rate: float, update: Tensor, weight: Tensor) -> None:
    """Move the weights W (O×D) along the update G (O×D) in place, with the learning rate η.

    The methods are the values of a layer's setting `step`:

        plain       W += η G
        scaled      W += η G / max|G|
        adaptive    W[j] += η (|‖W[j]‖ − 1| + 1e-10)^½ G[j] / max|G|, which slows a unit as its length nears 1
        unit        W[j] += η G[j] / ‖G[j]‖, after which each W[j] is scaled to unit length
    """
    if method == "plain":
        weight.add_(update, alpha=rate)
    elif method == "unit":
        moved = weight.add(normalize(update, dim=-1), alpha=rate)
        weight.copy_(normalize(moved, dim=-1))
    elif (
        weight.numel() >= learning.MIN_STEP_VALUES
        and weight.is_contiguous()
        and compiled.try_use("step", update, weight)
    ):
        learning.take_scaled_step(rate, update, weight, adaptive=method == "adaptive")
    elif method == "scaled":
        weight.addcmul_(update, rate / peak_magnitude(update))
    else:
        distance_from_unit_length = (torch.linalg.vector_norm(weight, dim=-1, keepdim=True) - 1).abs()
        weight.addcmul_(update, rate * (distance_from_unit_length + 1e-10).sqrt() / peak_magnitude(update))
