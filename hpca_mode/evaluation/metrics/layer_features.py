"""The features that the measures of a layer read."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.data.dataset import Split
from hpca_mode.errors import Diverged
from hpca_mode.evaluation.scored_images import ScoredImages
from hpca_mode.learners.summary import Tap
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
        #: The keys are pairs of a sample size and a tap.
        self._features: dict[tuple[int | None, Tap | None], Tensor] = {}

    def layer_number(self, spec: EvalSpec) -> int:
        """Return the layer that a measurement reads, counted from 1. By default it is the last."""
        return spec.layer or self.encoder.outline.depth

    def features(self, spec: EvalSpec) -> Tensor:
        """Return the images × features table of a measurement. It is shared, so it must not be changed.

        Raises:
            Diverged: If any feature is not finite.
        """
        tap = self._tap(spec)
        if (spec.images, tap) not in self._features:
            self._features.clear()  # Free the previous pass's tables before the next ones are allocated.
            other_taps = [self._tap(other) for other in self._specs if other.images == spec.images]
            self._compute(spec.images, taps=list(dict.fromkeys([tap, *other_taps])))
        return self._features[spec.images, tap]

    def _tap(self, spec: EvalSpec) -> Tap | None:
        return self.encoder.outline.tap(self.layer_number(spec), spec.grid)

    def _compute(self, sample_size: int | None, taps: list[Tap | None]) -> None:
        images = ScoredImages(self.split, sample_size)
        read_layers = self.encoder.layer_reader(taps)
        tables = [torch.empty(len(images.labels), self.encoder.outline.width(tap)) for tap in taps]
        for positions, pixels in images.batches():
            for table, features in zip(tables, read_layers(pixels), strict=True):
                if not features.isfinite().all():
                    raise Diverged("a layer's features are not finite; lower hebbian.rate or network.power")
                table[positions] = features
        self._features = {(sample_size, tap): table for tap, table in zip(taps, tables, strict=True)}
