"""What the learners share whose network is a condition's `layers`, whichever code computes those."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from math import prod
from typing import Self

import torch
from torch import Tensor

from hpca_mode.config.base import Shape
from hpca_mode.config.layers import BlockSettings, Cost, PopulationSettings
from hpca_mode.config.settings import Settings
from hpca_mode.layers.interface import Forward, Step, chain
from hpca_mode.layers.population import CPU_IMAGES
from hpca_mode.learners.base import CPU, Network, Setup
from hpca_mode.learners.batches import Batch, Batches, Stage
from hpca_mode.learners.summary import CostEstimate, ModelSummary
from hpca_mode.support.seeding import global_streams


def layer_groups(settings: Settings) -> list[range]:
    """The layers that learn at the same time, in turn."""
    depth = len(settings.layers)
    return [range(depth)] if settings.hebbian.schedule == "together" else [range(n, n + 1) for n in range(depth)]


def one_after_another(steps: Iterable[Forward], images: Tensor) -> Iterator[Tensor]:
    """Each layer's output, computed when it is asked for."""
    for step in steps:
        yield (images := step(images))


def _passing(layer: BlockSettings | PopulationSettings, cost: Cost) -> int:
    """Values that one image holds while a layer works on it."""
    if isinstance(layer, BlockSettings):
        return 4 * cost.positions * cost.patch + 9 * cost.responses
    return 3 * cost.patch + 5 * cost.responses


class LayerList(Network):
    """A network of the condition's `layers`. Its controls are in `controls.py`."""

    takes_layers = True
    unused_keys = "patches.images", "patches.count", "patches.steps"
    #: BatchNorm forgets at 0.9 a batch: what came before these weighs 7e-10, below float32's resolution.
    remembered_batches = 200

    def build(self, shape: Shape, classes: int) -> None:
        """Make the layers, for images of this (C, H, W)."""
        raise NotImplementedError

    @classmethod
    def unused_fields_of(cls, layer: BlockSettings | PopulationSettings) -> set[str]:
        """Those that have no effect under this learner."""
        return set() if layer.whiten else {"whitening", "epsilon"}

    def frozen_layers(self, count: int) -> list[Forward]:
        """Each of the first layers as a function. Valid until one of them learns."""
        raise NotImplementedError

    @classmethod
    def for_trial(cls, setup: Setup) -> Self:
        learner = cls(setup)
        with global_streams(setup.seed, "start", device=CPU):
            learner.build(setup.shape, setup.classes)
        return learner.to(setup.device)

    def features(self, images: Tensor) -> list[Tensor]:
        return list(self.frozen_features()(images))

    @torch.no_grad()
    def learn(self, views: list[Tensor], labels: Tensor | None) -> None:
        """Of all layers at once, at their first rates."""
        self.take_batch(views, Step(labels=labels, layers=range(len(self.settings.layers))))

    @classmethod
    def outline_of(cls, setup: Setup) -> ModelSummary:
        layers = setup.settings.layers
        setup.settings.check_shape(setup.shape)
        costs, populations = setup.settings.costs(setup.shape), all(layer.kind == "population" for layer in layers)
        return ModelSummary(
            outputs=setup.settings.shapes(setup.shape)[1:],
            grids=[layer.tap for layer in layers],
            products=[cost.products for cost in costs],
            responses=[cost.responses for cost in costs],
            matrices=[cost.weights for cost in costs],
            passing=max(map(_passing, layers, costs)),
            # An update holds four copies of the weights. A convolution's library may keep transformed ones too.
            copies=6 if populations else 9,
            size_key="local.units" if layers[0].kind == "population" else "network.channels",
            cpu_images=CPU_IMAGES if populations else None,
        )

    @classmethod
    def values_by_layer(cls, setup: Setup, images: int) -> list[int]:
        """What each holds in a step, for each view."""
        settings, held = setup.settings, []
        for layer, cost in zip(settings.layers, settings.costs(setup.shape), strict=True):
            values = min(settings.hebbian.batch_size, images) * (_passing(layer, cost) + 6 * prod(setup.shape))
            if layer.rule.responds and isinstance(layer, BlockSettings):
                # A rule's state is unknown until it runs. Lateral weights among units or inputs are the largest likely.
                values += 6 * (cost.positions if layer.kind == "local" else 1) * (layer.channels**2 + cost.patch**2)
            if layer.whiten:
                values += 6 * (cost.positions if layer.kind == "local" else 1) * cost.patch**2
            held.append(values)
        return held

    @classmethod
    def effort_of(cls, setup: Setup, outline: ModelSummary, images: int) -> CostEstimate:
        settings, hebbian = setup.settings, setup.settings.hebbian
        seen = min(images, hebbian.count or images) * hebbian.epochs * (1 if settings.plastic else 0.05)
        as_input = [sum(layer < group[0] for group in layer_groups(settings)) for layer in range(outline.depth)]
        passes = [seen * (2.5 * settings.views + times) for times in as_input]
        values = settings.views * max(cls.values_by_layer(setup, images))
        return CostEstimate(values, passes, seen * outline.depth / hebbian.batch_size)

    def training_stages(self, settings: Settings) -> list[Stage]:
        if not any(layer.learns or layer.normalises for layer in settings.layers):
            return []
        epochs = settings.hebbian.epochs
        return [Stage(layers, epoch, epochs) for layers in layer_groups(settings) for epoch in range(epochs)]

    def open_stage(
        self, batches: Batches, stage: Stage, plastic: bool = True
    ) -> AbstractContextManager[Iterator[Batch]]:
        """Prepare a stage. Without `plastic`, give only the batches that the running statistics need."""
        below = chain(self.frozen_layers(stage.layers[0]))
        return nullcontext(batches.of_images(stage, None if plastic else self.remembered_batches, below))

    def copy_learned(self, twin: Self, layers: range) -> None:
        """Take all that the twin's layers have learned, and keep our own statistics and whitening."""
        learned = twin.model_state()
        for name, tensor in self.model_state().items():
            _, layer, part, *_ = name.split(".")
            if int(layer) in layers and part not in ("norm", "whitening"):
                tensor.copy_(learned[name])

    def advice_on_divergence(self, layer: int, step: int) -> str:
        rate = self.settings.layers[layer].rate
        return f"the weights of layer {layer + 1} are not finite after step {step} at rate {rate:g}; lower hebbian.rate"

    def frozen_features(self) -> Callable[[Tensor], Iterable[Tensor]]:
        steps = self.frozen_layers(len(self.settings.layers))
        return lambda images: one_after_another(steps, images)

    def layer_kernels(self, layer: int, shape: Shape) -> list[Tensor]:
        rows = self.kernel_matrices()[layer].flatten(-3)
        return list(rows) if rows.ndim == 3 else [rows]

    def scale_kernels(self, layer: int, factors: Tensor) -> None:
        """Multiply each of the layer's kernels by its factor."""
        self.weight_matrices()[layer].mul_(factors)

    def training_state(self) -> dict[str, Tensor]:
        return self.model_state()

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        self.load_model_state({name: tensor for name, tensor in state.items() if name.startswith("layers.")})
