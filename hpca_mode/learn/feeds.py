"""What the learning loop is fed in one stage: batches of images, or of sampled and whitened patches."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hpca_mode.layers import whitening
from hpca_mode.layers.block import Block
from hpca_mode.layers.interface import Learner, chain
from hpca_mode.layers.network import Network
from hpca_mode.learn.augmentation import shift
from hpca_mode.learn.inputs import Inputs
from hpca_mode.spec.settings import Settings
from hpca_mode.support.seeding import stream

#: With learning off, only BatchNorm's averages move, and they forget at 0.9 a batch: what came before
#: the last 200 batches weighs 7e-10, below float32's resolution.
REMEMBERED_BATCHES = 200
_WHITENINGS = {"eigen": whitening.by_eigendecomposition, "learned": whitening.by_decorrelation}


class Stage(NamedTuple):
    """One pass of some layers over the data."""

    layers: range
    epoch: int


class Batch(NamedTuple):
    #: Counted from the start of the stage.
    number: int
    views: list[Tensor]
    labels: Tensor | None


@dataclass(frozen=True)
class Feed:
    inputs: Inputs
    settings: Settings
    #: Images that the frozen layers below take at a time.
    chunk: int

    def _order(self, stage: Stage) -> Tensor:
        hebbian = self.settings.hebbian
        whole = hebbian.batch_size if hebbian.drop_last else 1
        return self.inputs.epoch("hebbian", stage.layers[0], stage.epoch, drop_to=whole)[: hebbian.count]

    @property
    def steps(self) -> int:
        """Batches in a stage."""
        if self.settings.on_patches:
            return self.settings.patches.steps
        return -(-len(self._order(Stage(range(1), 0))) // self.settings.hebbian.batch_size)

    def _views(self, images: Tensor, generator: torch.Generator, count: int) -> list[Tensor]:
        if count == 1:
            return [images]
        reach = self.settings.hebbian.shift
        offsets = torch.randint(-reach, reach + 1, (len(images), 2), generator=generator, device=images.device)
        return [images, shift(images, offsets)]

    def _images(self, network: Learner, stage: Stage, plastic: bool) -> Iterator[Batch]:
        inputs, size, first = self.inputs, self.settings.hebbian.batch_size, stage.layers[0]
        drawn, moved = (
            stream(inputs.seed, use, first, stage.epoch, device=inputs.device) for use in ("augmentation", "views")
        )
        below, number = chain(network.frozen(first)), 0
        to_come = self.steps * (self.settings.hebbian.epochs - stage.epoch)
        needed, views = (0, self.settings.views) if plastic else (to_come - REMEMBERED_BATCHES, 1)
        # The frozen layers below take several batches at a time, which is faster and changes nothing.
        for items in self._order(stage).split(size * max(1, self.chunk // size)):
            images = inputs.load(items, drawn)
            if number + len(items) // size < needed:
                number += len(items) // size
                continue
            parts = [below(view).split(size) for view in self._views(images, moved, views)]
            for part, *batch in zip(items.split(size), *parts, strict=True):
                yield Batch(number, batch, inputs.labels_of(part) if self.settings.supervised else None)
                number += 1

    def _sample(self, network: Network, layer: int, generator: torch.Generator) -> tuple[list[Tensor], Tensor]:
        """Standardise the layer's input by some images, and draw distinct patches: each view's, and their labels.

        A `local` layer takes all the patches of an image, one for each position.
        """
        inputs, wanted, block = self.inputs, self.settings.patches, cast(Block, network.parts[layer])
        drawn, moved = (stream(inputs.seed, use, layer, device=inputs.device) for use in ("augmentation", "views"))
        items, below = inputs.epoch("hebbian", layer)[: wanted.images], chain(network.frozen(layer))
        parts = (self._views(inputs.load(part, drawn), moved, self.settings.views) for part in items.split(self.chunk))
        views = [torch.cat(view) for view in zip(*(list(map(below, part)) for part in parts), strict=True)]
        if block.norm is not None:
            variance, block.norm.running_mean = torch.var_mean(views[0], (0, 2, 3))
            block.norm.running_var = variance.nan_to_num(1)
        seen, labels = [block.patches(block.padded(view)) for view in views], inputs.labels_of(items)
        if not block.shared:
            return [one.as_rows(one.windows[: wanted.count].flatten(3)) for one in seen], labels
        grid = seen[0].windows.shape[:3]
        chosen = torch.randperm(grid.numel(), generator=generator)[: wanted.count].to(inputs.device)
        where = torch.unravel_index(chosen, grid)
        return [one.windows[where].flatten(1) for one in seen], labels[where[0]]

    @contextmanager
    def _patches(self, network: Network, layer: int, plastic: bool) -> Iterator[Iterator[Batch]]:
        """The layer learns rows of unit length on whitened patches. The whitening is then folded into them."""
        block, generator = cast(Block, network.parts[layer]), stream(self.inputs.seed, "patches", layer)
        views, labels = self._sample(network, layer, generator)
        count, matrix = views[0].shape[-2], None
        if method := _WHITENINGS.get(block.settings.whitening):
            matrix = method(views[0].mT @ views[0] / count, block.settings.epsilon)
        for part in (part for rows in views for part in rows.split(2048 if block.shared else 16, -2)):
            part.copy_(normalize(part if matrix is None else part @ matrix, dim=-1))
        weight = block.weight.flatten(-3)
        weight.copy_(normalize(weight, dim=-1))

        def batches() -> Iterator[Batch]:
            for number in range(self.steps if plastic and block.settings.learns else 0):
                chosen = torch.randint(count, (self.settings.hebbian.batch_size,), generator=generator)
                chosen = chosen.to(weight.device)
                yield Batch(number, [rows.index_select(-2, chosen) for rows in views], labels[chosen])

        yield batches()
        if matrix is not None:
            weight.copy_(weight @ matrix)

    @contextmanager
    def batches(self, network: Learner, stage: Stage, plastic: bool) -> Iterator[Iterator[Batch]]:
        """Without `plastic`, only the batches that the normalisation statistics need."""
        if self.settings.on_patches:
            with self._patches(cast(Network, network), stage.layers[0], plastic) as batches:
                yield batches
        else:
            yield self._images(network, stage, plastic)
