"""Földiák's sparse coding, with anti-Hebbian lateral weights and adaptive thresholds."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from hpca_mode.fastpaths.products import matmul
from hpca_mode.fastpaths.rows import MAX_THIN_ROWS
from hpca_mode.rules.base import Rule
from hpca_mode.rules.instar import instar_update
from hpca_mode.rules.view import State, View, WeightShape

#: The thresholds' learning rate γ during the warm-up.
_WARM_UP_RATE = 0.1
#: On a CPU, this many responses settle at a time, so that they stay in the cache.
_VALUES_PER_CHUNK = 2**19
#: The lower limit on the sigmoid's input, which keeps slow denormal numbers out of its output.
_SIGMOID_FLOOR = -30


class Foldiak(Rule):
    """Földiák's sparse coding: units inhibit those that they fire with, and each learns to fire for a fraction p.

    For a patch x, the response y settles under the lateral weights L and the thresholds t. The activity z is y rounded
    to 0 or 1. L has a zero diagonal, and is never positive.

        dy/dτ = σ(λ (W x + L y − t)) − y
        ΔL[i,j] = −α (z[i] z[j] − p²)
        Δt = γ (z − p)
        G[j] = z[j] (x − W[j])

    The defaults of λ, α, γ and the warm-up are the paper's. Here, each change is the mean over a batch.
    """

    reference = "Földiák (1990), Biol. Cybern. 64, 165–170"
    batched = True

    firing: float = Field(0.1, gt=0, lt=1, description="p, the fraction of the patches that a unit should fire for")
    gain: float = Field(10.0, gt=0, description="λ, the slope of the logistic function")
    lateral_rate: float = Field(0.1, ge=0, description="α, the learning rate of the lateral weights")
    threshold_rate: float = Field(0.02, ge=0, description="γ, the learning rate of the thresholds")
    settling: int = Field(12, ge=1, le=1000, description="The number of Euler steps, each of half a time constant")
    warm_up: int = Field(100, ge=0, le=10_000, description="The number of initial steps in which only thresholds learn")

    def init(self, shape: WeightShape, generator: torch.Generator) -> State:
        groups = shape[:-2]
        return {
            "lateral": torch.zeros(*groups, shape.units, shape.units),
            "threshold": torch.zeros(*groups, 1, shape.units),
        }

    def respond(self, patches: Tensor, weight: Tensor, state: State) -> Tensor:
        drive = matmul(patches, weight.mT).sub_(state["threshold"]) * self.gain
        lateral = state["lateral"] * self.gain
        if not drive.is_cpu or torch.compiler.is_exporting():  # An exported program must take any number of rows.
            return self._settle(drive, lateral)
        rows_per_chunk = max(1, _VALUES_PER_CHUNK * drive.shape[-2] // drive.numel())
        return torch.cat([self._settle(chunk, lateral) for chunk in drive.split(rows_per_chunk, -2)], -2)

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        view = views[0]
        if view.step == 0 and self.warm_up:
            no_change = torch.zeros_like(weight)
            threshold = self._warm_up_thresholds(view.patches, weight, state["threshold"])
            return no_change, state | {"threshold": threshold}

        fired = (view.response > 0.5).to(weight.dtype)
        joint_firing = matmul(fired.mT, fired) / fired.shape[-2]
        lateral = (state["lateral"] - self.lateral_rate * (joint_firing - self.firing**2)).clamp_max_(0)
        lateral.diagonal(dim1=-2, dim2=-1).zero_()
        threshold = state["threshold"] + self.threshold_rate * (fired.mean(-2, keepdim=True) - self.firing)
        return instar_update(view, fired, weight), {"lateral": lateral, "threshold": threshold}

    def _settle(self, drive: Tensor, lateral: Tensor) -> Tensor:
        """Integrate the dynamics from y = 0 with Euler steps of size ½, and return y."""
        multiply = matmul if len(lateral) > MAX_THIN_ROWS else torch.matmul  # The thin product would transpose y.
        response = drive.clamp_min(_SIGMOID_FLOOR).sigmoid_() / 2
        for _ in range(self.settling - 1):
            target = multiply(response, lateral).add_(drive).clamp_min_(_SIGMOID_FLOOR).sigmoid_()
            response = response.lerp(target, 0.5)
            del target  # This frees its memory for the next step.
        return response

    def _warm_up_thresholds(self, patches: Tensor, weight: Tensor, threshold: Tensor) -> Tensor:
        """Adapt the thresholds alone. The lateral weights are still 0, so a unit fires if its drive exceeds them."""
        drive = matmul(patches, weight.mT)
        for _ in range(self.warm_up):
            firing_rate = (drive > threshold).float().mean(-2, keepdim=True)
            threshold = threshold + _WARM_UP_RATE * (firing_rate - self.firing)
        return threshold
