"""Counts the cost of a user's learner on a throwaway copy, since the counter could change or break its code."""

from contextlib import suppress
from typing import NamedTuple

from hpca_mode.layers.interface import Step
from hpca_mode.learners.adapter import LearnerAdapter
from hpca_mode.learners.base import NotResumable
from hpca_mode.learners.batches import Batches, Stage
from hpca_mode.learners.inspection import optional
from hpca_mode.support.seeding import global_streams
from hpca_mode.training.flop_counter import FlopCounter


class StageCost(NamedTuple):
    operations: int
    peak_bytes: int


def stage_cost(learner: LearnerAdapter, batches: Batches, stage: Stage) -> StageCost | None:
    """Estimate the cost of the coming stage from its first step, or return None if that step cannot be counted."""
    with optional(), global_streams(batches.inputs.seed, "counting", device=batches.inputs.device):
        copy = learner.fresh_copy()
        if stage.epoch:
            with suppress(NotResumable):
                copy.load_training_state(learner.training_state())
        batch = next(batches.of_images(stage, None))
        with FlopCounter() as tally:
            copy.take_batch(batch.views, Step(labels=batch.labels))
        return StageCost(tally.operations * batches.images_in_an_epoch // len(batch.views[0]), tally.peak_bytes)
    return None
