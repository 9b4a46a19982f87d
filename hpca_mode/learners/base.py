"""`Network`, the internal interface through which a trial trains and reads any model.

Our own layers and the upstreams implement it directly. A user's `Learner` gets it from `adapter.py`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from hpca_mode.config.base import Shape
from hpca_mode.config.settings import Settings
from hpca_mode.layers.interface import Forward, Reported, Step
from hpca_mode.learners.batches import Batch, Batches, Stage
from hpca_mode.learners.learner import Trial
from hpca_mode.learners.summary import CostEstimate, ModelSummary
from hpca_mode.learners.weight_change import lengths
from hpca_mode.plugins.registry import Registry

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Setup:
    """What a trial makes its network from."""

    settings: Settings
    shape: Shape
    classes: int = 0
    trial: Trial = field(default_factory=Trial)
    device: torch.device = CPU
    #: Of the large products' operands.
    dtype: torch.dtype = torch.float32
    library: Registry = field(default_factory=Registry)

    @property
    def seed(self) -> int:
        return self.trial.seed


class NotResumable(Exception):
    """A checkpoint cannot be loaded into this network, so learning must start again. Nothing has been changed."""


class Trainable(nn.Module):
    """What the training loop drives: a network, or a control that wraps one."""

    def open_stage(self, batches: Batches, stage: Stage) -> AbstractContextManager[Iterator[Batch]]:
        """Prepare a stage, and give its batches."""
        raise NotImplementedError

    def take_batch(self, views: Sequence[Tensor], step: Step) -> Reported | None:
        """Take one step, and return any numbers to plot."""
        raise NotImplementedError

    def training_state(self) -> dict[str, Tensor]:
        """Return all that a checkpoint needs."""
        raise NotImplementedError

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        raise NotImplementedError


class Network(Trainable):
    """A model that learns features from images."""

    #: True if the network is the condition's `layers`. These fields of a layer are then forced.
    takes_layers: ClassVar[bool] = False
    fixed_fields: ClassVar[dict[str, Any]] = {}
    #: The keys of a condition that have no effect on it.
    unused_keys: ClassVar[tuple[str, ...]] = ()
    #: True if a stage starts from kernels of unit length, and ends by folding something else into them.
    folds_at_stage_end: ClassVar[bool] = False
    #: True if the kernels' directions tell all that was learned.
    is_linear: bool = False

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup = setup
        self.settings = setup.settings

    # Before a run.

    @classmethod
    def fault_in(cls, settings: Settings) -> str | None:
        """Return the reason why it cannot run under these settings, or None if it can."""
        return None

    @classmethod
    def check(cls, setup: Setup) -> None:
        """Raise HpcaError if a run would misread the network's features."""

    @classmethod
    def for_trial(cls, setup: Setup) -> Self:
        """Build the network as it starts, on the trial's device."""
        raise NotImplementedError

    @classmethod
    def outline_of(cls, setup: Setup) -> ModelSummary:
        """Return the network's sizes, or raise HpcaError if it cannot take such images."""
        raise NotImplementedError

    @classmethod
    def effort_of(cls, setup: Setup, outline: ModelSummary, images: int) -> CostEstimate:
        """Estimate the cost of learning with this many images in an epoch."""
        raise NotImplementedError

    # Learning.

    def training_stages(self, settings: Settings) -> list[Stage]:
        """Return the passes over the data. A stage's `layers` count the weight matrices."""
        raise NotImplementedError

    def steps_in_stage(self, batches: Batches) -> int:
        return batches.in_an_epoch

    def images_in_stage(self, batches: Batches) -> int:
        return batches.images_in_an_epoch

    def advice_on_divergence(self, layer: int, step: int) -> str:
        """Return the message for a weight matrix that is no longer finite."""
        raise NotImplementedError

    # What was learned.

    def frozen_features(self) -> Callable[[Tensor], Iterable[Tensor]]:
        """Return a function from images to each layer's output, as N×C×H×W. It is valid until the next step."""
        raise NotImplementedError

    def own_classifier(self) -> Forward | None:
        """Return a function from images to the method's own class scores, if it has one."""
        return None

    def for_inspection(self) -> Self:
        """Return a network with the same features that may be traced or counted without harm to this one."""
        return self

    def weight_matrices(self) -> list[Tensor]:
        """Return the weights, with a row for each unit."""
        raise NotImplementedError

    def live_weights(self) -> list[Tensor]:
        """Return the same weights in their own shapes, so that writing to them changes the network."""
        return self.weight_matrices()

    def kernel_matrices(self) -> list[Tensor]:
        """Return the kernels in effect: the weights, unless a rule makes kernels of its own from them."""
        return self.weight_matrices()

    def unit_lengths(self) -> list[Tensor]:
        """Return the lengths that a matched control takes over."""
        return [lengths(kernels) for kernels in self.kernel_matrices()]

    def layer_kernels(self, layer: int, shape: Shape) -> list[Tensor]:
        """Return a matrix for each set of the layer's units with the same inputs, or none if they are unknown.

        Layers are counted from 0.
        """
        raise NotImplementedError

    def parameter_count(self) -> int:
        return sum(matrix.numel() for matrix in self.weight_matrices())

    def unit_pictures(self) -> list[bytes]:
        """Return, for each layer that can be drawn, a PNG of what its units respond to."""
        return []

    def model_state(self) -> dict[str, Tensor]:
        """Return the live tensors that the features depend on."""
        return self.state_dict()

    def load_model_state(self, state: dict[str, Tensor]) -> None:
        self.load_state_dict(state)
