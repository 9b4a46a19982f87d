"""`LayerList`, the base of the networks that run the `layers` of the settings, with our code or an upstream's."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from math import prod
from typing import Self

from torch import Tensor

from hpca_mode.config.base import Shape
from hpca_mode.config.layers import BlockSettings, LayerCost, LayerSettings
from hpca_mode.config.settings import Settings
from hpca_mode.layers.interface import Forward, chain
from hpca_mode.layers.population import CPU_CHUNK_SIZE
from hpca_mode.learners.base import CPU, BuildContext, Network, Trainable
from hpca_mode.learners.batches import Batch, Batches, Stage
from hpca_mode.learners.layer_controls import BlindLayers, MatchedLayers, UntrainedLayers
from hpca_mode.learners.summary import CostEstimate, ModelSummary, PairMap
from hpca_mode.support.seeding import seed_global_generators

#: The work of one learning step on one view, in forward passes.
_PASSES_PER_STEP = 2.5
#: Roughly the share of the images that a network reads if it only needs their statistics.
_UNTRAINED_IMAGE_SHARE = 0.05


def layer_groups(settings: Settings) -> list[range]:
    """Return the groups of layers that learn at the same time, in the order in which they learn."""
    depth = len(settings.layers)
    if settings.hebbian.schedule == "together":
        return [range(depth)]
    return [range(layer, layer + 1) for layer in range(depth)]


def iterate_outputs(layers: Iterable[Forward], images: Tensor) -> Iterator[Tensor]:
    """Pass the images through the layers, and yield each output. A layer runs only when its output is asked for."""
    for layer in layers:
        images = layer(images)
        yield images


def _values_per_image(layer: LayerSettings, cost: LayerCost) -> int:
    """Estimate the number of values that one image holds in memory while the layer works on it."""
    if isinstance(layer, BlockSettings):
        return 4 * cost.positions * cost.patch_size + 9 * cost.responses + cost.pair_values
    return 3 * cost.patch_size + 5 * cost.responses


def _describe_pair_map(layer: LayerSettings, input_shape: Shape) -> PairMap | None:
    """Return the map that the last layer's pair pooling reads, or None unless the readout takes that pooling whole."""
    if not isinstance(layer, BlockSettings):
        return None
    windows = layer.place_pair_windows(input_shape)
    if windows is None:
        return None
    if layer.tap and not layer.tap == len(windows.tops) == len(windows.lefts):
        return None
    return PairMap(*layer.response_size(input_shape), layer.channels, windows)


