"""The features that the measures of a layer read."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.data.split import Split
from hpca_mode.errors import DivergenceError
from hpca_mode.evaluation.scored_images import ScoredImages
from hpca_mode.learners.summary import PooledLayer
from hpca_mode.training.encoder import Encoder


class LayerFeatureCache:
    """One encoder's features of a sample of the test images, layer by layer, on the CPU.

    One pass over the images computes the layers of all the measurements that have the same sample size. Only the
    features of the latest pass are kept.

    Args:
        encoder: The frozen network.
        split: The test images.
        specs: The measurements that will be asked for.
    """

    def __init__(self, encoder: Encoder, split: Split, specs: Sequence[EvalSpec]) -> None:
        self.encoder = encoder
        self.split = split
        self._specs = specs
        #: The keys are pairs of a sample size and a layer.
        self._features: dict[tuple[int | None, PooledLayer | None], Tensor] = {}

    def layer_number(self, spec: EvalSpec) -> int:
        """Return the layer that a measurement reads, counted from 1. By default it is the last."""
        return spec.layer or self.encoder.summary.depth

    def features(self, spec: EvalSpec) -> Tensor:
        """Return the images × features table of a measurement. It is shared, so it must not be changed.

        Raises:
            DivergenceError: If any feature is not finite.
        """
        pooled_layer = self._pooled_layer(spec)
        if (spec.images, pooled_layer) not in self._features:
            self._features.clear()  # Free the previous pass's tables before the next ones are allocated.
            other_layers = [self._pooled_layer(other) for other in self._specs if other.images == spec.images]
            self._compute(spec.images, pooled_layers=list(dict.fromkeys([pooled_layer, *other_layers])))
        return self._features[spec.images, pooled_layer]

    def _pooled_layer(self, spec: EvalSpec) -> PooledLayer | None:
        return self.encoder.summary.pooled_layer(self.layer_number(spec), spec.grid)

    def _compute(self, sample_size: int | None, pooled_layers: list[PooledLayer | None]) -> None:
        images = ScoredImages(self.split, sample_size)
        read_layers = self.encoder.make_layer_reader(pooled_layers)
        widths = [self.encoder.summary.feature_count(pooled_layer) for pooled_layer in pooled_layers]
        tables = [torch.empty(len(images.labels), width) for width in widths]
        for positions, pixels in images.batches():
            for table, features in zip(tables, read_layers(pixels), strict=True):
                if not features.isfinite().all():
                    raise DivergenceError("a layer's features are not finite; lower hebbian.rate or network.power")
                table[positions] = features
        for pooled_layer, table in zip(pooled_layers, tables, strict=True):
            self._features[sample_size, pooled_layer] = table
