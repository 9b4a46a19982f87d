"""Sparse Hebbian PCA behind a whitening that is learned online, with no matrix inverse and no stored patches."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from hpca_mode.fastpaths.products import matmul
from hpca_mode.rules.activity import keep_top_fraction
from hpca_mode.rules.base import Rule
from hpca_mode.rules.view import State, View, WeightShape


def decorrelate(lateral: Tensor, whitened: Tensor, rate: float | Tensor, decay: float) -> Tensor:
    """Return A + α (I − y yᵀ − γ A) for the lateral weights A (D×D), averaged over the whitened samples y (N×D)."""
    count = whitened.shape[-2]
    change = matmul(whitened.mT, whitened).div_(-count).sub_(lateral, alpha=decay)
    change.diagonal(dim1=-2, dim2=-1).add_(1)
    return change.mul_(rate).add_(lateral)


class OnlineHpca(Rule):
    """Anti-Hebbian whitening and sparse HPCA at once. Each weight's change uses only the values at its two ends.

    For a patch x, with lateral weights A (D×D) between the inputs:

        y = A x                                         the whitened patch, after one pass through A
        ΔA[i,j] = α (δ[i,j] − y[i] y[j] − γ A[i,j])
        z = relu(the largest few of W y)                the sparse activity
        r = y − Wᵀz                                     the reconstruction error at each input
        e[j] = a running mean of z[j]²                  the energy of unit j
        G[j,i] = z[j] r[i] / e[j]

    Along an axis of variance λ, A settles at the root of λa² + γa = 1. That is λ^−½ where λ is large, and 1/γ where it
    is small. Dividing by e lets a unit that seldom wins learn as fast as the others. Use this rule with `step: plain`.
    """

    reference = "This project's own"
    batched = True

    sparsity: float = Field(0.02, gt=0, le=1, description="The fraction of the responses that z keeps")
    lateral_rate: float = Field(0.005, ge=0, description="α, the learning rate of the whitening")
    decay: float = Field(3.0, gt=0, description="γ, which limits how far directions of low variance are amplified")
    patches: int = Field(512, ge=1, description="The maximum number of a batch's patches that an update uses")
    dictionary: bool = Field(True, description="Whether W learns; false leaves only the whitening, as a control")

    def init(self, shape: WeightShape, generator: torch.Generator) -> State:
        groups = shape[:-2]
        initial_gain = min(1 / self.decay, shape.inputs**-0.5)
        return {
            "lateral": initial_gain * torch.eye(shape.inputs).repeat(*groups, 1, 1),
            "energy": torch.zeros(*groups, shape.units),
        }

    def kernels(self, weight: Tensor, state: State) -> Tensor:
        return matmul(weight, state["lateral"])

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        view = views[0]
        patches = self._sample_patches(view)
        count = patches.shape[-2]
        whitened = matmul(patches, state["lateral"])
        lateral = decorrelate(state["lateral"], whitened, self.lateral_rate, self.decay)

        activity = keep_top_fraction(matmul(whitened, weight.mT), self.sparsity)
        batch_energy = activity.square().mean(-2)
        # The energy is the plain mean of the first ten batches, and an exponential moving average after that.
        energy = state["energy"].lerp(batch_energy, max(0.1, 1 / (1 + view.step)))

        errors = whitened - matmul(activity, weight)
        update = matmul(activity.mT, errors) / (count * torch.maximum(energy, batch_energy) + 1e-12)[..., None]
        return update * self.dictionary, {"lateral": lateral, "energy": energy}

    def _sample_patches(self, view: View) -> Tensor:
        patches = view.patches
        if patches.shape[-2] <= self.patches:
            return patches
        order = torch.randperm(patches.shape[-2], generator=view.generator, device=patches.device)
        return patches.index_select(-2, order[: self.patches])
