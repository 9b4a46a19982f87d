"""The callback that hands out partly trained encoders, for the evaluations that have an `at`."""

from collections.abc import Callable, Iterable

from hpca_mode.layers.interface import StepMetrics
from hpca_mode.learners.batches import Stage
from hpca_mode.training.callbacks.base import Callback
from hpca_mode.training.encoder import Encoder


class Snapshots(Callback):
    """Calls a function with the encoder as it is after given fractions of training.

    Args:
        fractions: Fractions of all the steps of all the stages, from 0 to 1.
        on_snapshot: A function of the fraction and the encoder, which is a copy while training continues. For the
            fraction 1, and for a network whose weights do not learn, it is the trainer's own finished encoder.
    """

    def __init__(self, fractions: Iterable[float], on_snapshot: Callable[[float, Encoder], None]) -> None:
        self._pending = sorted(fractions)
        self.on_snapshot = on_snapshot

    def on_train_begin(self) -> None:
        self._take_due_snapshots(stage_index=0, fraction_done=0)

    def on_batch_end(self, stage: Stage, steps_done: int, metrics: StepMetrics) -> None:
        trainer = self.trainer
        stages_done = trainer.stage_index + steps_done / trainer.steps_per_stage
        with trainer.pause_timer():
            self._take_due_snapshots(trainer.stage_index, fraction_done=stages_done / len(trainer.stages))

    def can_resume_at(self, stages_done: float) -> bool:
        fraction_done = stages_done / len(self.trainer.stages)
        return all(fraction > fraction_done or fraction >= 1 for fraction in self._pending)

    def on_train_end(self) -> None:
        while self._pending:
            self.on_snapshot(self._pending.pop(0), self.trainer.encoder)

    def _take_due_snapshots(self, stage_index: int, fraction_done: float) -> None:
        trainer = self.trainer
        if not trainer.settings.plastic:
            return
        while self._pending and self._pending[0] <= fraction_done and self._pending[0] < 1:
            # Layers whose stages are still to come have no normalisation statistics yet. But one step of a user's
            # learner sets the statistics of all its layers.
            has_statistics = fraction_done > 0 and trainer.encoder.learner.wraps_learner
            snapshot = trainer.snapshot([] if has_statistics else trainer.stages[stage_index:])
            snapshot.fit_scaling(trainer.batches.loader)
            self.on_snapshot(self._pending.pop(0), snapshot)
