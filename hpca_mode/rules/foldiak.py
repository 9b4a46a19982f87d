"""Földiák's sparse coding, with anti-Hebbian lateral weights and adaptive thresholds."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from hpca_mode.fastpaths.products import product
from hpca_mode.rules.base import Rule, Shape, State, View
from hpca_mode.rules.instar import instar_update

#: γ during the warm-up.
_WARM_UP_RATE = 0.1
#: So many responses settle together, since they then stay in the processor's cache.
_CACHED_VALUES = 2**15


class Foldiak(Rule):
    """Units inhibit those that they fire with, and each comes to fire for a share p of the patches.

    y settles under ẏ = σ(λ (W x + L y − t)) − y, and z is y rounded to 0 or 1
    ΔL[i,j] = −α (z[i] z[j] − p²), never above 0        Δt = γ (z − p)        G[j] = z[j] (x − W[j])

    The defaults of λ, α, γ and the warm-up are the paper's. Here a step is the mean over a batch.
    """

    reference = "Földiák (1990), Biol. Cybern. 64, 165–170"
    batched = True

    firing: float = Field(0.1, gt=0, lt=1, description="p, the share of the patches that a unit should fire for")
    gain: float = Field(10.0, gt=0, description="λ, the slope of the logistic function")
    lateral_rate: float = Field(0.1, ge=0, description="α, the rate of the lateral weights")
    threshold_rate: float = Field(0.02, ge=0, description="γ, the rate of the thresholds")
    settling: int = Field(12, ge=1, le=1000, description="Euler steps, each of half a time constant")
    warm_up: int = Field(100, ge=0, le=10_000, description="Steps of the thresholds alone, before anything else learns")

    def init(self, shape: Shape, generator: torch.Generator) -> State:
        return {"lateral": torch.zeros(*shape[:-1], shape.units), "threshold": torch.zeros(*shape[:-2], 1, shape.units)}

    def respond(self, patches: Tensor, weight: Tensor, state: State) -> Tensor:
        drive, lateral = product(patches, weight.mT).sub_(state["threshold"]) * self.gain, state["lateral"] * self.gain
        rows = max(1, _CACHED_VALUES * drive.shape[-2] // drive.numel()) if drive.is_cpu else drive.shape[-2]
        return torch.cat([self._settled(part, lateral) for part in drive.split(rows, -2)], -2)

    def _settled(self, drive: Tensor, lateral: Tensor) -> Tensor:
        """The floor keeps denormal numbers out."""
        settled = drive.clamp_min(-30).sigmoid_() / 2
        for _ in range(self.settling - 1):
            settled = settled.lerp((settled @ lateral).add_(drive).clamp_min_(-30).sigmoid_(), 0.5)
        return settled

    def _warmed_up(self, patches: Tensor, weight: Tensor, threshold: Tensor) -> Tensor:
        """The lateral weights are still 0, so a unit fires where its drive passes its threshold."""
        drive = product(patches, weight.mT)
        for _ in range(self.warm_up):
            threshold = threshold + _WARM_UP_RATE * ((drive > threshold).float().mean(-2, keepdim=True) - self.firing)
        return threshold

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        if views[0].step == 0 and self.warm_up:
            return torch.zeros_like(weight), state | {
                "threshold": self._warmed_up(views[0].patches, weight, state["threshold"])
            }
        fired = (views[0].response > 0.5).to(weight.dtype)
        together = product(fired.mT, fired) / fired.shape[-2]
        lateral = (state["lateral"] - self.lateral_rate * (together - self.firing**2)).clamp_max_(0)
        lateral.diagonal(dim1=-2, dim2=-1).zero_()
        threshold = state["threshold"] + self.threshold_rate * (fired.mean(-2, keepdim=True) - self.firing)
        return instar_update(views[0], fired, weight), {"lateral": lateral, "threshold": threshold}
