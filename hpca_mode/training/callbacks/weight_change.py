"""The callback that measures how far the weights move."""

from hpca_mode.learners.batches import Stage
from hpca_mode.learners.weight_change import InitialWeights
from hpca_mode.training.callbacks.base import Callback


class WeightChangeTracker(Callback):
    """Fills `result.matrix_changes`, by comparing each weight matrix after its last step with its initial value."""

    def on_train_begin(self) -> None:
        learner = self.trainer.encoder.learner
        self._initial = InitialWeights(
            learner.weight_matrices(), learner.kernel_matrices(), unit_length=learner.samples_patches
        )

    def on_last_batch_end(self, stage: Stage) -> None:
        # Closing the stage may fold a whitening matrix into the weights, and that is not learning.
        if stage.epoch + 1 == stage.epochs:
            self._measure_first(stage.layers.stop)

    def on_train_end(self) -> None:
        with self.trainer.encoder.use_precision():
            self._measure_first(len(self._initial.weights))  # Some matrices may belong to no stage.
        del self._initial  # It is as large as the weights.

    def _measure_first(self, count: int) -> None:
        """Measure those of the first `count` weight matrices that are not measured yet."""
        learner = self.trainer.encoder.learner
        matrix_changes = self.trainer.result.matrix_changes
        weights = learner.weight_matrices()
        kernels = learner.kernel_matrices()
        for index in range(len(matrix_changes), count):
            matrix_changes.append(self._initial.measure_change(index, weights[index], kernels[index]))
