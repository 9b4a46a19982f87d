"""`SampledPatchLayerwise`, the network of `hebbian.schedule: patches`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from math import prod
from typing import Any, ClassVar, cast

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hpca_mode.config.layers import BlockSettings, LayerSettings
from hpca_mode.config.settings import Settings
from hpca_mode.errors import HpcaError
from hpca_mode.layers import whitening
from hpca_mode.layers.block import Block
from hpca_mode.layers.interface import StepInfo, StepMetrics, chain
from hpca_mode.learners.base import BuildContext
from hpca_mode.learners.batches import Batch, Batches, Stage
from hpca_mode.learners.layer_list import layer_groups
from hpca_mode.learners.layerwise import Layerwise
from hpca_mode.learners.summary import CostEstimate, ModelSummary
from hpca_mode.support.seeding import make_generator


class SampledPatchLayerwise(Layerwise):
    """Our own layers, which learn one after another from a fixed sample of patches.

    Each layer has one stage. It samples patches of the layer's input, whitens them, and scales them and the kernels to
    unit length. The rule then learns from batches of these patches. At the end, the whitening is folded into the
    weights, unless the rule has its own response and so needs it kept apart.

    Sampled patches have the shape patches×inputs. In a `local` layer, they are positions×patches×inputs.
    """

    fixed_fields: ClassVar[dict[str, Any]] = {"step": "unit", "decay": "linear", "whiten": False}
    unused_keys = "hebbian.epochs", "hebbian.count", "hebbian.drop_last"
    samples_patches = True

    @classmethod
    def unused_layer_fields(cls, layer: LayerSettings) -> set[str]:
        return set()

    @classmethod
    def validate(cls, settings: Settings) -> None:
        for number, layer in enumerate(settings.layers, start=1):
            if layer.kind == "population" or layer.response == "cosine" or layer.lateral or layer.bias:
                raise HpcaError(
                    f"layer {number}: hebbian.schedule=patches needs a conv, local or dense layer "
                    "with network.response=dot and network.lateral=false, and no bias"
                )

    @classmethod
    def estimate_cost(cls, context: BuildContext, summary: ModelSummary, images: int) -> CostEstimate:
        settings = context.settings
        batch_size = settings.hebbian.batch_size
        sampled_images = min(images, settings.patches.images)
        input_shapes = settings.shapes(context.shape)[:-1]
        step_values = []
        for layer, cost, input_shape in zip(settings.layers, settings.costs(context.shape), input_shapes, strict=True):
            kernel_sets = cost.positions if layer.kind == "local" else 1
            patch_count = min(sampled_images * cost.positions, settings.patches.count * kernel_sets)
            input_values = 5 * sampled_images * prod(input_shape)
            patch_values = 2 * patch_count * cost.patch_size
            whitening_values = 6 * kernel_sets * cost.patch_size**2
            batch_values = 4 * batch_size * kernel_sets * (cost.patch_size + layer.channels)
            step_values.append(input_values + patch_values + whitening_values + batch_values)
        products_per_weight = 2 * settings.patches.steps * batch_size + settings.patches.count
        return CostEstimate(
            step_values=settings.views * max(step_values),
            # A layer runs on the sampled images once for each layer above it.
            forward_passes=[float(sampled_images * layers_above) for layers_above in reversed(range(summary.depth))],
            steps=0,
            extra_multiplications=products_per_weight * sum(summary.matrix_sizes),
        )

    def build_layers(self) -> None:
        super().build_layers()
        for block in cast(Sequence[Block], self.layers):
            if block.settings.rule.responds:
                block.add_whitening(unit_patches=True)

    def training_stages(self) -> list[Stage]:
        return [Stage(layers, epoch=0, epochs=1) for layers in layer_groups(self.settings)]

    def steps_in_stage(self, batches: Batches) -> int:
        return self.settings.patches.steps

    def images_in_stage(self, batches: Batches) -> int:
        return min(self.settings.patches.images, batches.loader.epoch_size)

    @contextmanager
    def open_stage(self, batches: Batches, stage: Stage, plastic: bool = True) -> Iterator[Iterator[Batch]]:
        """Sample and whiten the layer's patches, give batches of them, and store the whitening on exit."""
        (layer,) = stage.layers
        block = cast(Block, self.layers[layer])
        generator = make_generator(batches.loader.seed, "patches", layer)
        views, labels = self._sample_patches(batches, layer, generator)
        whitening_matrix = _fit_whitening(views[0], block.settings)
        for patches in views:
            _whiten_and_normalize_in_place(patches, whitening_matrix)
        weight = block.weight.flatten(-3)
        weight.copy_(normalize(weight, dim=-1))

        steps = self.settings.patches.steps if plastic and block.settings.learns else 0
        patch_batches = _patch_batches(views, labels, batches.patch_indices(labels, steps, generator))
        yield islice(patch_batches, stage.steps_done, None)

        if whitening_matrix is None:
            return
        if block.whitening is not None:
            block.whitening.copy_(whitening_matrix)
        else:
            weight.copy_(weight @ whitening_matrix)

    def train_step(self, views: Sequence[Tensor], step: StepInfo) -> StepMetrics | None:
        return super().train_step(views, replace(step, sampled=True))

    def _sample_patches(self, batches: Batches, layer: int, generator: torch.Generator) -> tuple[list[Tensor], Tensor]:
        """Return distinct patches of the layer's input, for each view, and their labels.

        The layer's normalisation statistics are first set from the sampled images.
        """
        block = cast(Block, self.layers[layer])
        count = self.settings.patches.count
        items = batches.loader.epoch_order("hebbian", layer)[: self.settings.patches.images]
        views = self._layer_inputs(batches, layer, items)
        if block.norm is not None:
            variance, mean = torch.var_mean(views[0], dim=(0, 2, 3))
            block.norm.running_mean = mean
            block.norm.running_var = variance.nan_to_num(1)
        patches_by_view = [block.extract_patches(block.normalize_and_pad(view)) for view in views]
        labels = batches.loader.get_labels(items)

        if not block.shares_weights:  # A `local` layer takes all the patches of an image, one for each position.
            rows = [patches.as_rows(patches.windows[:count].flatten(3)) for patches in patches_by_view]
            return rows, labels[:count]
        grid = patches_by_view[0].windows.shape[:3]
        chosen = torch.randperm(grid.numel(), generator=generator)[:count].to(batches.loader.device)
        image, row, column = torch.unravel_index(chosen, grid)
        return [patches.windows[image, row, column].flatten(1) for patches in patches_by_view], labels[image]

    def _layer_inputs(self, batches: Batches, layer: int, items: Tensor) -> list[Tensor]:
        """Return each view of these images after the layers below this one, as N×C×H×W."""
        augmentation_generator = batches.augmentation_generator(layer)
        view_generator = batches.view_generator(layer)
        lower_layers = chain(self.frozen_layers(layer))
        outputs_by_chunk = []
        for chunk in items.split(batches.chunk_size):
            images = batches.loader.load(chunk, augmentation_generator)
            views = batches.view_maker.make_views(batches.loader, chunk, images, self.settings.views, view_generator)
            outputs_by_chunk.append([lower_layers(view) for view in views])
        return [torch.cat(view_chunks) for view_chunks in zip(*outputs_by_chunk, strict=True)]


def _fit_whitening(patches: Tensor, layer: BlockSettings) -> Tensor | None:
    """Return the matrix that whitens the patches, or None if the layer does not whiten."""
    method = whitening.METHODS.get(layer.whitening)
    if method is None:
        return None
    covariance = patches.mT @ patches / patches.shape[-2]
    return method(covariance, layer.epsilon)


def _whiten_and_normalize_in_place(patches: Tensor, whitening_matrix: Tensor | None) -> None:
    """Whiten each patch and scale it to unit length, a few at a time, so that the sample is never held twice."""
    has_positions = patches.ndim == 3
    for chunk in patches.split(16 if has_positions else 2048, dim=-2):
        whitened = chunk if whitening_matrix is None else chunk @ whitening_matrix
        chunk.copy_(normalize(whitened, dim=-1))


def _patch_batches(views: list[Tensor], labels: Tensor, batch_indices: Iterator[Tensor]) -> Iterator[Batch]:
    for number, indices in enumerate(batch_indices):
        indices = indices.to(views[0].device)
        yield Batch(number, [patches.index_select(-2, indices) for patches in views], labels[indices])
