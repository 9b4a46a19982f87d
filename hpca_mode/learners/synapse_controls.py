"""The three controls of a `Learner`. docs/verdicts.md says what they are for.

Every control runs the learner's own `learn` on the real images, and overwrites the synapses after each step. All else,
such as normalisation statistics and thresholds, is therefore set by the same code as in the learner itself.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from hpca_mode.errors import HpcaError
from hpca_mode.layers.interface import Reported, Step
from hpca_mode.learners.adapter import LearnerAdapter
from hpca_mode.learners.base import Trainable
from hpca_mode.learners.batches import Batch, Batches, Stage
from hpca_mode.learners.synapses import with_lengths
from hpca_mode.support.seeding import forked_streams, stream
from hpca_mode.support.tensors import prefixed, under

_TWIN = "(twin)."


class FixedSynapses(Trainable):
    """The control `none`, whose synapses keep their starting values, or `matched`, if it is given other lengths."""

    def __init__(self, learner: LearnerAdapter, lengths: list[Tensor] | None = None) -> None:
        super().__init__()
        self.learner = learner
        self.values = {name: tensor.clone() for name, tensor in learner.synapses().items()}
        if lengths is not None:
            if [len(column) for column in lengths] != [len(column) for column in learner.unit_lengths()]:
                raise HpcaError(f"the synapses of the learner {learner.name} changed their shapes during learning")
            pairs = zip(self.values.items(), lengths, strict=True)
            self.values = {name: with_lengths(tensor, wanted) for (name, tensor), wanted in pairs}
            learner.overwrite_synapses(self.values)

    def open_stage(self, batches: Batches, stage: Stage) -> AbstractContextManager[Iterator[Batch]]:
        return self.learner.open_stage(batches, stage)

    def take_batch(self, views: Sequence[Tensor], step: Step) -> None:
        self.learner.take_batch(views, step)
        self.learner.overwrite_synapses(self.values)

    def training_state(self) -> dict[str, Tensor]:
        return self.learner.training_state()

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        self.learner.load_training_state(state)


class BlindSynapses(Trainable):
    """The control `blind`, whose synapses are those of a twin that takes each step on noise, with shuffled labels."""

    def __init__(self, learner: LearnerAdapter, noise: Batches) -> None:
        super().__init__()
        self.learner = learner
        self.twin = learner.fresh_copy()
        self.noise = noise

    @contextmanager
    def open_stage(self, batches: Batches, stage: Stage) -> Iterator[Iterator[Batch]]:
        """Give batches whose first half of views is real, and whose second half is the twin's."""
        with self.learner.open_stage(batches, stage) as real, self.twin.open_stage(self.noise, stage) as noise:
            yield (seen._replace(views=[*seen.views, *blind.views]) for seen, blind in zip(real, noise, strict=True))

    def take_batch(self, views: Sequence[Tensor], step: Step) -> Reported | None:
        half = len(views) // 2
        with forked_streams(views[0].device):  # Both steps draw the same random numbers.
            reported = self.twin.take_batch(views[half:], _with_shuffled_labels(step))
        self.learner.take_batch(views[:half], step)
        self.learner.overwrite_synapses(self.twin.synapses())
        return reported

    def training_state(self) -> dict[str, Tensor]:
        return self.learner.training_state() | prefixed(_TWIN, self.twin.training_state())

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        self.twin.load_training_state(under(_TWIN, state))
        self.learner.load_training_state({name: one for name, one in state.items() if not name.startswith(_TWIN)})


def _with_shuffled_labels(step: Step) -> Step:
    if step.labels is None:
        return step
    order = torch.randperm(len(step.labels), generator=stream(step.seed, "shuffled labels", step.number))
    return replace(step, labels=step.labels[order.to(step.labels.device)])
