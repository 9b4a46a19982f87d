"""`Baseline`, the base class of the networks that learn nothing from the run's images."""

from copy import deepcopy
from typing import ClassVar, Self

from torch import Tensor

from hpca_mode.config.base import SettingsModel, Shape
from hpca_mode.config.keys import CONDITION_KEYS
from hpca_mode.learners.base import BuildContext, Network, Trainable
from hpca_mode.learners.batches import Stage
from hpca_mode.learners.summary import CostEstimate, ModelSummary


class Baseline(Network):
    """A network with no stage of learning. A subclass implements `summarize`, `from_context` and `frozen_features`."""

    #: The options that a study may write beside the baseline's name.
    options_class: ClassVar[type[SettingsModel]] = SettingsModel
    unused_keys = tuple(key for key in CONDITION_KEYS if key.startswith(("hebbian.", "patches.")))

    @classmethod
    def estimate_cost(cls, context: BuildContext, summary: ModelSummary, images: int) -> CostEstimate:
        return CostEstimate(step_values=0, forward_passes=[], steps=0)

    def trainable_copy(self) -> Self:
        return deepcopy(self, memo={id(self.context): self.context}).requires_grad_()

    def training_stages(self) -> list[Stage]:
        return []

    def untrained_control(self) -> Trainable:
        return self

    def weight_matrices(self) -> list[Tensor]:
        return []

    def layer_kernels(self, layer: int, shape: Shape) -> list[Tensor]:
        return []

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())
