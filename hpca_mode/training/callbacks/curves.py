"""The callback that records learning curves."""

import math
from typing import Any

from hpca_mode.layers.interface import StepMetrics
from hpca_mode.learners.batches import Stage
from hpca_mode.training.callbacks.base import Callback

#: The approximate number of points in a curve, for each group of layers that learn together.
CURVE_POINTS = 40


class LearningCurves(Callback):
    """Records the values that the network reports, such as its loss, against the number of images seen.

    It fills `history.images` and `history.curves`. Each point is the mean over the steps since the previous point.
    """

    def on_stage_begin(self, stage: Stage) -> None:
        self._steps_per_point = math.ceil(self.trainer.steps_per_stage * stage.epochs / CURVE_POINTS)
        self._recent_metrics: list[StepMetrics] = []

    def on_batch_end(self, stage: Stage, steps_done: int, metrics: StepMetrics) -> None:
        trainer = self.trainer
        self._recent_metrics.append(metrics)
        if steps_done % self._steps_per_point == 0 or steps_done == trainer.steps_per_stage:
            images_in_stage = trainer.images_per_stage * steps_done // trainer.steps_per_stage
            self._add_points(images_seen=trainer.history.images + images_in_stage)

    def on_stage_end(self, stage: Stage) -> None:
        self.trainer.history.images += self.trainer.images_per_stage

    def state_dict(self) -> dict[str, Any]:
        as_floats = [{name: float(value) for name, value in metrics.items()} for metrics in self._recent_metrics]
        return {"recent_metrics": as_floats}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._recent_metrics = state["recent_metrics"]

    def _add_points(self, images_seen: int) -> None:
        values_by_name: dict[str, list[float]] = {}
        for metrics in self._recent_metrics:
            for name, value in metrics.items():
                values_by_name.setdefault(name, []).append(float(value))
        self._recent_metrics.clear()

        for name, values in values_by_name.items():
            mean = sum(values) / len(values)
            rounded = float(f"{mean:.5g}") if math.isfinite(mean) else None  # JSON has no infinity or NaN.
            self.trainer.history.curves.setdefault(name, []).append((images_seen, rounded))
