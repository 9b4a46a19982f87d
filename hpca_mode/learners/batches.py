"""The batches of images that a learner gets in one stage."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from hpca_mode.config.settings import Settings
from hpca_mode.data.dataset import UNLABELLED, Split
from hpca_mode.data.inputs import Inputs
from hpca_mode.data.views import Views
from hpca_mode.errors import HpcaError
from hpca_mode.layers.interface import Forward
from hpca_mode.support.seeding import stream


class Stage(NamedTuple):
    """One pass of some layers over the data, out of `epochs`. A checkpoint may follow it."""

    layers: range
    epoch: int
    epochs: int


class Batch(NamedTuple):
    #: Counted from the start of the stage.
    number: int
    views: list[Tensor]
    labels: Tensor | None


def check_order(settings: Settings, train: Split) -> None:
    if settings.hebbian.order == "by-class":
        labels = set(train.labels[train.rows(settings.learning_images)].tolist())
        if UNLABELLED in labels:
            raise HpcaError("hebbian.order=by-class has no turn for unlabelled images; set hebbian.images=labelled")
        if len(labels) < 2:
            raise HpcaError("hebbian.order=by-class needs labelled images of two or more classes")


def _epoch_items(inputs: Inputs, settings: Settings, first_layer: int, epoch: int) -> Tensor:
    hebbian = settings.hebbian
    whole = hebbian.batch_size if hebbian.drop_last else 1
    return inputs.epoch("hebbian", first_layer, epoch, drop_to=whole)[: hebbian.count]


def batches_in_an_epoch(inputs: Inputs, settings: Settings) -> int:
    return math.ceil(len(_epoch_items(inputs, settings, 0, 0)) / settings.hebbian.batch_size)


@dataclass(frozen=True)
class Batches:
    inputs: Inputs
    settings: Settings
    #: Images that are loaded at a time.
    chunk: int
    views: Views

    def _shuffled(self, first_layer: int, epoch: int) -> Tensor:
        return _epoch_items(self.inputs, self.settings, first_layer, epoch)

    def _in_turn(self, stage: Stage) -> Tensor:
        """The very items of all the shuffled epochs, class by class. So a class never returns once its turn is over."""
        items = torch.cat([self._shuffled(stage.layers[0], epoch) for epoch in range(stage.epochs)])
        return items[self.inputs.labels_of(items).argsort(stable=True)]

    def _order(self, stage: Stage) -> Tensor:
        if self.settings.by_class:
            return self._in_turn(stage).view(stage.epochs, -1)[stage.epoch]
        return self._shuffled(stage.layers[0], stage.epoch)

    def turns(self, stage: Stage, steps: int) -> dict[int, int]:
        """For layers that learn class by class in this many steps: a step, counted from 1 → the class that it ends."""
        labels, counts = self.inputs.labels_of(self._in_turn(stage)).cpu().unique(return_counts=True)
        return dict(zip((counts.cumsum(0) * steps // counts.sum()).clamp_min(1).tolist(), labels.tolist(), strict=True))

    def of_samples(self, labels: Tensor, steps: int, generator: torch.Generator) -> Iterator[Tensor]:
        """For each step, places among sampled patches that have these labels, drawn with replacement."""
        size, labels = (self.settings.hebbian.batch_size,), labels.cpu()
        in_turn = labels.sort()[0]
        for step in range(steps):
            if self.settings.by_class:
                members = (labels == in_turn[(2 * step + 1) * len(labels) // (2 * steps)]).nonzero().squeeze(1)
                yield members[torch.randint(len(members), size, generator=generator)]
            else:
                yield torch.randint(len(labels), size, generator=generator)

    @property
    def images_in_an_epoch(self) -> int:
        return len(self._shuffled(0, 0))

    @property
    def in_an_epoch(self) -> int:
        return batches_in_an_epoch(self.inputs, self.settings)

    def generators(self, *purpose: int) -> tuple[torch.Generator, torch.Generator]:
        """Of the augmentation, and of the further views."""
        seed, device = self.inputs.seed, self.inputs.device
        return stream(seed, "augmentation", *purpose, device=device), stream(seed, "views", *purpose, device=device)

    def of_images(self, stage: Stage, only_last: int | None, below: Forward = lambda images: images) -> Iterator[Batch]:
        """Each view has passed through `below`, several batches at a time, which is faster and changes nothing.

        `only_last` asks for one view, and for no more than about that many of the last epochs' batches.
        """
        inputs, size = self.inputs, self.settings.hebbian.batch_size
        augmenting, viewing = self.generators(stage.layers[0], stage.epoch)
        number, skipped, view_count = 0, 0, self.settings.views
        if only_last is not None:
            skipped, view_count = self.in_an_epoch * (stage.epochs - stage.epoch) - only_last, 1
        for items in self._order(stage).split(size * max(1, self.chunk // size)):
            images = inputs.load(items, augmenting)
            if number + len(items) // size < skipped:
                number += len(items) // size
                continue
            parts = [below(view).split(size) for view in self.views.of(inputs, items, images, view_count, viewing)]
            for part, *batch in zip(items.split(size), *parts, strict=True):
                yield Batch(number, batch, inputs.labels_of(part) if self.settings.supervised else None)
                number += 1
