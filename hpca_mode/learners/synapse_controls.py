"""The three controls of a `Learner`. docs/verdicts.md explains what they are for.

Every control runs the learner's own `learn` on the real images, and overwrites the synapses after each step. Everything
else, such as normalisation statistics and thresholds, is therefore set by the same code as in the learner itself.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from hpca_mode.errors import HpcaError
from hpca_mode.layers.interface import StepInfo, StepMetrics
from hpca_mode.learners.base import Trainable
from hpca_mode.learners.batches import Batch, Batches, Stage
from hpca_mode.learners.synapses import rescale_rows
from hpca_mode.support.seeding import fork_global_generators, make_generator
from hpca_mode.support.tensors import add_prefix, select_by_prefix

if TYPE_CHECKING:
    from hpca_mode.learners.adapter import LearnerAdapter

#: The prefix of the twin's tensors in a checkpoint. The brackets keep it apart from the names of a user's attributes.
_TWIN_PREFIX = "(twin)."


class FixedSynapses(Trainable):
    """The control `none` or `matched`, whose synapses are reset to the same values after every step.

    Args:
        network: The network to control. Its synapses keep the directions that they have now.
        learned_lengths: For `matched`, the `unit_lengths()` of the trained learner. Without them, the synapses keep
            their lengths too.
    """

    def __init__(self, network: "LearnerAdapter", learned_lengths: list[Tensor] | None = None) -> None:
        super().__init__()
        self.network = network
        self.fixed_values = {name: tensor.clone() for name, tensor in network.synapses().items()}
        if learned_lengths is not None:
            self._match_lengths(learned_lengths)

    def _match_lengths(self, learned_lengths: list[Tensor]) -> None:
        learned_units = [len(lengths) for lengths in learned_lengths]
        initial_units = [len(lengths) for lengths in self.network.unit_lengths()]
        if learned_units != initial_units:
            raise HpcaError(f"the synapses of the learner {self.network.name} changed their shapes during learning")
        for name, lengths in zip(self.fixed_values, learned_lengths, strict=True):
            self.fixed_values[name] = rescale_rows(self.fixed_values[name], lengths)
        self.network.overwrite_synapses(self.fixed_values)

    def open_stage(self, batches: Batches, stage: Stage) -> AbstractContextManager[Iterator[Batch]]:
        return self.network.open_stage(batches, stage)

    def train_step(self, views: Sequence[Tensor], step: StepInfo) -> None:
        self.network.train_step(views, step)
        self.network.overwrite_synapses(self.fixed_values)

    def training_state(self) -> dict[str, Tensor]:
        return self.network.training_state()

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        self.network.load_training_state(state)


class BlindSynapses(Trainable):
    """The control `blind`, whose synapses are those of a twin that takes each step on noise, with shuffled labels."""

    def __init__(self, network: "LearnerAdapter", noise: Batches) -> None:
        super().__init__()
        self.network = network
        self.twin = network.fresh_copy()
        self.noise = noise

    @contextmanager
    def open_stage(self, batches: Batches, stage: Stage) -> Iterator[Iterator[Batch]]:
        """Give batches in which the first half of the views is real, and the second half is the twin's."""
        with (
            self.network.open_stage(batches, stage) as real_batches,
            self.twin.open_stage(self.noise, stage) as noise_batches,
        ):
            pairs = zip(real_batches, noise_batches, strict=True)
            yield (real._replace(views=[*real.views, *noise.views]) for real, noise in pairs)

    def train_step(self, views: Sequence[Tensor], step: StepInfo) -> StepMetrics | None:
        half = len(views) // 2
        with fork_global_generators(views[0].device):  # Both steps then draw the same random numbers.
            metrics = self.twin.train_step(views[half:], _shuffle_labels(step))
        self.network.train_step(views[:half], step)
        self.network.overwrite_synapses(self.twin.synapses())
        return metrics

    def training_state(self) -> dict[str, Tensor]:
        return self.network.training_state() | add_prefix(_TWIN_PREFIX, self.twin.training_state())

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        self.twin.load_training_state(select_by_prefix(_TWIN_PREFIX, state))
        own_state = {name: tensor for name, tensor in state.items() if not name.startswith(_TWIN_PREFIX)}
        self.network.load_training_state(own_state)


def _shuffle_labels(step: StepInfo) -> StepInfo:
    if step.labels is None:
        return step
    order = torch.randperm(len(step.labels), generator=make_generator(step.seed, "shuffled labels", step.number))
    return replace(step, labels=step.labels[order.to(step.labels.device)])
