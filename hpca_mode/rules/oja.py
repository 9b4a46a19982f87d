"""Oja's rule."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field
from torch import Tensor

from hpca_mode.rules.activity import keep_winner
from hpca_mode.rules.base import Rule
from hpca_mode.rules.view import State, View


class Oja(Rule):
    """Oja's rule: each unit's weights converge to the first principal axis of the patches that it learns from.

    With Z equal to the response:

        G[j] = meanₙ Z[n,j] (P[n] − Z[n,j] W[j])

    Without competition, every unit learns from every patch, so they all find the same axis.
    """

    reference = "Oja (1982), Simplified neuron model as a principal component analyzer, J. Math. Biol. 15, 267–273"
    batched = True
    batch_reduction = "mean"

    competition: Literal["none", "winner"] = Field(
        "none", description="With `winner`, only the unit that responds most learns from a patch"
    )

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        view = views[0]
        activity = keep_winner(view.response) if self.competition == "winner" else view.response
        decay = activity.square().sum(-2)
        return view.decayed(activity, decay, weight).div_(activity.shape[-2]), state
