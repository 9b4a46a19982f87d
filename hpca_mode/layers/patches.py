"""The patches P of a batch, and the two products that a learning step takes with them."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from hpca_mode.fastpaths import compiled
from hpca_mode.fastpaths.convolution import Convolution
from hpca_mode.fastpaths.products import product


class PatchRows:
    """Patches that are already a matrix, N×D or positions×N×D."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix

    def products(self, weight: Tensor) -> Tensor:
        """PWᵀ."""
        return product(self.matrix, weight.to(self.matrix.dtype).mT)

    def correlate(self, activity: Tensor) -> Tensor:
        """ZᵀP."""
        return product(activity.to(self.matrix.dtype).mT, self.matrix).to(activity.dtype)

    def decayed(self, activity: Tensor, decay: Tensor, weight: Tensor) -> Tensor:
        """ZᵀP, less each unit's `decay` times its weights."""
        return self.correlate(activity).addcmul_(decay.unsqueeze(-1), weight, value=-1)


class Patches(PatchRows):
    """From padded B×H×W×C images. A patch's D values run over row, column and then channel.

    Shared kernels see one N×D matrix; position-specific kernels see one B×D matrix a position.
    """

    def __init__(self, images: Tensor, window: tuple[int, int], stride: int = 1, shared: bool = True) -> None:
        self.images, self.shared = images, shared
        #: A B×H×W×k×k×C view.
        self.windows = images.unfold(1, window[0], stride).unfold(2, window[1], stride).permute(0, 1, 2, 4, 5, 3)
        self.stride = stride

    def _is_fused(self, *others: Tensor) -> bool:
        _, rows, columns, height, width, _ = self.windows.shape
        slides = self.shared and rows * columns > 1 and height == width
        return slides and compiled.take("convolution", self.images, *others)

    @cached_property
    def _convolution(self) -> Convolution:
        return Convolution(self.images, self.windows.shape[3], self.stride)

    @cached_property
    def matrix(self) -> Tensor:  # type: ignore[override]
        return self.as_rows(self.windows.flatten(3))

    def as_rows(self, images: Tensor) -> Tensor:
        return images.flatten(0, 2) if self.shared else images.flatten(1, 2).transpose(0, 1)

    def as_images(self, rows: Tensor) -> Tensor:
        return (rows if self.shared else rows.transpose(0, 1)).reshape(*self.windows.shape[:3], -1)

    def products(self, weight: Tensor) -> Tensor:
        return self._convolution.respond(weight).flatten(0, 2) if self._is_fused(weight) else super().products(weight)

    def correlate(self, activity: Tensor) -> Tensor:
        if activity.ndim == 2 and self._is_fused(activity) and self._convolution.winograd:
            return self._convolution.correlate(activity)
        return super().correlate(activity)

    def decayed(self, activity: Tensor, decay: Tensor, weight: Tensor) -> Tensor:
        if self._is_fused(activity, decay, weight) and self._convolution.winograd:
            return self._convolution.correlate(activity, decay, weight)
        return super().decayed(activity, decay, weight)


class Whitened(PatchRows):
    """PA. Both products go through the O×D side, so PA is written out only for a rule that reads it."""

    def __init__(self, source: PatchRows, whitening: Tensor) -> None:
        self.source, self.whitening = source, whitening

    @cached_property
    def matrix(self) -> Tensor:  # type: ignore[override]
        return self.source.products(self.whitening.mT)

    def products(self, weight: Tensor) -> Tensor:
        return self.source.products(weight @ self.whitening.mT)

    def correlate(self, activity: Tensor) -> Tensor:
        return self.source.correlate(activity) @ self.whitening


class WithOne(PatchRows):
    """Each patch ends in a 1, whose weight is the bias."""

    def __init__(self, source: PatchRows) -> None:
        self.source = source

    @cached_property
    def matrix(self) -> Tensor:  # type: ignore[override]
        return pad(self.source.matrix, (0, 1), value=1)

    def products(self, weight: Tensor) -> Tensor:
        return self.source.products(weight[..., :-1]) + weight[..., -1].unsqueeze(-2)

    def correlate(self, activity: Tensor) -> Tensor:
        return torch.cat([self.source.correlate(activity), activity.sum(-2).unsqueeze(-1)], -1)


def at_unit_length(patches: PatchRows) -> PatchRows:
    return PatchRows(normalize(patches.matrix, dim=-1))
