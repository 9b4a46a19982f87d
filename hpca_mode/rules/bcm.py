"""The BCM rule with hard winner-take-all competition, as the modular benchmark uses it."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import embedding_bag

from hpca_mode.fastpaths.winners import find_winners
from hpca_mode.rules.base import Rule
from hpca_mode.rules.view import PatchSource, State, View, WeightShape


class Bcm(Rule):
    """The BCM rule: the winner's weights strengthen if it responds above a sliding threshold, and weaken below it.

    With Z equal to the response at the winner and 0 elsewhere, and a threshold θ for each unit:

        θ[j] = (1 − a) θ[j] + a meanₙ Z[n,j]²
        G[j] = Σₙ Z[n,j] (Z[n,j] − θ[j]) P[n]
    """

    reference = "Bienenstock, Cooper and Munro (1982), J. Neurosci. 2, 32–48; with hard winner-take-all"
    shared_options = ("threshold_rate",)

    threshold_rate: float = Field(0.5, gt=0, le=1, description="The rate a at which the threshold slides")

    def init(self, shape: WeightShape, generator: torch.Generator) -> State:
        return {"threshold": torch.ones(shape.units)}

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        update, threshold = bcm_update(views[0], views[0].response, state["threshold"], self.threshold_rate)
        return update, {"threshold": threshold}


def bcm_update(
    patches: View | PatchSource, response: Tensor, threshold: Tensor, threshold_rate: float
) -> tuple[Tensor, Tensor]:
    """Return the update G (O×D) and the new thresholds θ (O), from the patches (N×D) and the response (N×O).

    Each patch reaches only its winner. So the patches are sorted by winner, and each unit's run of them is summed.
    That takes ND multiplications, where a matrix product would take NOD.
    """
    maxima, winners = find_winners(response)
    activity = maxima.squeeze(1)
    winner, order = winners.squeeze(1).sort(stable=True)
    run_starts = torch.searchsorted(winner, torch.arange(len(threshold), device=winner.device))

    summed_squares = embedding_bag(order, activity.square().unsqueeze(1), run_starts, mode="sum").squeeze(1)
    threshold = (1 - threshold_rate) * threshold + threshold_rate * summed_squares / len(activity)

    activity = activity[order]
    factor = activity * (activity - threshold[winner])
    return patches.sum_patches(order, run_starts, factor), threshold
