"""The callback that shows the progress of training."""

from collections.abc import Iterator
from contextlib import contextmanager

from hpca_mode.layers.interface import StepMetrics
from hpca_mode.learners.batches import Stage
from hpca_mode.support import console
from hpca_mode.training.callbacks.base import Callback


class ProgressBar(Callback):
    """Shows a progress bar for each stage, where the console shows bars at all."""

    @contextmanager
    def around_stage(self, stage: Stage) -> Iterator[None]:
        trainer = self.trainer
        description = f"Hebbian stage {trainer.stage_index + 1} of {len(trainer.stages)}"
        with console.task(description, trainer.steps_per_stage) as advance:
            self._advance = advance
            advance(stage.steps_done)
            yield

    def on_batch_end(self, stage: Stage, steps_done: int, metrics: StepMetrics) -> None:
        self._advance(1)
