"""The callback that measures forgetting when the classes are presented one after another."""

import math
from collections.abc import Callable

from hpca_mode.layers.interface import StepMetrics
from hpca_mode.learners.batches import Stage
from hpca_mode.training.callbacks.base import Callback
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.results import ClassRecalls

#: With more classes than this, only every n-th phase is probed.
MAX_PROBED_PHASES = 10


class ClassRecallProbe(Callback):
    """Records the recall of every class at the end of each phase of class-incremental training.

    Under `hebbian.order: by-class`, training has one phase for each class, which continual learning calls a task.
    In any other order this callback does nothing. It fills `history.by_class`.

    Args:
        measure_recalls: A function that takes a snapshot of the encoder and returns the recall of each class.
    """

    def __init__(self, measure_recalls: Callable[[Encoder], ClassRecalls]) -> None:
        self.measure_recalls = measure_recalls

    def on_stage_begin(self, stage: Stage) -> None:
        self._class_ending_at_step = self._choose_phases(stage)

    def on_batch_end(self, stage: Stage, steps_done: int, metrics: StepMetrics) -> None:
        trainer = self.trainer
        label = self._class_ending_at_step.get(stage.epoch * trainer.steps_per_stage + steps_done)
        if label is None:
            return
        with trainer.pause_timer():
            # Weights that learn from sampled patches apply to images only once their stage has been closed.
            snapshot = trainer.snapshot([stage] if trainer.encoder.learner.samples_patches else [])
            trainer.history.by_class.append((label, self.measure_recalls(snapshot)))

    def _choose_phases(self, stage: Stage) -> dict[int, int]:
        """Return the class of each phase to probe, by the phase's last step, counted from 1 over all epochs."""
        trainer = self.trainer
        # The network has no features before its last layers learn.
        trains_last_layers = stage.layers == trainer.stages[-1].layers
        if not trainer.settings.by_class or not trains_last_layers:
            return {}
        phases = list(trainer.batches.class_end_steps(stage, trainer.steps_per_stage * stage.epochs).items())
        stride = math.ceil(len(phases) / MAX_PROBED_PHASES)
        return dict(phases[::-stride])  # Counted from the end, so that the last phase is always probed.
