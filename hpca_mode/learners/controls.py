"""The three controls of a list of layers. Each keeps all but the learning; docs/verdicts.md says what for.

Our layers can take their statistics without learning, so these skip the step that `synapse_controls.py` must undo.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from torch import Tensor

from hpca_mode.layers.interface import Reported, Step
from hpca_mode.learners.base import Trainable
from hpca_mode.learners.batches import Batch, Batches, Stage
from hpca_mode.learners.layer_list import LayerList
from hpca_mode.learners.weight_change import lengths
from hpca_mode.support.tensors import prefixed, under


class Untrained(Trainable):
    """Only the normalisation statistics move."""

    def __init__(self, learner: LayerList) -> None:
        super().__init__()
        self.learner = learner

    @contextmanager
    def open_stage(self, batches: Batches, stage: Stage) -> Iterator[Iterator[Batch]]:
        with self.learner.open_stage(batches, stage, plastic=False) as opened:
            yield opened

    def take_batch(self, views: Sequence[Tensor], step: Step) -> Reported | None:
        return self.learner.take_batch(views, replace(step, plastic=False))

    def training_state(self) -> dict[str, Tensor]:
        return self.learner.model_state()

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        self.learner.load_model_state(state)


class Matched(Untrained):
    """The starting kernels' directions, at the lengths that learning gave them."""

    def __init__(self, learner: LayerList, learned_lengths: list[Tensor]) -> None:
        super().__init__(learner)
        self.learned_lengths = learned_lengths
        if not learner.folds_at_stage_end:
            self._match(range(len(learned_lengths)))

    def _match(self, layers: Iterable[int]) -> None:
        for layer in layers:
            now = lengths(self.learner.kernel_matrices()[layer])
            self.learner.scale_kernels(layer, (self.learned_lengths[layer].to(now.device) / now).where(now > 0, 1))

    @contextmanager
    def open_stage(self, batches: Batches, stage: Stage) -> Iterator[Iterator[Batch]]:
        with super().open_stage(batches, stage) as opened:
            yield opened
        if self.learner.folds_at_stage_end:
            self._match(stage.layers)


class Blind(Untrained):
    """A twin learns from noise, and the learner takes its weights after every step.

    The normalisation statistics and the whitening of sampled patches still come from the real images, in the
    usual order. So a rule that ignores its inputs gives exactly the network that it gives on the images.
    """

    def __init__(self, learner: LayerList, twin: LayerList, noise: Batches) -> None:
        super().__init__(learner)
        self.twin, self.noise = twin, noise

    @contextmanager
    def open_stage(self, batches: Batches, stage: Stage) -> Iterator[Iterator[Batch]]:
        """A batch's first view is of the real images, and the others are the twin's."""
        with self.learner.open_stage(batches, stage) as real, self.twin.open_stage(self.noise, stage) as noise:
            yield (seen._replace(views=[seen.views[0], *blind.views]) for seen, blind in zip(real, noise, strict=True))

    def take_batch(self, views: Sequence[Tensor], step: Step) -> Reported | None:
        super().take_batch(views[:1], step)
        reported = self.twin.take_batch(views[1:], step)
        self.learner.copy_learned(self.twin, step.layers)
        return reported

    def training_state(self) -> dict[str, Tensor]:
        return super().training_state() | prefixed("twin.", self.twin.training_state())

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        super().load_training_state({name: tensor for name, tensor in state.items() if not name.startswith("twin.")})
        self.twin.load_training_state(under("twin.", state))
