"""Pehlevan and Chklovskii's similarity matching."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from hpca_mode.fastpaths.products import matmul
from hpca_mode.rules.base import Rule
from hpca_mode.rules.view import State, View, WeightShape


class SimilarityMatching(Rule):
    """Similarity matching: Hebbian forward weights and anti-Hebbian lateral weights find the principal subspace.

    For a patch x, the response y is the fixed point of the dynamics under the lateral weights M (O×O). The rows of
    M⁻¹W converge to an orthonormal basis of the principal subspace. Angle brackets are means over the batch.

        y = M⁻¹ W x
        G = ⟨y xᵀ⟩ − W
        ΔM = α (⟨y yᵀ⟩ − M)
    """

    reference = "Pehlevan, Sengupta and Chklovskii (2018), Neural Comput. 30, 84–124"
    batched = True

    lateral_rate: float = Field(0.02, gt=0, le=1, description="α, the learning rate of the lateral weights")
    leak: float = Field(
        0.01, gt=0, description="A value added to M's diagonal, to keep it invertible with more units than inputs"
    )

    def init(self, shape: WeightShape, generator: torch.Generator) -> State:
        return {"lateral": torch.eye(shape.units).repeat(*shape[:-2], 1, 1)}

    def kernels(self, weight: Tensor, state: State) -> Tensor:
        leak = self.leak * torch.eye(weight.shape[-2], device=weight.device)
        return torch.linalg.solve_ex(state["lateral"] + leak, weight).result

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        response = views[0].response
        count = response.shape[-2]
        lateral = state["lateral"].lerp(matmul(response.mT, response) / count, self.lateral_rate)
        update = views[0].correlate(response) / count - weight
        return update, {"lateral": lateral}
