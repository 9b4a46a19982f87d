"""Földiák's trace rule, which here treats two views of an image as two consecutive moments."""

from collections.abc import Sequence

from pydantic import Field
from torch import Tensor

from hpca_mode.rules.activity import one_hot_winner
from hpca_mode.rules.base import Rule
from hpca_mode.rules.instar import instar_update
from hpca_mode.rules.view import State, View


class Trace(Rule):
    """Földiák's trace rule: a unit that wins one view also learns the other, and so comes to respond to both.

    With z equal to 1 at the winner and 0 elsewhere, the trace z̄ mixes the activities of the two moments:

        z̄ = (1 − δ) z(before) + δ z(now)
        G[j] = z̄[j] (x(now) − W[j])

    The update is the mean over both orders of the two views.
    """

    reference = "Földiák (1991), Learning invariance from transformation sequences, Neural Comput. 3, 194–200"
    views = 2
    batched = True
    batch_reduction = "mean"

    delta: float = Field(0.5, gt=0, le=1, description="δ, the weight of the present view in the trace")

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        first, second = views
        first_activity = one_hot_winner(first.response)
        second_activity = one_hot_winner(second.response)
        first_trace = second_activity.lerp(first_activity, self.delta)
        second_trace = first_activity.lerp(second_activity, self.delta)
        first_update = instar_update(first, first_trace, weight)
        second_update = instar_update(second, second_trace, weight)
        return (first_update + second_update) / 2, state
