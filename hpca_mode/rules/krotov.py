"""Krotov and Hopfield's rule of competing hidden units."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from hpca_mode.fastpaths.winners import find_winners
from hpca_mode.rules.base import Rule
from hpca_mode.rules.view import State, View


class Krotov(Rule):
    """Krotov and Hopfield's rule: the most strongly driven unit is Hebbian, and the k-th is anti-Hebbian.

    The units are ranked by their input currents I. The activity Z is 1 at the largest current, −Δ at the k-th largest,
    and 0 elsewhere. Each unit's weights converge to a p-norm of 1.

        I = P (sign(W) |W|^(p−1))ᵀ
        G[j] = meanₙ Z[n,j] (P[n] − I[n,j] W[j])
    """

    reference = "Krotov and Hopfield (2019), Unsupervised learning by competing hidden units, PNAS 116, 7723–7731"
    batched = True
    batch_reduction = "mean"

    delta: float = Field(0.4, ge=0, description="Δ, the strength of anti-Hebbian learning")
    rank: int = Field(2, ge=2, description="k, the rank of the unit that is pushed away")
    norm: float = Field(2.0, ge=2, description="p, the order of the Lebesgue norm")

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        view = views[0]
        currents = self._compute_currents(view, weight)
        winner, pushed_away = self._rank_units(currents)
        activity = torch.zeros_like(currents)
        activity.scatter_(-1, pushed_away, -self.delta)
        activity.scatter_(-1, winner, 1)
        decay = (activity * currents).sum(-2)
        return view.decayed(activity, decay, weight).div_(activity.shape[-2]), state

    def _rank_units(self, currents: Tensor) -> tuple[Tensor, Tensor]:
        """Return the index of each row's largest current, and that of its k-th largest."""
        if self.rank == 2:  # Two searches for a maximum are several times as fast as `topk`.
            _, first = find_winners(currents)
            _, second = find_winners(currents.scatter(-1, first, -torch.inf))
            return first, second
        ranking = currents.topk(min(self.rank, currents.shape[-1])).indices
        return ranking[..., :1], ranking[..., -1:]

    def _compute_currents(self, view: View, weight: Tensor) -> Tensor:
        if self.norm == 2:
            return view.response
        return view.patches @ (weight * weight.abs() ** (self.norm - 2)).mT
