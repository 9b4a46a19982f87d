"""Grossberg's instar rule with winner-take-all competition."""

from collections.abc import Sequence

from torch import Tensor

from hpca_mode.rules.activity import one_hot_winner
from hpca_mode.rules.base import Rule
from hpca_mode.rules.view import State, View


class Instar(Rule):
    """Grossberg's instar: each unit's weights converge to the mean of the patches that it wins.

    With Z equal to 1 at the winner and 0 elsewhere:

        G[j] = meanₙ Z[n,j] (P[n] − W[j])
    """

    reference = "Grossberg (1976), Biol. Cybern. 23, 121–134"
    batched = True
    batch_reduction = "mean"

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        activity = one_hot_winner(views[0].response)
        return instar_update(views[0], activity, weight), state


def instar_update(view: View, activity: Tensor, weight: Tensor) -> Tensor:
    """Return the update (O×D) that moves each unit towards each patch in proportion to its activity (N×O)."""
    return view.decayed(activity, activity.sum(-2), weight).div_(activity.shape[-2])
