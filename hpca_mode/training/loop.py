"""The training loop of one stage, which is the same for every network and every control."""

from contextlib import ExitStack

import torch
from torch import Tensor

from hpca_mode.errors import DivergenceError
from hpca_mode.layers.interface import StepInfo
from hpca_mode.learners.base import Network, Trainable
from hpca_mode.learners.batches import Batches, Stage
from hpca_mode.support.seeding import seed_global_generators
from hpca_mode.training.callbacks import Callback

#: The number of steps between two checks that the weights are finite. The host waits for a GPU only at a check.
DIVERGENCE_CHECK_INTERVAL = 64


def train_stage(
    learner: Network,
    driver: Trainable,
    batches: Batches,
    stage: Stage,
    callback: Callback | None = None,
    previous_steps: int = 0,
) -> None:
    """Train the stage's layers for one epoch.

    Args:
        learner: The network that is being trained.
        driver: What takes the steps: `learner` itself, or a control that wraps it.
        batches: The training data.
        stage: The layers to train, and the epoch.
        callback: Its hooks are called, from `around_stage_setup` to `on_last_batch_end`.
        previous_steps: The steps that these layers took in earlier calls of `Trainer.run`.

    Raises:
        DivergenceError: If a weight is no longer finite.
    """
    callback = callback or Callback()
    seed = batches.loader.seed
    steps_per_epoch = learner.steps_in_stage(batches)
    first_step = stage.epoch * steps_per_epoch
    divergence = _DivergenceCheck(learner, stage.layers)

    with (
        seed_global_generators(seed, "rule", stage.layers[0], stage.epoch, device=batches.loader.device),
        ExitStack() as stack,
    ):
        with callback.around_stage_setup():
            stage_batches = stack.enter_context(driver.open_stage(batches, stage))
        callback.on_stage_setup_end(stage)

        for index, views, labels in stage_batches:
            step_index = first_step + index
            step = StepInfo(
                number=previous_steps + step_index,
                progress=step_index / (steps_per_epoch * stage.epochs),
                seed=seed,
                labels=labels,
                layers=stage.layers,
            )
            with callback.around_step(batch_size=len(views[0])):
                metrics = driver.train_step(views, step)
            divergence.record(steps_done=step_index + 1)
            callback.on_batch_end(stage, steps_done=index + 1, metrics=metrics or {})

        divergence.check()
        callback.on_last_batch_end(stage)
    learner.finish_stage(batches, stage)


class _DivergenceCheck:
    """Finds the first step that left a weight infinite or NaN, without waiting for the GPU at every step."""

    def __init__(self, learner: Network, layers: range) -> None:
        self._learner = learner
        self._layers = layers
        #: For each step since the last check, the sum of each layer's weights. It is finite only if all of them are.
        self._weight_sums: list[Tensor] = []
        self._steps_done = 0

    def record(self, steps_done: int) -> None:
        """Note the weights after a step, and check them if a check is due."""
        weights = self._learner.live_weights()
        self._weight_sums.append(torch.stack([weights[layer].sum(dtype=torch.float32) for layer in self._layers]))
        self._steps_done = steps_done
        if len(self._weight_sums) == DIVERGENCE_CHECK_INTERVAL:
            self.check()

    def check(self) -> None:
        """Raise DivergenceError if a step since the last check left a weight that is not finite."""
        if not self._weight_sums:
            return
        not_finite = (~torch.stack(self._weight_sums).isfinite()).nonzero()
        if len(not_finite):
            row, column = not_finite[0].tolist()
            step = self._steps_done - len(self._weight_sums) + row + 1
            raise DivergenceError(self._learner.divergence_message(self._layers[column], step))
        self._weight_sums.clear()
