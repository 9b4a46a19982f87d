"""Sanger's generalized Hebbian algorithm."""

from collections.abc import Sequence

from torch import Tensor

from hpca_mode.rules.base import Rule
from hpca_mode.rules.hpca import subtract_explained
from hpca_mode.rules.view import State, View


class Sanger(Rule):
    """Sanger's rule: the units' weights converge to the principal axes of the patches, in order.

    Each unit learns from what the units up to itself leave unexplained:

        G = (UᵀP − tril(UᵀU) W)/N
    """

    reference = "Sanger (1989), Neural Networks 2, 459–473"
    batched = True
    batch_reduction = "mean"

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        response = views[0].response
        return subtract_explained(views[0].correlate(response), response, weight, ordered=True), state
