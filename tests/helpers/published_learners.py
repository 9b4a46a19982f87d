"""One small batch in float64, and helpers that take a published learner through a step on it."""

from copy import deepcopy

import torch

from hpca_mode.plugins.registry import Registry
from tests.helpers.samples import randn

SHAPE = (2, 5, 4)
BATCH_SIZE = 6
LABELS = torch.tensor([0, 1, 2, 0, 1, 2])
IMAGES, FIRST_VIEW, SECOND_VIEW = randn(3, BATCH_SIZE, *SHAPE)


def build_learner(name, shape=SHAPE, **options):
    """Build a published learner for three classes, in float64. By default it has three narrow layers."""
    learner = Registry().learner_class(name)(**{"widths": [5, 4, 3]} | options)
    learner.build(shape, 3)
    return learner.double()


def take_step(learner):
    """Let the learner learn from the batch, and return a copy of it from before. The learner keeps its gradients."""
    before = deepcopy(learner).eval()
    learner.train()
    learner.learn([IMAGES, FIRST_VIEW, SECOND_VIEW][: learner.views], LABELS)
    learner.eval()
    return before


def standardize_channels(images):
    """Standardise the images by the statistics of `IMAGES`, as a learner does after one step."""
    return (images - IMAGES.mean((0, 2, 3), keepdim=True)) / IMAGES.std((0, 2, 3), keepdim=True)