class LayerList(Network):
    """A network that is made of the `layers` of the settings, each with one weight matrix.

    A subclass implements `build_layers`, `frozen_layers`, `train_step` and `weight_matrices`. The keys of its
    `model_state` must have the form `layers.INDEX.NAME`, so that every subclass can load the models of the others.
    """

    unused_keys = "patches.images", "patches.count", "patches.steps"
    #: A network that does not learn takes its statistics from this many batches. BatchNorm multiplies the past by 0.9
    #: in each batch, so all earlier ones together would weigh 7e-10, which is below the resolution of float32.
    statistics_batches = 200

    def build_layers(self) -> None:
        """Make the layers that `self.context` describes. `from_context` has seeded the global generators."""
        raise NotImplementedError

    def frozen_layers(self, count: int) -> list[Forward]:
        """Return the first `count` layers as functions of N×C×H×W tensors. They are valid until one of them learns."""
        raise NotImplementedError

    # Planning and building.

    @classmethod
    def unused_layer_fields(cls, layer: LayerSettings) -> set[str]:
        """Return the fields of the layer that have no effect in this network."""
        return set() if layer.whiten else {"whitening", "epsilon"}

    @classmethod
    def summarize(cls, context: BuildContext) -> ModelSummary:
        settings = context.settings
        settings.check_shape(context.shape)
        layers = settings.layers
        shapes = settings.shapes(context.shape)
        costs = settings.costs(context.shape)
        only_populations = all(layer.kind == "population" for layer in layers)
        return ModelSummary(
            output_shapes=shapes[1:],
            readout_grids=[layer.tap for layer in layers],
            multiplications=[cost.multiplications for cost in costs],
            response_counts=[cost.responses for cost in costs],
            matrix_sizes=[cost.weights for cost in costs],
            values_per_image=max(map(_values_per_image, layers, costs)),
            # An update holds four copies of the weights. A convolution library may keep transformed copies too.
            weight_copies=6 if only_populations else 9,
            size_setting="local.units" if layers[0].kind == "population" else "network.channels",
            preferred_cpu_chunk_size=CPU_CHUNK_SIZE if only_populations else None,
            pair_map=_describe_pair_map(layers[-1], input_shape=shapes[-2]),
        )

    @classmethod
    def estimate_step_values(cls, context: BuildContext, images: int) -> list[int]:
        """Estimate, for each layer, the number of values that it holds in memory during a step on one view."""
        settings = context.settings
        batch_size = min(settings.hebbian.batch_size, images)
        estimates = []
        for layer, cost in zip(settings.layers, settings.costs(context.shape), strict=True):
            values = batch_size * (_values_per_image(layer, cost) + 6 * prod(context.shape))
            kernel_sets = cost.positions if layer.kind == "local" else 1
            if layer.rule.responds and isinstance(layer, BlockSettings):
                # A rule's state is unknown until it runs. Lateral weights among units or inputs are the largest likely.
                values += 6 * kernel_sets * (layer.channels**2 + cost.patch_size**2)
            if layer.whiten:
                values += 6 * kernel_sets * cost.patch_size**2
            estimates.append(values)
        return estimates

    @classmethod
    def estimate_cost(cls, context: BuildContext, summary: ModelSummary, images: int) -> CostEstimate:
        settings = context.settings
        hebbian = settings.hebbian
        images_seen: float = min(images, hebbian.count or images) * hebbian.epochs
        if not settings.plastic:
            images_seen *= _UNTRAINED_IMAGE_SHARE
        forward_passes = []
        for layer in range(summary.depth):
            # A layer also runs, frozen, while each later group of layers learns.
            later_groups = sum(layer < group[0] for group in layer_groups(settings))
            forward_passes.append(images_seen * (_PASSES_PER_STEP * settings.views + later_groups))
        return CostEstimate(
            step_values=settings.views * max(cls.estimate_step_values(context, images)),
            forward_passes=forward_passes,
            steps=images_seen * summary.depth / hebbian.batch_size,
        )

    @classmethod
    def from_context(cls, context: BuildContext) -> Self:
        network = cls(context)
        with seed_global_generators(context.seed, "start", device=CPU):
            network.build_layers()
        return network.to(context.device)

    # Learning.

    def training_stages(self) -> list[Stage]:
        if not any(layer.learns or layer.uses_data_statistics for layer in self.settings.layers):
            return []
        epochs = self.settings.hebbian.epochs
        return [Stage(layers, epoch, epochs) for layers in layer_groups(self.settings) for epoch in range(epochs)]

    def open_stage(
        self, batches: Batches, stage: Stage, plastic: bool = True
    ) -> AbstractContextManager[Iterator[Batch]]:
        """Prepare a stage, and give the inputs of its first layer.

        If `plastic` is False, no weights will change, so give only the batches that the running statistics need.
        """
        lower_layers = chain(self.frozen_layers(stage.layers[0]))
        only_last = None if plastic else self.statistics_batches
        return nullcontext(batches.image_batches(stage, only_last, lower_layers))

    def divergence_message(self, layer: int, step: int) -> str:
        rate = self.settings.layers[layer].rate
        return f"the weights of layer {layer + 1} are not finite after step {step} at rate {rate:g}; lower hebbian.rate"

    # Controls.

    def untrained_control(self) -> Trainable:
        return UntrainedLayers(self)

    def matched_control(self, learned_lengths: list[Tensor]) -> Trainable:
        return MatchedLayers(self, learned_lengths)

    def blind_control(self, batches: Batches) -> Trainable:
        noise = replace(batches, loader=batches.loader.as_gaussian_noise())
        return BlindLayers(self, twin=self.fresh_copy(), noise=noise)

    def scale_kernels(self, layer: int, factors: Tensor) -> None:
        """Multiply each of the layer's kernels by its factor. `factors` has the shape that `kernel_lengths` gives."""
        self.weight_matrices()[layer].mul_(factors)

    def copy_learned_state(self, source: Self, layers: range) -> None:
        """Copy everything that these layers of `source` have learned, but not their statistics and whitening."""
        source_state = source.model_state()
        for name, tensor in self.model_state().items():
            _, layer, attribute, *_ = name.split(".")
            if int(layer) in layers and attribute not in ("norm", "whitening", "pairs"):
                tensor.copy_(source_state[name])

    # Reading and saving.

    def frozen_features(self) -> Callable[[Tensor], Iterable[Tensor]]:
        layers = self.frozen_layers(len(self.settings.layers))
        return lambda images: iterate_outputs(layers, images)

    def layer_kernels(self, layer: int, shape: Shape) -> list[Tensor]:
        rows = self.kernel_matrices()[layer].flatten(-3)
        has_kernels_per_position = rows.ndim == 3
        return list(rows) if has_kernels_per_position else [rows]

    def training_state(self) -> dict[str, Tensor]:
        return self.model_state()

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        self.load_model_state({name: tensor for name, tensor in state.items() if name.startswith("layers.")})
