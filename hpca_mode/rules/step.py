"""From a rule's G to a change of the weights."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hpca_mode.fastpaths import compiled, learning


def peak(update: Tensor) -> Tensor:
    """The divisor of S(G) = G / (max|G| + 1e-30): one number for the layer."""
    least, most = torch.aminmax(update)
    return torch.maximum(most, -least) + 1e-30


def take_step(step: str, rate: float, update: Tensor, weight: Tensor) -> None:
    """Move W in place.

    plain: W += ηG. scaled: W += ηS(G). adaptive: that, times (|‖W[j]‖ − 1| + 1e-10)^½ unit by unit.
    unit: each row of G is added at length η, and each row of W is then brought to unit length.
    """
    if step == "plain":
        weight.add_(update, alpha=rate)
    elif step == "unit":
        weight.copy_(normalize(weight.add(normalize(update, dim=-1), alpha=rate), dim=-1))
    elif weight.is_contiguous() and compiled.take("step", update, weight):
        learning.scaled_step(rate, update, weight, adaptive=step == "adaptive")
    elif step == "scaled":
        weight.addcmul_(update, rate / peak(update))
    else:
        distance = (torch.linalg.vector_norm(weight, dim=-1, keepdim=True) - 1).abs()
        weight.addcmul_(update, rate * (distance + 1e-10).sqrt() / peak(update))
