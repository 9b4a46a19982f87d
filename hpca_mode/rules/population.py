"""The rule of the fully and locally connected models: the paper's equation 1. Its z is the layer's output."""

from collections.abc import Sequence

from torch import Tensor

from hpca_mode.rules.base import Rule, State, View


class MeanHpca(Rule):
    """The paper's equation 1 as published, a product of batch means: G[j] = x̄ (z̄[j] − x̄·W[j])."""

    reference = "Inoue et al. (2026), Front. Comput. Neurosci., doi 10.3389/fncom.2026.1943064"
    batched = True

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        inputs, output = views[0].patches.mean(-2, keepdim=True), views[0].output.mean(-2).unsqueeze(-1)
        return inputs * (output - (inputs * weight).sum(-1, keepdim=True)), state


class PerSampleHpca(Rule):
    """The batch mean of the same products: G[j] = meanₙ x[n] (z[n,j] − x[n]·W[j])."""

    reference = "This project's variant of the paper's equation 1"
    batched = True

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        view = views[0]
        return view.correlate(view.output - view.response) / view.response.shape[-2], state
