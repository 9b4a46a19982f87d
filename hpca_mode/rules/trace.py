"""Földiák's trace rule, with two views of an image as two moments in time."""

from collections.abc import Sequence

from pydantic import Field
from torch import Tensor

from hpca_mode.rules.activity import one_hot_winner
from hpca_mode.rules.base import Rule, State, View
from hpca_mode.rules.instar import instar_update


class Trace(Rule):
    """A unit that won one view also learns the other, and so comes to respond to both.

    z̄ = (1 − δ) z(before) + δ z(now), with z = 1 at the winner        G[j] = z̄[j] (x(now) − W[j])

    Each view takes its turn as "now".
    """

    reference = "Földiák (1991), Learning invariance from transformation sequences, Neural Comput. 3, 194–200"
    views = 2
    batched = True

    delta: float = Field(0.5, gt=0, le=1, description="δ, the weight of the present view in the trace")

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        first, second = (one_hot_winner(view.response) for view in views)
        traces = second.lerp(first, self.delta), first.lerp(second, self.delta)
        forward, backward = (instar_update(view, trace, weight) for view, trace in zip(views, traces, strict=True))
        return (forward + backward) / 2, state
