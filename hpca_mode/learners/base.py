"""`Network`, the internal interface through which a trial trains and reads any model.

There are two families of networks. A `LayerList` runs the `layers` of the settings, with our own code or an
upstream's. A `LearnerAdapter` runs a subclass of the public `Learner`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import torch
from torch import Tensor, nn

from hpca_mode.config.base import Shape
from hpca_mode.config.settings import Settings
from hpca_mode.layers.interface import Forward, StepInfo, StepMetrics
from hpca_mode.learners.batches import Batch, Batches, Stage
from hpca_mode.learners.learner import Learner, Trial
from hpca_mode.learners.summary import CostEstimate, ModelSummary
from hpca_mode.learners.weight_change import kernel_lengths
from hpca_mode.rules.base import Rule

CPU = torch.device("cpu")


class CodeLookup(Protocol):
    """The part of the registry that a network needs: it turns the names in the settings into code."""

    @property
    def inspections(self) -> dict[Any, Any]:
        """A cache of what `LearnerAdapter` has found out about each learner. It lives as long as the registry."""

    def make_rule(self, name: str, options: dict[str, Any]) -> Rule:
        """Return the named rule, with these options."""

    def learner_class(self, name: str) -> type[Learner]:
        """Return the named subclass of `Learner`."""


@dataclass(frozen=True, kw_only=True)
class BuildContext:
    """Everything that is needed to build a network."""

    settings: Settings
    #: The (C, H, W) of the images.
    shape: Shape
    registry: CodeLookup
    #: The number of classes, or 0 if it is unknown.
    classes: int = 0
    trial: Trial = field(default_factory=Trial)
    device: torch.device = CPU
    #: The type to which our layers round the operands of their large matrix products.
    dtype: torch.dtype = torch.float32

    @property
    def seed(self) -> int:
        """The trial's seed."""
        return self.trial.seed


class NotResumable(Exception):
    """A checkpoint cannot be loaded into this network, so learning must start again. Nothing has been changed."""


class Trainable(nn.Module):
    """What the training loop drives: a network, or a control that wraps one."""

    def open_stage(self, batches: Batches, stage: Stage) -> AbstractContextManager[Iterator[Batch]]:
        """Return a context manager that prepares a stage, gives its batches, and finishes the stage on exit."""
        raise NotImplementedError

    def train_step(self, views: Sequence[Tensor], step: StepInfo) -> StepMetrics | None:
        """Learn from the views of one batch from `open_stage`, and return any named numbers to plot."""
        raise NotImplementedError

    def training_state(self) -> dict[str, Tensor]:
        """Return every tensor that a checkpoint needs in order to resume exactly, between two steps."""
        raise NotImplementedError

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        """Load the result of `training_state` into a newly built object, or raise NotResumable."""
        raise NotImplementedError


