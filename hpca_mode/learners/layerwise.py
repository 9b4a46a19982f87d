"""`Layerwise`, the usual network: our own layers, each of which learns from images by its local rule."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from math import ceil, prod
from typing import cast

import torch
from torch import Tensor, nn

from hpca_mode.config.base import Shape
from hpca_mode.config.settings import Settings
from hpca_mode.errors import HpcaError
from hpca_mode.layers import whitening
from hpca_mode.layers.block import Block
from hpca_mode.layers.interface import Forward, StepInfo, StepMetrics, chain
from hpca_mode.layers.population import Population
from hpca_mode.layers.rule_runner import RuleRunner
from hpca_mode.learners.batches import Batch, Batches, Stage
from hpca_mode.learners.layer_list import LayerList, iterate_outputs
from hpca_mode.learners.pair_whitening import fit_pair_whitening
from hpca_mode.learners.trainable_layers import TrainableLayers
from hpca_mode.learners.visualization import render_layers
from hpca_mode.support.seeding import make_generator
from hpca_mode.support.tensors import select_by_prefix

_LAYER_CLASSES = {"conv": Block, "local": Block, "dense": Block, "population": Population}
#: `network.whiten` estimates its covariance from about this many patches for each input of a unit.
_WHITENING_PATCHES_PER_INPUT = 100
_MAX_WHITENING_IMAGES = 5000


class Layerwise(LayerList):
    """Our own layers, trained one after another or all at once, with no signal from a layer to those below it."""

    #: It is an `nn.ModuleList`. This annotation gives the types of its entries.
    layers: Sequence[Block | Population]

    @classmethod
    def validate(cls, settings: Settings) -> None:
        if any(layer.whiten for layer in settings.layers) and settings.hebbian.schedule == "together":
            raise HpcaError(
                "network.whiten needs a layer's input to have stopped changing; set hebbian.schedule=successive"
            )
        if any(layer.whitens_pairs for layer in settings.layers[:-1]) and settings.hebbian.schedule == "together":
            raise HpcaError(
                "pair pooling is whitened once its layer has learned, which is too late for the layers above it; "
                "set hebbian.schedule=successive or pairs.whitening=none"
            )

    def build_layers(self) -> None:
        context = self.context
        weight_generator = torch.Generator().manual_seed(context.seed)
        input_shapes = self.settings.shapes(context.shape)
        layers = []
        for index, layer_settings in enumerate(self.settings.layers):
            number = index + 1
            rule = context.registry.make_rule(layer_settings.rule.name, layer_settings.rule.options)
            rule_runner = RuleRunner(rule, layer_settings.rule.name, number)
            layer_class = _LAYER_CLASSES[layer_settings.kind]
            layer = layer_class(layer_settings, input_shapes[index], rule_runner, weight_generator, context.dtype)
            rule_runner.init_state(layer.group_shapes(context.classes), make_generator(context.seed, "state", number))
            if layer_settings.whiten:
                layer.add_whitening()
            layers.append(layer)
        self.layers = cast(Sequence[Block | Population], nn.ModuleList(layers))
        self.is_linear = all(layer.rule_runner.is_linear and not layer.settings.bias for layer in self.layers)

    def trainable_copy(self) -> TrainableLayers:
        copy = self.fresh_copy()
        copy.load_model_state(self.model_state())
        return TrainableLayers(self.context, copy.layers)

    def frozen_layers(self, count: int) -> list[Forward]:
        return [layer.frozen_forward() for layer in self.layers[:count]]

    def frozen_features_before_pairs(self) -> Callable[[Tensor], Iterable[Tensor]]:
        last_layer = self.layers[-1]
        if not isinstance(last_layer, Block) or last_layer.pairs is None:
            return self.frozen_features()
        whitened_map = chain([last_layer.frozen_forward_before_pairs(), last_layer.pairs.whiten])
        layers = [*self.frozen_layers(len(self.layers) - 1), whitened_map]
        return lambda images: iterate_outputs(layers, images)

    # Learning.

    def open_stage(
        self, batches: Batches, stage: Stage, plastic: bool = True
    ) -> AbstractContextManager[Iterator[Batch]]:
        first_layer = stage.layers[0]
        if stage.epoch == 0 and self.settings.layers[first_layer].whiten:
            self._fit_whitening(batches, first_layer)
        return super().open_stage(batches, stage, plastic)

    def _fit_whitening(self, batches: Batches, layer: int) -> None:
        """Set the layer's whitening matrix from the covariance of its input patches."""
        block = cast(Block, self.layers[layer])
        assert block.whitening is not None
        lower_layers = chain(self.frozen_layers(layer))
        patches_per_image = prod(block.response_size) if block.shares_weights else 1
        patch_count = _WHITENING_PATCHES_PER_INPUT * block.whitening.shape[-1]
        image_count = min(max(batches.chunk_size, patch_count // patches_per_image), _MAX_WHITENING_IMAGES)
        items = batches.loader.epoch_order("hebbian", layer)[:image_count]
        generator = batches.augmentation_generator(layer)

        covariance = torch.zeros_like(block.whitening)
        for chunk in items.tensor_split(ceil(len(items) / batches.chunk_size)):
            inputs = lower_layers(batches.loader.load(chunk, generator))
            padded = block.normalize_and_pad(inputs, training=True, update_statistics=False)
            patches = block.extract_patches(padded).matrix
            covariance += patches.mT @ patches / (len(items) * patches_per_image)
        matrix = whitening.METHODS[block.settings.whitening](covariance, block.settings.epsilon)
        block.whitening.copy_(whitening.rescale_to_keep_energy(matrix, covariance))

    def train_step(self, views: Sequence[Tensor], step: StepInfo) -> StepMetrics | None:
        metrics: StepMetrics = {}
        for index in step.layers:
            layer = self.layers[index]
            views = layer.learn(views, step, return_outputs=index != step.layers[-1])
            if step.plastic and layer.rule_runner.last_loss is not None:
                metrics[f"loss of layer {index + 1}"] = layer.rule_runner.last_loss
        return metrics

    def finish_stage(self, batches: Batches, stage: Stage) -> None:
        layer = stage.layers[-1]
        if stage.epoch == stage.epochs - 1 and self.settings.layers[layer].whitens_pairs:
            fit_pair_whitening(cast(Block, self.layers[layer]), chain(self.frozen_layers(layer)), batches)

    # Weights.

    def weight_matrices(self) -> list[Tensor]:
        return [layer.weight for layer in self.layers]

    def kernel_matrices(self) -> list[Tensor]:
        return [_kernels_in_effect(layer) for layer in self.layers]

    def layer_kernels(self, layer: int, shape: Shape) -> list[Tensor]:
        module = self.layers[layer]
        if not isinstance(module, Population):
            return super().layer_kernels(layer, shape)
        kernels = self.kernel_matrices()[layer]
        if module.is_fully_connected:
            return [kernels]
        return [kernels[module.place == position] for position in module.place_sizes]

    def scale_kernels(self, layer: int, factors: Tensor) -> None:
        if self.layers[layer].rule_runner.has_own_linear_kernels:
            self.layers[layer].scale_kernels(factors)
        else:
            super().scale_kernels(layer, factors)

    def render_units(self) -> list[bytes]:
        return render_layers(list(self.layers), self.context.shape)

    # Saving.

    def load_model_state(self, state: dict[str, Tensor]) -> None:
        """Load the tensors. A rule's state takes the saved names and shapes, so a model opens without its rule."""
        for index, layer in enumerate(self.layers):
            rule_state = select_by_prefix(f"layers.{index}.state.", state)
            layer.rule_runner.set_state({name: tensor.to(layer.weight.device) for name, tensor in rule_state.items()})
        self.load_state_dict(state)

    def training_state(self) -> dict[str, Tensor]:
        return super().training_state() | self._stepper_state()

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        super().load_training_state(state)
        for name, tensor in self._stepper_state().items():
            tensor.copy_(state[name])

    def _stepper_state(self) -> dict[str, Tensor]:
        """Return what the layers' update steps remember, such as Adam's moments. A saved model leaves it out."""
        state = {}
        for index, layer in enumerate(self.layers):
            for name, tensor in layer.updater.named_buffers():
                state[f"stepper.{index}.{name}"] = tensor
        return state


def _kernels_in_effect(layer: Block | Population) -> Tensor:
    return layer.compute_kernels() if layer.rule_runner.has_own_linear_kernels else layer.weight
