"""Krotov and Hopfield's competing hidden units."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from hpca_mode.rules.base import Rule, State, View


class Krotov(Rule):
    """The most driven unit is Hebbian and the k-th anti-Hebbian. The weights tend to unit p-norm.

    I = P (sign(W) |W|^(p−1))ᵀ        g = 1 at the largest I, −Δ at the k-th largest, 0 elsewhere
    G[j] = meanₙ g[n,j] (P[n] − I[n,j] W[j])
    """

    reference = "Krotov and Hopfield (2019), Unsupervised learning by competing hidden units, PNAS 116, 7723–7731"
    batched = True

    delta: float = Field(0.4, ge=0, description="Δ, the strength of anti-Hebbian learning")
    rank: int = Field(2, ge=2, description="k, the rank of the unit that is pushed away")
    norm: float = Field(2.0, ge=2, description="p, the Lebesgue norm")

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        view = views[0]
        currents = view.response if self.norm == 2 else view.patches @ (weight * weight.abs() ** (self.norm - 2)).mT
        ranked = currents.topk(min(self.rank, currents.shape[-1])).indices
        gate = torch.zeros_like(currents).scatter_(-1, ranked[..., -1:], -self.delta).scatter_(-1, ranked[..., :1], 1)
        decay = (gate * currents).sum(-2).unsqueeze(-1)
        return (view.correlate(gate) - decay * weight) / gate.shape[-2], state