class Network(Trainable):
    """A model that learns features from images.

    A subclass implements the methods that raise NotImplementedError, here and in `Trainable`. The others have
    defaults. Layers and weight matrices are counted from 0.
    """

    #: True if the model is a `Learner`. Nothing may then surround its code: its operations are counted on a copy, and
    #: it keeps its own number formats. All of its layers learn in every step.
    wraps_learner: ClassVar[bool] = False
    #: True if it learns from sampled, whitened patches. A stage then starts by scaling the kernels to unit length,
    #: and ends by folding the whitening into them.
    samples_patches: ClassVar[bool] = False
    #: The fields of a layer that this network overrides, with their values.
    fixed_fields: ClassVar[dict[str, Any]] = {}
    #: The keys of a condition that have no effect on this network.
    unused_keys: ClassVar[tuple[str, ...]] = ()
    #: True if every response is linear in the kernels and has no bias, so that the kernels hold all that was learned.
    is_linear: bool = False
    #: While this is True, our own layers in a `trainable_copy` normalise by each batch's statistics, and track them.
    uses_batch_statistics: bool = False

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        self.context = context
        self.settings = context.settings

    # Planning and building.

    @classmethod
    def validate(cls, settings: Settings) -> None:
        """Raise HpcaError if the network cannot run with these settings."""

    @classmethod
    def check_layer_outputs(cls, context: BuildContext) -> None:
        """Raise HpcaError if a run would misread the outputs of the network's layers."""

    @classmethod
    def summarize(cls, context: BuildContext) -> ModelSummary:
        """Return the network's sizes, or raise HpcaError if it cannot take images of the context's shape."""
        raise NotImplementedError

    @classmethod
    def estimate_cost(cls, context: BuildContext, summary: ModelSummary, images: int) -> CostEstimate:
        """Estimate the memory and the work that learning takes, with this many images per epoch."""
        raise NotImplementedError

    @classmethod
    def fingerprint_given_weights(cls, context: BuildContext) -> str:
        """Return a fingerprint of any weights that come from outside the run, or else an empty string."""
        return ""

    @classmethod
    def fingerprint_starting_weights(cls, context: BuildContext) -> dict[str, str]:
        """Return fingerprints of the initial weights if a user's code makes them. See starting_weights.py."""
        return {}

    @classmethod
    def from_context(cls, context: BuildContext) -> Self:
        """Build the untrained network on the context's device. Its weights depend only on the settings and the seed."""
        raise NotImplementedError

    def fresh_copy(self) -> Self:
        """Build the network again, with the weights that it started from."""
        return self.from_context(self.context)

    def trainable_copy(self) -> "Network":
        """Return a copy for backpropagation. Its weights are parameters, and its features always follow them."""
        raise NotImplementedError

    # Learning.

    def training_stages(self) -> list[Stage]:
        """Return the passes over the data, in order. The `layers` of a stage are indices of `weight_matrices`."""
        raise NotImplementedError

    def steps_in_stage(self, batches: Batches) -> int:
        """Return the number of steps in each stage."""
        return batches.batches_per_epoch

    def images_in_stage(self, batches: Batches) -> int:
        """Return the number of images that each stage reads."""
        return batches.images_per_epoch

    def finish_stage(self, batches: Batches, stage: Stage) -> None:
        """Estimate whatever depends on the weights that the stage has left, after any control has rescaled them."""

    def divergence_message(self, layer: int, step: int) -> str:
        """Return the error message for a weight matrix that is no longer finite after this step."""
        raise NotImplementedError

    # Controls. Each wraps this network, and the training loop drives it in the network's place.

    def untrained_control(self) -> Trainable:
        """Return the control `none`, which keeps the weights as they are while statistics follow the images."""
        raise NotImplementedError

    def matched_control(self, learned_lengths: list[Tensor]) -> Trainable:
        """Return the control `matched`, which also rescales the weights to a trained network's `unit_lengths`."""
        raise NotImplementedError

    def blind_control(self, batches: Batches) -> Trainable:
        """Return the control `blind`, whose weights come from a twin that learns on noise in place of `batches`."""
        raise NotImplementedError

    # Reading features.

    def frozen_features(self) -> Callable[[Tensor], Iterable[Tensor]]:
        """Return a function from images to each layer's output, all N×C×H×W. It is valid until the next step."""
        raise NotImplementedError

    def frozen_features_before_pairs(self) -> Callable[[Tensor], Iterable[Tensor]]:
        """Return `frozen_features`, except that a last layer with pair pooling gives its whitened map instead."""
        return self.frozen_features()

    def own_classifier(self) -> Forward | None:
        """Return a function from images to the method's own class scores (N×classes), or None if it has none."""
        return None

    def copy_for_inspection(self) -> Self:
        """Return a network with the same features, which can be traced or counted without harm to this one."""
        return self

    def inspection_guard(self) -> AbstractContextManager[None]:
        """Return the context in which to trace or count. If a user's code fails in it, the block is abandoned."""
        return nullcontext()

    # Reading weights.

    def weight_matrices(self) -> list[Tensor]:
        """Return the weights, each units×inputs, or (positions×)units×k×k×C for a layer with a window."""
        raise NotImplementedError

    def live_weights(self) -> list[Tensor]:
        """Return the same weights in the shapes in which they are stored. Writing to them changes the network."""
        return self.weight_matrices()

    def kernel_matrices(self) -> list[Tensor]:
        """Return the kernels that multiply the inputs. They are the weights, unless a rule derives its own."""
        return self.weight_matrices()

    def unit_lengths(self) -> list[Tensor]:
        """Return the length of each unit's kernel, in the form that `matched_control` takes."""
        return [kernel_lengths(kernels) for kernels in self.kernel_matrices()]

    def layer_kernels(self, layer: int, shape: Shape) -> list[Tensor]:
        """Return a units×inputs matrix for each group of the layer's units that share their inputs.

        `shape` is that of the images. The list is empty if the layer's kernels cannot be identified.
        """
        raise NotImplementedError

    def parameter_count(self) -> int:
        """Return the number of learned values."""
        return sum(matrix.numel() for matrix in self.weight_matrices())

    def render_units(self) -> list[bytes]:
        """Return, for each layer that can be drawn, a PNG of what its units respond to."""
        return []

    # Saving.

    def model_state(self) -> dict[str, Tensor]:
        """Return the tensors that the features depend on, as a saved model holds them. They are not copies."""
        return self.state_dict()

    def load_model_state(self, state: dict[str, Tensor]) -> None:
        """Load the result of `model_state`."""
        self.load_state_dict(state)
