"""`TrainableLayers`: our own layers with their weights as parameters, for fine-tuning by backpropagation."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from hpca_mode.layers.block import Block
from hpca_mode.layers.interface import Forward
from hpca_mode.layers.population import Population
from hpca_mode.learners.base import BuildContext
from hpca_mode.learners.layer_list import LayerList, iterate_outputs


class TrainableLayers(LayerList):
    """A network whose features follow its weights as an optimizer changes them. No rule learns in it.

    Args:
        context: What the layers were built from.
        layers: A `ModuleList` of layers that nothing else uses. Their weights and biases become parameters.
    """

    def __init__(self, context: BuildContext, layers: Sequence[Block | Population]) -> None:
        super().__init__(context)
        self.layers = layers
        for layer in layers:
            for name, tensor in zip(("weight", "bias"), layer.learned_tensors(), strict=False):
                setattr(layer, name, nn.Parameter(tensor))

    def frozen_layers(self, count: int) -> list[Forward]:
        return [partial(self._run_layer, layer) for layer in self.layers[:count]]

    def frozen_features_before_pairs(self) -> Callable[[Tensor], Iterable[Tensor]]:
        last_layer = self.layers[-1]
        if not isinstance(last_layer, Block) or last_layer.pairs is None:
            return self.frozen_features()
        layers = self.frozen_layers(len(self.layers) - 1)
        layers.append(partial(self._compute_whitened_map, last_layer))
        return lambda images: iterate_outputs(layers, images)

    def _run_layer(self, layer: Block | Population, images: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return layer(images, training=self.uses_batch_statistics)
        return layer.frozen_forward()(images)

    def _compute_whitened_map(self, block: Block, images: Tensor) -> Tensor:
        assert block.pairs is not None
        if torch.is_grad_enabled():
            return block.pairs.whiten(block.forward_before_pairs(images, training=self.uses_batch_statistics))
        return block.pairs.whiten(block.frozen_forward_before_pairs()(images))
