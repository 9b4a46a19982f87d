"""The three controls of a `LayerList`. Each keeps everything but the learning; docs/verdicts.md explains why.

Our layers can update their normalisation statistics without learning. So these controls skip the weight update,
whereas those in `synapse_controls.py` must run it and then undo it.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from torch import Tensor

from hpca_mode.layers.interface import StepInfo, StepMetrics
from hpca_mode.learners.base import Trainable
from hpca_mode.learners.batches import Batch, Batches, Stage
from hpca_mode.learners.weight_change import kernel_lengths
from hpca_mode.support.tensors import add_prefix, select_by_prefix

if TYPE_CHECKING:
    from hpca_mode.learners.layer_list import LayerList

#: The prefix of the twin's tensors in a checkpoint.
_TWIN_PREFIX = "twin."


class UntrainedLayers(Trainable):
    """The control `none`. The weights stay as they are, and only the statistics and the whitening follow the images."""

    def __init__(self, network: "LayerList") -> None:
        super().__init__()
        self.network = network

    @contextmanager
    def open_stage(self, batches: Batches, stage: Stage) -> Iterator[Iterator[Batch]]:
        with self.network.open_stage(batches, stage, plastic=False) as stage_batches:
            yield stage_batches

    def train_step(self, views: Sequence[Tensor], step: StepInfo) -> StepMetrics | None:
        return self.network.train_step(views, replace(step, plastic=False))

    def training_state(self) -> dict[str, Tensor]:
        return self.network.model_state()

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        self.network.load_model_state(state)


class MatchedLayers(UntrainedLayers):
    """The control `matched`. The kernels keep their initial directions, at the lengths that learning gave them."""

    def __init__(self, network: "LayerList", learned_lengths: list[Tensor]) -> None:
        super().__init__(network)
        self.learned_lengths = learned_lengths
        # A stage on sampled patches rescales the kernels itself, so there the matching waits for the stage to end.
        if not network.samples_patches:
            self._match_lengths(range(len(learned_lengths)))

    @contextmanager
    def open_stage(self, batches: Batches, stage: Stage) -> Iterator[Iterator[Batch]]:
        with super().open_stage(batches, stage) as stage_batches:
            yield stage_batches
        if self.network.samples_patches:
            self._match_lengths(stage.layers)

    def _match_lengths(self, layers: Iterable[int]) -> None:
        for layer in layers:
            current = kernel_lengths(self.network.kernel_matrices()[layer])
            factors = self.learned_lengths[layer].to(current.device) / current
            self.network.scale_kernels(layer, factors.where(current > 0, 1))


class BlindLayers(UntrainedLayers):
    """The control `blind`. A twin learns from noise, and the network takes the twin's weights after every step.

    The normalisation statistics and the whitening still come from the real images, in the usual order. So a rule that
    ignores its inputs gives exactly the network that it gives on the images.
    """

    def __init__(self, network: "LayerList", twin: "LayerList", noise: Batches) -> None:
        super().__init__(network)
        self.twin = twin
        self.noise = noise

    @contextmanager
    def open_stage(self, batches: Batches, stage: Stage) -> Iterator[Iterator[Batch]]:
        """Give batches whose first view is of the real images, and whose other views are the twin's."""
        with (
            self.network.open_stage(batches, stage) as real_batches,
            self.twin.open_stage(self.noise, stage) as noise_batches,
        ):
            pairs = zip(real_batches, noise_batches, strict=True)
            yield (real._replace(views=[real.views[0], *noise.views]) for real, noise in pairs)

    def train_step(self, views: Sequence[Tensor], step: StepInfo) -> StepMetrics | None:
        super().train_step(views[:1], step)
        metrics = self.twin.train_step(views[1:], step)
        self.network.copy_learned_state(self.twin, step.layers)
        return metrics

    def training_state(self) -> dict[str, Tensor]:
        return super().training_state() | add_prefix(_TWIN_PREFIX, self.twin.training_state())

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        own_state = {name: tensor for name, tensor in state.items() if not name.startswith(_TWIN_PREFIX)}
        super().load_training_state(own_state)
        self.twin.load_training_state(select_by_prefix(_TWIN_PREFIX, state))
