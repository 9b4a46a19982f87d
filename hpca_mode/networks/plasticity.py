"""A layer's choice of rule, activity and step, applied to one batch."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from hpca_mode.errors import HpcaError
from hpca_mode.networks.patches import Patches
from hpca_mode.rules.activity import largest_few, signed_softmax, winner_only
from hpca_mode.rules.bcm import bcm_update
from hpca_mode.rules.hpca import hpca_update, sparse_hpca_update
from hpca_mode.rules.softhebb import softhebb_update
from hpca_mode.rules.step import gain
from hpca_mode.settings import Settings, at_layer

#: (patches N×D, activity N×O, weight O×D) → G, O×D
Rule = Callable[[Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Plasticity:
    rule: str | Rule
    rate: float
    step: str
    activity: str = "linear"
    competition: str = "softmax"
    ordered: bool = False
    temperature: float = 1.0
    threshold_rate: float = 0.5
    sparsity: float = 0.02

    @classmethod
    def of(cls, settings: Settings, layer: int, own_rule: Rule | None) -> "Plasticity":
        hebbian = settings.hebbian
        return cls(
            rule=own_rule or settings.rule,
            rate=at_layer(hebbian.rate, layer),
            step=hebbian.step,
            activity=settings.activity,
            competition=hebbian.competition,
            ordered=settings.ordered,
            temperature=at_layer(hebbian.temperature, layer),
            threshold_rate=at_layer(hebbian.threshold_rate, layer),
            sparsity=at_layer(hebbian.sparsity, layer),
        )

    @property
    def learns(self) -> bool:
        return self.rule != "none" and self.rate > 0

    def _activity(self, response: Tensor) -> Tensor:
        if self.activity == "linear":
            return response
        if self.activity == "sparse":
            return largest_few(response, self.sparsity)
        return winner_only(response) if self.competition == "winner" else signed_softmax(response, self.temperature)

    def direction(self, patches: Patches, response: Tensor, weight: Tensor, threshold: Tensor) -> Tensor:
        """The rule's G. BCM also moves `threshold`."""
        if self.rule == "softhebb":
            activity = signed_softmax(response, self.temperature)
            return softhebb_update(patches.correlate(activity), activity, response, weight)
        if self.rule == "bcm":
            update, moved = bcm_update(patches.matrix.to(weight.dtype), response, threshold, self.threshold_rate)
            threshold.copy_(moved)
            return update
        activity = self._activity(response)
        if callable(self.rule):
            # Copies, so that a rule that works in place cannot change the forward pass or the weights.
            update = self.rule(patches.matrix.to(weight.dtype, copy=True), activity.clone(), weight.clone())
            if not isinstance(update, Tensor) or update.shape != weight.shape:
                found = tuple(update.shape) if isinstance(update, Tensor) else type(update).__name__
                raise HpcaError(f"a rule must return a tensor of the weight's shape {tuple(weight.shape)}, not {found}")
            return update
        dtype = patches.images.dtype
        if (
            self.activity == "sparse"
            and not self.ordered
            and dtype == torch.float32
            and activity.is_cpu
            and patches.shared
        ):
            return sparse_hpca_update(patches.matrix, activity, weight)
        return hpca_update(patches.matrix, activity.to(dtype), weight.to(dtype), ordered=self.ordered).to(weight.dtype)

    @torch.no_grad()
    def apply(self, patches: Patches, response: Tensor, weight: Tensor, threshold: Tensor) -> None:
        update = self.direction(patches, response, weight, threshold)
        weight.addcmul_(update, gain(self.step, self.rate, update, weight))
