"""The SoftHebb rule of Journé et al. (2023)."""

from collections.abc import Sequence

from pydantic import Field
from torch import Tensor

from hpca_mode.rules.activity import signed_softmax
from hpca_mode.rules.base import Rule
from hpca_mode.rules.view import State, View


class SoftHebb(Rule):
    """SoftHebb's soft winner-take-all: the winner is Hebbian, and every other unit is anti-Hebbian.

    With Z equal to the softmax of the response U over the units, negated everywhere except at the winner:

        G[j] = Σₙ Z[n,j] (P[n] − U[n,j] W[j])
    """

    reference = "Journé, Rodriguez, Guo and Moraitis (2023), Hebbian deep learning without feedback, ICLR"
    batched = True
    batch_reduction = "sum"
    shared_options = ("temperature",)

    temperature: float = Field(1.0, gt=0, description="The inverse temperature of the softmax")

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        view = views[0]
        activity = signed_softmax(view.response, self.temperature)
        decay = (activity * view.response).sum(-2)
        return view.decayed(activity, decay, weight), state
