"""Sparse HPCA behind a whitening that is learned from the stream, with no inverse and no stored patches."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from hpca_mode.fastpaths.products import product
from hpca_mode.rules.activity import largest_few
from hpca_mode.rules.base import Rule, Shape, State, View


class OnlineHpca(Rule):
    """Anti-Hebbian whitening and sparse HPCA at once. Each change uses only what is at the weight's two ends.

    y = A x, one pass through lateral weights        ΔA[i,j] = α (δ[i,j] − y[i] y[j] − γ A[i,j])
    z = the largest few of W y, rectified            r = y − Wᵀz, the error at each input
    e[j] = a running mean of z[j]²                   G[j,i] = z[j] r[i] / e[j]

    Along an axis of variance λ, A settles at the root of λa² + γa = 1: λ^−½ where λ is large, and 1/γ where it
    is small. Dividing by e lets a unit that seldom wins learn as fast as the others. Use it with plain steps.
    """

    reference = "This project's own"
    batched = True

    sparsity: float = Field(0.02, gt=0, le=1, description="The share of the responses that z keeps")
    lateral_rate: float = Field(0.005, ge=0, description="α, the rate of the whitening")
    decay: float = Field(3.0, gt=0, description="γ, which limits how far faint directions are amplified")
    patches: int = Field(512, ge=1, description="The most patches of a batch that take part in an update")
    dictionary: bool = Field(True, description="Whether W learns; false leaves only the whitening, as a control")

    def init(self, shape: Shape, generator: torch.Generator) -> State:
        start = min(1 / self.decay, shape.inputs**-0.5)
        return {"lateral": start * torch.eye(shape.inputs).repeat(*shape[:-2], 1, 1), "energy": torch.zeros(shape[:-1])}

    def kernels(self, weight: Tensor, state: State) -> Tensor:
        return product(weight, state["lateral"])

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        view, patches, lateral = views[0], views[0].patches, state["lateral"]
        if patches.shape[-2] > self.patches:
            chosen = torch.randperm(patches.shape[-2], generator=view.generator, device=patches.device)
            patches = patches.index_select(-2, chosen[: self.patches])
        whitened, count = product(patches, lateral), patches.shape[-2]
        change = product(whitened.mT, whitened).div_(-count).sub_(lateral, alpha=self.decay)
        change.diagonal(dim1=-2, dim2=-1).add_(1)
        activity = largest_few(product(whitened, weight.mT), self.sparsity)
        now = activity.square().mean(-2)
        energy = state["energy"].lerp(now, max(0.1, 1 / (1 + view.step)))
        errors = whitened - product(activity, weight)
        update = product(activity.mT, errors) / (count * torch.maximum(energy, now) + 1e-12)[..., None]
        return update * self.dictionary, {"lateral": change.mul_(self.lateral_rate).add_(lateral), "energy": energy}
