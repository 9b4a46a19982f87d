"""The callback that counts the operations and the memory of training."""

from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple

from hpca_mode.layers.interface import StepInfo
from hpca_mode.learners.base import NotResumable
from hpca_mode.learners.batches import Stage
from hpca_mode.support.seeding import seed_global_generators
from hpca_mode.training.callbacks.base import Callback
from hpca_mode.training.flop_counter import FlopCounter


class _StageCost(NamedTuple):
    operations: int
    peak_bytes: int


class CostCounter(Callback):
    """Fills `history.operations` and `history.peak_bytes`.

    Counting is slow and all steps are alike, so only the setup and the first step of each stage are counted. That step
    is then scaled to the others. The package's own layers are counted while they train. A user's `Learner` is counted
    on a throwaway copy, because the counter could change or break its code.
    """

    def on_stage_begin(self, stage: Stage) -> None:
        self._counter = FlopCounter()
        self._setup_operations = 0
        #: A row is an image, or a sampled patch.
        self._first_batch_rows = 0
        self._total_rows = 0
        self._cost_of_copy: _StageCost | None = None
        if self._counts_on_copy and not stage.steps_done:  # A resumed stage has its cost in the checkpoint.
            self._cost_of_copy = self._count_on_copy(stage)

    def around_stage_setup(self) -> AbstractContextManager[object]:
        return nullcontext() if self._counts_on_copy else self._counter

    def around_step(self, batch_size: int) -> AbstractContextManager[object]:
        self._total_rows += batch_size
        if self._counts_on_copy or self._first_batch_rows:
            return nullcontext()
        self._first_batch_rows = batch_size
        self._setup_operations = self._counter.operations
        return self._counter

    def on_stage_end(self, stage: Stage) -> None:
        history = self.trainer.history
        cost = self._cost_of_copy if self._counts_on_copy else self._scale_first_step(stage)
        if cost is None or history.operations is None:
            history.operations = None
            return
        history.peak_bytes = max(history.peak_bytes, cost.peak_bytes)
        if self.trainer.settings.plastic:
            history.operations += cost.operations

    def state_dict(self) -> dict[str, Any]:
        return {
            "operations": self._counter.operations,
            "peak_bytes": self._counter.peak_bytes,
            "setup_operations": self._setup_operations,
            "first_batch_rows": self._first_batch_rows,
            "total_rows": self._total_rows,
            "cost_of_copy": self._cost_of_copy,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._counter = FlopCounter()
        self._counter.executed_operations = state["operations"]
        self._counter.peak_bytes = state["peak_bytes"]
        self._setup_operations = state["setup_operations"]
        self._first_batch_rows = state["first_batch_rows"]
        self._total_rows = state["total_rows"]
        self._cost_of_copy = _StageCost(*state["cost_of_copy"]) if state["cost_of_copy"] else None

    @property
    def _counts_on_copy(self) -> bool:
        return self.trainer.encoder.learner.wraps_learner

    def _scale_first_step(self, stage: Stage) -> _StageCost:
        """Return the cost of the stage that has just ended, from the counts of its setup and its first step."""
        operations = self._counter.operations
        if self._first_batch_rows:
            step_operations = operations - self._setup_operations
            operations = self._setup_operations + step_operations * self._total_rows // self._first_batch_rows
        operations += self.trainer.images_per_stage * self._count_frozen_layers(stage)
        return _StageCost(operations, self._counter.peak_bytes)

    def _count_frozen_layers(self, stage: Stage) -> int:
        """Return the operations that pass one image's views through the frozen layers below the stage's layers."""
        encoder = self.trainer.encoder
        frozen_layers = stage.layers[0]
        # Patches are sampled during the stage's setup, so their pass through the frozen layers is counted there.
        if frozen_layers == 0 or encoder.learner.samples_patches:
            return 0
        return self.trainer.settings.views * (encoder.count_operations(frozen_layers) or 0)

    def _count_on_copy(self, stage: Stage) -> _StageCost | None:
        """Return the cost of the coming stage from its first step, or None if that step cannot be counted."""
        if not self.trainer.settings.plastic:
            return _StageCost(operations=0, peak_bytes=0)
        learner = self.trainer.encoder.learner
        batches = self.trainer.batches
        with (
            learner.inspection_guard(),
            seed_global_generators(batches.loader.seed, "counting", device=batches.loader.device),
        ):
            copy = learner.fresh_copy()
            if stage.epoch > 0:
                with suppress(NotResumable):
                    copy.load_training_state(learner.training_state())
            batch = next(batches.image_batches(stage))
            with FlopCounter() as counter:
                copy.train_step(batch.views, StepInfo(labels=batch.labels))
            operations = counter.operations * batches.images_per_epoch // len(batch.views[0])
            return _StageCost(operations, counter.peak_bytes)
        return None  # The learner raised an error, which the guard has suppressed.
