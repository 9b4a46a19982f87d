"""Grossberg's instar, gated by winner-take-all."""

from collections.abc import Sequence

from torch import Tensor

from hpca_mode.rules.activity import one_hot_winner
from hpca_mode.rules.base import Rule, State, View


class Instar(Rule):
    """G[j] = meanₙ Z[n,j] (P[n] − W[j]), with Z = 1 at the winner. A unit tends to the mean of what it wins."""

    reference = "Grossberg (1976), Biol. Cybern. 23, 121–134"
    batched = True

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        return instar_update(views[0], one_hot_winner(views[0].response), weight), state


def instar_update(view: View, gate: Tensor, weight: Tensor) -> Tensor:
    """Each unit moves towards the patches, as far as its gate is open."""
    return (view.correlate(gate) - gate.sum(-2).unsqueeze(-1) * weight) / gate.shape[-2]
