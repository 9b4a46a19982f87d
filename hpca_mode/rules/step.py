"""From a rule's G to a change of the weights."""

import torch
from torch import Tensor


def peak(update: Tensor) -> Tensor:
    """The divisor of S(G) = G / (max|G| + 1e-30): one number for the layer."""
    return torch.maximum(update.amax(), -update.amin()) + 1e-30


def gain(step: str, rate: float, update: Tensor, weight: Tensor) -> Tensor:
    """The factor f of W += f G.

    plain: η. scaled: η/max|G|. adaptive: that times (|‖W[j]‖ − 1| + 1e-10)^½, unit by unit.
    """
    if step == "plain":
        return update.new_full((), rate)
    if step == "scaled":
        return rate / peak(update)
    distance = (torch.linalg.vector_norm(weight, dim=-1, keepdim=True) - 1).abs()
    return rate * (distance + 1e-10).sqrt() / peak(update)
