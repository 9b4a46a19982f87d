"""Hebbian PCA for the fully and locally connected models: equation 1 of Inoue et al. (2026).

In these formulas, x is a unit's input and z is the layer's output, after its activation.
"""

from collections.abc import Sequence

from torch import Tensor

from hpca_mode.rules.base import Rule
from hpca_mode.rules.view import State, View


class MeanHpca(Rule):
    """The paper's equation 1 as published, which multiplies batch means: G[j] = x̄ (z̄[j] − x̄·W[j])."""

    reference = "Inoue et al. (2026), Front. Comput. Neurosci., doi 10.3389/fncom.2026.1943064"
    batched = True

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        mean_input = views[0].patches.mean(-2, keepdim=True)
        mean_output = views[0].output.mean(-2).unsqueeze(-1)
        error = mean_output - (mean_input * weight).sum(-1, keepdim=True)
        return mean_input * error, state


class PerSampleHpca(Rule):
    """The paper's equation 1 applied to each sample, and then averaged: G[j] = meanₙ x[n] (z[n,j] − x[n]·W[j])."""

    reference = "This project's variant of the paper's equation 1"
    batched = True

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        view = views[0]
        return view.correlate(view.output - view.response) / view.response.shape[-2], state
