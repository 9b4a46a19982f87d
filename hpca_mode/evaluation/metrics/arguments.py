"""The arguments that a measure can ask for. Their names are public: users write them in their own measures."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from hpca_mode.config.base import Shape
from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.errors import HpcaError
from hpca_mode.evaluation.metrics.layer_features import LayerFeatureCache
from hpca_mode.evaluation.scored_images import ScoredImages


class MeasureArguments:
    """The possible arguments of one measurement. A measure's parameter gets the attribute that has its name.

    Each is computed only if the measure asks for it. All tensors are on the CPU.

    Args:
        cache: The features of the condition that is measured.
        spec: The measurement.
        seed: The trial's seed.
        other_cache: The features of the condition that the evaluation's `to` names, if it has that key.
        rdms: The measured dissimilarities between the images, subjects × pairs, if the evaluation has `rdm`.

    Attributes:
        shape: An image's (C, H, W).
        seed: The trial's seed.
    """

    def __init__(
        self,
        cache: LayerFeatureCache,
        spec: EvalSpec,
        seed: int,
        other_cache: LayerFeatureCache | None = None,
        rdms: Tensor | None = None,
    ) -> None:
        self.shape: Shape = cache.encoder.shape
        self.seed = seed
        self.rdms = rdms
        self._cache = cache
        self._spec = spec
        self._other_cache = other_cache

    @cached_property
    def _scored_images(self) -> ScoredImages:
        return ScoredImages(self._cache.split, self._spec.images)

    @property
    def features(self) -> Tensor:
        """The layer's features, with a row for each image."""
        return self._cache.features(self._spec)

    @property
    def other(self) -> Tensor:
        """The same layer's features in the condition that `to` names."""
        assert self._other_cache is not None
        layer = self._spec.layer
        other_depth = self._other_cache.encoder.summary.depth
        if layer is not None and layer > other_depth:
            raise HpcaError(f"layer {layer} cannot be compared with {self._spec.to}, whose last layer is {other_depth}")
        return self._other_cache.features(self._spec)

    @property
    def labels(self) -> Tensor:
        """The class of each image."""
        return self._scored_images.labels

    @property
    def images(self) -> Tensor:
        """The images' pixels, as N×C×H×W in [0, 1]."""
        return torch.cat([pixels for _, pixels in self._scored_images.batches()])

    @property
    def kernels(self) -> list[Tensor]:
        """Matrices with a row for each of the layer's kernels: one, or one per position if weights are not shared."""
        layer_index = self._cache.layer_number(self._spec) - 1
        matrices = self._cache.encoder.learner.layer_kernels(layer_index, self.shape)
        return [matrix.to("cpu", torch.float32, copy=True) for matrix in matrices]

    @property
    def responses(self) -> Callable[[Tensor], Tensor]:
        """A function from any images, as N×C×H×W in [0, 1], to the layer's whole output."""
        return self._cache.encoder.make_output_reader(self._cache.layer_number(self._spec))
