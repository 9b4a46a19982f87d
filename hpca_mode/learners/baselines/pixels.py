"""The baseline `pixels`, whose features are the preprocessed images themselves."""

from collections.abc import Callable
from math import prod
from typing import Self

from torch import Tensor

from hpca_mode.learners.base import BuildContext
from hpca_mode.learners.baselines.base import Baseline
from hpca_mode.learners.summary import ModelSummary


class Pixels(Baseline):
    """A network of one layer, which passes its input on."""

    @classmethod
    def summarize(cls, context: BuildContext) -> ModelSummary:
        return ModelSummary(
            output_shapes=[context.shape],
            readout_grids=[0],
            multiplications=[0],
            response_counts=[prod(context.shape)],
            matrix_sizes=[],
            values_per_image=prod(context.shape),
            weight_copies=0,
            size_setting="--image-size",
        )

    @classmethod
    def from_context(cls, context: BuildContext) -> Self:
        return cls(context)

    def frozen_features(self) -> Callable[[Tensor], list[Tensor]]:
        return lambda images: [images.clone()]  # A readout may overwrite its features.
