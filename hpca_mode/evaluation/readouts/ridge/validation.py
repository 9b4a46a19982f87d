"""The candidates for ridge's penalty, and the held-out images that choose among them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hpca_mode.data.loader import stratified_order
from hpca_mode.evaluation.readouts.probe_data import ProbeData
from hpca_mode.evaluation.readouts.ridge.regression import Regression
from hpca_mode.fastpaths.rows import LazyRows
from hpca_mode.support.seeding import make_generator

#: From 0.001 to 1,000, in steps of half a decade.
PENALTIES = torch.logspace(-3, 3, 13, dtype=torch.float64)
#: A class is tiny if it has fewer images than this, and also fewer than a quarter of the largest class.
_MIN_CLASS_SIZE = 20
#: Tiny classes are ignored in the choice of the penalty only if together they have less than this share of the images.
_MAX_TINY_SHARE = 0.1


class ValidationSet(NamedTuple):
    """Images that choose the penalty, and take no part in the fit."""

    #: A function from some of `items` to their standardised features.
    read: Callable[[Tensor], Tensor | LazyRows]
    items: Tensor
    labels: Tensor
    sample_weights: Tensor

    def project(self, regression: Regression, directions: Tensor) -> Tensor:
        """Return the products of the centred features with K×D directions, as images × K on the CPU."""
        batches = self.items.split(regression.batch_size)
        return torch.cat([regression.project(self.read(items), directions).cpu() for items in batches])

    def squared_error(self, scores: Tensor) -> float:
        """Return the weighted squared error of images × classes scores against the labels. It overwrites the scores."""
        scores[torch.arange(len(scores)), self.labels.cpu()] -= 1
        return float(self.sample_weights.cpu() @ scores.square_().sum(1))


def choose_validation_images(data: ProbeData, one_in: int) -> Tensor:
    """Return a mask over `data.distinct_items` that holds out one in so many images of each class.

    If the data has subjects, it holds out that share of each class's subjects, with all their images. A subject belongs
    to the class of its first image.
    """
    labels = data.labels[data.distinct_items].cpu()
    subjects = data.validation_subjects
    if subjects is None:
        return _hold_out(labels, one_in, data.seed)
    _, first_images = np.unique(subjects.numpy(), return_index=True)
    is_subject_held_out = _hold_out(labels[first_images], one_in, data.seed)
    return is_subject_held_out[subjects]


def _hold_out(labels: Tensor, one_in: int, seed: int) -> Tensor:
    """Return a mask of a random share of each class. It takes at least one member, but never a class's only one."""
    order = stratified_order(labels, make_generator(seed, "ridge"))
    is_held_out = torch.zeros(len(labels), dtype=torch.bool)
    for label in labels.unique():
        members = order[labels[order] == label]
        count = min(len(members) - 1, max(1, len(members) // one_in))
        is_held_out[members[:count]] = True
    return is_held_out


def find_penalty_classes(labels: Tensor) -> Tensor | None:
    """Return the classes that choose the penalty of a balanced fit, or None if all of them do.

    When every class has the same weight, the error on a class with a handful of images would drive the penalty to its
    largest value. Such tiny classes are therefore ignored. They are not ignored if fewer than two other classes would
    remain, or if together they have so many images that they are a real part of the task.
    """
    class_sizes = labels.cpu().bincount()
    min_size = max(1, min(_MIN_CLASS_SIZE, int(class_sizes.max()) // 4))
    is_large = class_sizes >= min_size
    tiny_share = int(class_sizes[~is_large].sum()) / len(labels)
    if is_large.sum() >= 2 and 0 < tiny_share < _MAX_TINY_SHARE:
        return is_large.nonzero().flatten()
    return None
