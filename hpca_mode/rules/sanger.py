"""Sanger's generalised Hebbian algorithm."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hpca_mode.fastpaths.products import product
from hpca_mode.rules.base import Rule, State, View


class Sanger(Rule):
    """G = (UᵀP − tril(UᵀU) W)/N. The units tend to the principal axes, in order."""

    reference = "Sanger (1989), Neural Networks 2, 459–473"
    batched = True

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        response = views[0].response
        explained = product(torch.tril(product(response.mT, response)), weight)
        return (views[0].correlate(response) - explained) / response.shape[-2], state
