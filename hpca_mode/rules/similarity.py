"""Pehlevan and Chklovskii's similarity matching."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from hpca_mode.fastpaths.products import product
from hpca_mode.rules.base import Rule, Shape, State, View


class SimilarityMatching(Rule):
    """Hebbian forward and anti-Hebbian lateral weights. M⁻¹W tends to an orthonormal basis of the principal subspace.

    y = M⁻¹ W x, where the lateral dynamics settle        G = ⟨y xᵀ⟩ − W        ΔM = α (⟨y yᵀ⟩ − M)
    """

    reference = "Pehlevan, Sengupta and Chklovskii (2018), Neural Comput. 30, 84–124"
    batched = True

    lateral_rate: float = Field(0.02, gt=0, le=1, description="α, the rate of the lateral weights")
    leak: float = Field(0.01, gt=0, description="Added to M's diagonal, for layers with more units than inputs")

    def init(self, shape: Shape, generator: torch.Generator) -> State:
        return {"lateral": torch.eye(shape.units).repeat(*shape[:-2], 1, 1)}

    def kernels(self, weight: Tensor, state: State) -> Tensor:
        leak = self.leak * torch.eye(weight.shape[-2], device=weight.device)
        return torch.linalg.solve_ex(state["lateral"] + leak, weight).result

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        response = views[0].response
        count = response.shape[-2]
        lateral = state["lateral"].lerp(product(response.mT, response) / count, self.lateral_rate)
        return views[0].correlate(response) / count - weight, {"lateral": lateral}
