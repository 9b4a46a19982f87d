"""One stage of learning: the same loop for every learner and control."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from hpca_mode.errors import Diverged
from hpca_mode.layers.interface import Reported, Step
from hpca_mode.learners.base import Network, Trainable
from hpca_mode.learners.batches import Batches, Stage
from hpca_mode.support.seeding import global_streams
from hpca_mode.training.flop_counter import StageFlopCounter

#: Steps between two looks at the weights' health. Only then does the host wait for a GPU.
CHECK_EVERY = 64


def _check(learner: Network, stage: Stage, sums: list[Tensor], steps_done: int) -> None:
    """`sums` has a row for each of the last steps, and a column for each of the stage's layers."""
    if sums and len(broken := (~torch.stack(sums).isfinite()).nonzero()):
        row, column = broken[0].tolist()
        raise Diverged(learner.advice_on_divergence(stage.layers[column], steps_done - len(sums) + row + 1))
    sums.clear()


@contextmanager
def train_stage(
    learner: Network,
    driver: Trainable,
    batches: Batches,
    stage: Stage,
    after_step: Callable[[int, Reported], None] = lambda done, reported: None,
    steps_before: int = 0,
    tally: StageFlopCounter | None = None,
) -> Iterator[None]:
    """Takes all of its steps. The body runs before the stage closes, with the weights as the last step left them.

    `driver` is the learner itself, or a control that wraps it.
    """
    seed, steps, sums = batches.inputs.seed, learner.steps_in_stage(batches), list[Tensor]()
    first, done = stage.epoch * steps, 0
    purpose = "rule", stage.layers[0], stage.epoch
    tally = tally or StageFlopCounter()
    with global_streams(seed, *purpose, device=batches.inputs.device), ExitStack() as stack:
        with tally.opening():
            opened = stack.enter_context(driver.open_stage(batches, stage))
        for number, views, labels in opened:
            share, done = (first + number) / (steps * stage.epochs), number + 1
            step = Step(steps_before + first + number, share, seed, labels, stage.layers)
            with tally.step(len(views[0])):
                reported = driver.take_batch(views, step)
            weights = learner.live_weights()
            sums.append(torch.stack([weights[layer].sum(dtype=torch.float32) for layer in stage.layers]))
            if len(sums) == CHECK_EVERY:
                _check(learner, stage, sums, first + done)
            after_step(done, reported or {})
        _check(learner, stage, sums, first + done)
        yield
