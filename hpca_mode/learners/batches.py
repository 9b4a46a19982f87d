"""The stages of learning, and the batches that a network gets in each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from hpca_mode.config.settings import HebbianSettings, Settings
from hpca_mode.data.loader import ImageLoader
from hpca_mode.data.split import UNLABELLED, Split
from hpca_mode.data.views import ViewMaker
from hpca_mode.errors import HpcaError
from hpca_mode.layers.interface import Forward
from hpca_mode.support.seeding import make_generator


class Stage(NamedTuple):
    """One pass over the data, in which some of the layers learn."""

    #: The layers that learn, counted from 0.
    layers: range
    #: Which of these layers' `epochs` passes it is, counted from 0.
    epoch: int
    epochs: int
    #: The steps that were taken before an interruption, and are not taken again.
    steps_done: int = 0


class Batch(NamedTuple):
    """The input of one learning step."""

    #: The index of the batch within its stage.
    number: int
    views: list[Tensor]
    labels: Tensor | None


def check_class_order(settings: Settings, train: Split) -> None:
    """Raise HpcaError if `hebbian.order` is `by-class`, and the training images cannot be shown class by class."""
    if settings.hebbian.order != "by-class":
        return
    labels = set(train.labels[train.find_rows(settings.learning_images)].tolist())
    if UNLABELLED in labels:
        raise HpcaError("hebbian.order=by-class cannot use unlabelled images; set hebbian.images=labelled")
    if len(labels) < 2:
        raise HpcaError("hebbian.order=by-class needs labelled images of two or more classes")


def count_batches_per_epoch(loader: ImageLoader, hebbian: HebbianSettings) -> int:
    """Return the number of batches in one pass over the images."""
    images = len(_shuffled_items(loader, hebbian, first_layer=0, epoch=0))
    return math.ceil(images / hebbian.batch_size)


def _shuffled_items(loader: ImageLoader, hebbian: HebbianSettings, first_layer: int, epoch: int) -> Tensor:
    """Return the indices of one epoch's images. Each layer and each epoch has its own order."""
    multiple = hebbian.batch_size if hebbian.drop_last else 1
    return loader.epoch_order("hebbian", first_layer, epoch, multiple_of=multiple)[: hebbian.count]


@dataclass(frozen=True)
class Batches:
    """The source of a trial's training batches. They depend only on the images, the settings and the seed."""

    loader: ImageLoader
    settings: Settings
    #: About this many images are loaded at a time. It groups the random draws, so a change to it changes the results.
    chunk_size: int
    view_maker: ViewMaker

    @property
    def images_per_epoch(self) -> int:
        """The number of images in one pass."""
        return len(_shuffled_items(self.loader, self.settings.hebbian, first_layer=0, epoch=0))

    @property
    def batches_per_epoch(self) -> int:
        """The number of batches in one pass."""
        return count_batches_per_epoch(self.loader, self.settings.hebbian)

    @property
    def batches_per_chunk(self) -> int:
        """The number of batches that are loaded together."""
        return max(1, self.chunk_size // self.settings.hebbian.batch_size)

    def augmentation_generator(self, *purpose: int) -> torch.Generator:
        """Return the random stream that augments the images, for a layer or for a layer and an epoch."""
        return make_generator(self.loader.seed, "augmentation", *purpose, device=self.loader.device)

    def view_generator(self, *purpose: int) -> torch.Generator:
        """Return the random stream that makes the views after the first, for a layer or for a layer and an epoch."""
        return make_generator(self.loader.seed, "views", *purpose, device=self.loader.device)

    def image_batches(
        self, stage: Stage, only_last: int | None = None, lower_layers: Forward = lambda images: images
    ) -> Iterator[Batch]:
        """Yield the batches of a stage that are still to be learned, with views of the shape N×C×H×W.

        Args:
            stage: The stage.
            only_last: If given, yield only one view, and skip all but about this many batches at the end of the
                layers' last epochs. That is enough to set running statistics.
            lower_layers: The frozen layers that each view passes through. They take several batches at a time, which
                is faster and changes no result.
        """
        batch_size = self.settings.hebbian.batch_size
        augmentation_generator = self.augmentation_generator(stage.layers[0], stage.epoch)
        view_generator = self.view_generator(stage.layers[0], stage.epoch)
        if only_last is None:
            view_count = self.settings.views
            batches_to_skip = 0
        else:
            view_count = 1
            batches_to_skip = self.batches_per_epoch * (stage.epochs - stage.epoch) - only_last

        number = 0
        for items in self._ordered_items(stage).split(batch_size * self.batches_per_chunk):
            # A skipped chunk is loaded too, so that the later ones get the same augmentation as without skipping.
            images = self.loader.load(items, augmentation_generator)
            full_batches = len(items) // batch_size
            if number + full_batches < batches_to_skip:
                number += full_batches
                continue
            chunk_views = self.view_maker.make_views(self.loader, items, images, view_count, view_generator)
            if number < stage.steps_done:  # A checkpoint is saved only between two chunks.
                number += self.batches_per_chunk
                continue
            batches_by_view = [lower_layers(view).split(batch_size) for view in chunk_views]
            for batch_items, *views in zip(items.split(batch_size), *batches_by_view, strict=True):
                labels = self.loader.get_labels(batch_items) if self.settings.supervised else None
                yield Batch(number, views, labels)
                number += 1

    def patch_indices(self, labels: Tensor, steps: int, generator: torch.Generator) -> Iterator[Tensor]:
        """Yield a batch of indices into sampled patches for each step. They are drawn with replacement.

        `labels` has the class of each patch. If the classes come one after another, each gets a share of the steps
        in proportion to its patches.
        """
        size = (self.settings.hebbian.batch_size,)
        labels = labels.cpu()
        sorted_labels = labels.sort().values
        for step in range(steps):
            if self.settings.by_class:
                middle_of_step = (2 * step + 1) * len(labels) // (2 * steps)
                members = (labels == sorted_labels[middle_of_step]).nonzero().squeeze(1)
                yield members[torch.randint(len(members), size, generator=generator)]
            else:
                yield torch.randint(len(labels), size, generator=generator)

    def class_end_steps(self, stage: Stage, steps: int) -> dict[int, int]:
        """Map the last step of each class, counted from 1, to that class.

        This is for layers that learn class by class, and take `steps` steps over all of their epochs.
        """
        labels = self.loader.get_labels(self._items_by_class(stage)).cpu()
        classes, counts = labels.unique(return_counts=True)
        end_steps = (counts.cumsum(0) * steps // counts.sum()).clamp_min(1)
        return dict(zip(end_steps.tolist(), classes.tolist(), strict=True))

    def _ordered_items(self, stage: Stage) -> Tensor:
        if self.settings.by_class:
            return self._items_by_class(stage).view(stage.epochs, -1)[stage.epoch]
        return _shuffled_items(self.loader, self.settings.hebbian, stage.layers[0], stage.epoch)

    def _items_by_class(self, stage: Stage) -> Tensor:
        """Return the items of all the shuffled epochs, sorted by class, so that a finished class never returns."""
        hebbian = self.settings.hebbian
        epochs = [_shuffled_items(self.loader, hebbian, stage.layers[0], epoch) for epoch in range(stage.epochs)]
        items = torch.cat(epochs)
        return items[self.loader.get_labels(items).argsort(stable=True)]
