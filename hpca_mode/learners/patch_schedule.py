"""`hebbian.schedule: patches`: each layer in turn learns kernels of unit length from sampled, whitened patches."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from typing import Any, ClassVar, cast

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hpca_mode.config import layers as config
from hpca_mode.config.base import Shape
from hpca_mode.config.settings import Settings
from hpca_mode.layers import whitening
from hpca_mode.layers.block import Block
from hpca_mode.layers.interface import Reported, Step, chain
from hpca_mode.learners.base import Setup
from hpca_mode.learners.batches import Batch, Batches, Stage
from hpca_mode.learners.layer_list import layer_groups
from hpca_mode.learners.layerwise import Layerwise
from hpca_mode.learners.summary import CostEstimate, ModelSummary
from hpca_mode.support.seeding import stream


class OnPatches(Layerwise):
    fixed_fields: ClassVar[dict[str, Any]] = {"step": "unit", "decay": "linear", "whiten": False}
    unused_keys = "hebbian.epochs", "hebbian.count", "hebbian.drop_last"
    folds_at_stage_end = True

    @classmethod
    def unused_fields_of(cls, layer: config.BlockSettings | config.PopulationSettings) -> set[str]:
        return set()

    @classmethod
    def fault_in(cls, settings: Settings) -> str | None:
        for number, layer in enumerate(settings.layers, 1):
            if layer.kind == "population" or layer.response == "cosine" or layer.lateral or layer.bias:
                return (
                    f"layer {number}: hebbian.schedule=patches needs a conv, local or dense layer "
                    "with network.response=dot and network.lateral=false, and no bias"
                )
        return None

    @classmethod
    def effort_of(cls, setup: Setup, outline: ModelSummary, images: int) -> CostEstimate:
        settings, wanted, batch_size = setup.settings, setup.settings.patches, setup.settings.hebbian.batch_size
        sampled, held = min(images, wanted.images), []
        for layer, cost, inputs in zip(
            settings.layers, settings.costs(setup.shape), settings.shapes(setup.shape), strict=False
        ):
            groups = cost.positions if layer.kind == "local" else 1
            rows = min(sampled * cost.positions, wanted.count * groups)
            sample = 5 * sampled * prod(inputs) + 2 * rows * cost.patch + 6 * groups * cost.patch**2
            held.append(sample + 4 * batch_size * groups * (cost.patch + layer.channels))
        passes = [float(sampled * above) for above in reversed(range(outline.depth))]
        products = (2 * wanted.steps * batch_size + wanted.count) * sum(outline.matrices)
        return CostEstimate(settings.views * max(held), passes, 0, products)

    def build(self, shape: Shape, classes: int) -> None:
        super().build(shape, classes)
        for block in cast(list[Block], self.parts):
            if block.settings.rule.responds:
                block.keep_whitening(unit_patches=True)

    def training_stages(self, settings: Settings) -> list[Stage]:
        return [Stage(layers, 0, 1) for layers in layer_groups(settings)]

    def steps_in_stage(self, batches: Batches) -> int:
        return self.settings.patches.steps

    def images_in_stage(self, batches: Batches) -> int:
        return min(self.settings.patches.images, batches.inputs.epoch_size)

    def _sample(self, batches: Batches, layer: int, generator: torch.Generator) -> tuple[list[Tensor], Tensor]:
        """Standardise the layer's input by some images, and draw distinct patches: each view's, and their labels.

        A `local` layer takes all the patches of an image, one for each position.
        """
        inputs, wanted, block = batches.inputs, self.settings.patches, cast(Block, self.parts[layer])
        augmenting, viewing = batches.generators(layer)
        items, below = inputs.epoch("hebbian", layer)[: wanted.images], chain(self.frozen_layers(layer))
        parts = []
        for part in items.split(batches.chunk):
            made = batches.views.of(inputs, part, inputs.load(part, augmenting), self.settings.views, viewing)
            parts.append(list(map(below, made)))
        views = [torch.cat(view) for view in zip(*parts, strict=True)]
        del parts
        if block.norm is not None:
            variance, block.norm.running_mean = torch.var_mean(views[0], (0, 2, 3))
            block.norm.running_var = variance.nan_to_num(1)
        seen, labels = [block.patches(block.padded(view)) for view in views], inputs.labels_of(items)
        if not block.shared:
            return [patches.as_rows(patches.windows[: wanted.count].flatten(3)) for patches in seen], labels
        grid = seen[0].windows.shape[:3]
        chosen = torch.randperm(grid.numel(), generator=generator)[: wanted.count].to(inputs.device)
        where = torch.unravel_index(chosen, grid)
        return [patches.windows[where].flatten(1) for patches in seen], labels[where[0]]

    @contextmanager
    def open_stage(self, batches: Batches, stage: Stage, plastic: bool = True) -> Iterator[Iterator[Batch]]:
        """At its end, the whitening is folded into the weights, or kept apart for a rule with its own response."""
        (layer,) = stage.layers
        block, generator = cast(Block, self.parts[layer]), stream(batches.inputs.seed, "patches", layer)
        views, labels = self._sample(batches, layer, generator)
        count, matrix = views[0].shape[-2], None
        if method := whitening.METHODS.get(block.settings.whitening):
            matrix = method(views[0].mT @ views[0] / count, block.settings.epsilon)
        for part in (part for rows in views for part in rows.split(2048 if block.shared else 16, -2)):
            part.copy_(normalize(part if matrix is None else part @ matrix, dim=-1))
        weight = block.weight.flatten(-3)
        weight.copy_(normalize(weight, dim=-1))

        def drawn() -> Iterator[Batch]:
            steps = self.settings.patches.steps if plastic and block.settings.learns else 0
            for number, chosen in enumerate(batches.of_samples(labels[:count], steps, generator)):
                chosen = chosen.to(weight.device)
                yield Batch(number, [rows.index_select(-2, chosen) for rows in views], labels[chosen])

        yield drawn()
        if matrix is not None and block.whitening is not None:
            block.whitening.copy_(matrix)
        elif matrix is not None:
            weight.copy_(weight @ matrix)

    def take_batch(self, views: Sequence[Tensor], step: Step) -> Reported | None:
        return super().take_batch(views, replace(step, sampled=True))
