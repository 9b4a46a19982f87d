"""Oja's rule."""

from collections.abc import Sequence

from torch import Tensor

from hpca_mode.rules.base import Rule, State, View


class Oja(Rule):
    """G[j] = meanₙ U[n,j] (P[n] − U[n,j] W[j]). Every unit tends to the first principal axis, at unit length."""

    reference = "Oja (1982), Simplified neuron model as a principal component analyzer, J. Math. Biol. 15, 267–273"
    batched = True

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        response = views[0].response
        decay = response.square().sum(-2).unsqueeze(-1)
        return (views[0].correlate(response) - decay * weight) / response.shape[-2], state
