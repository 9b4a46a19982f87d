"""The patches P of a batch, and the two products that a learning step takes with them."""

from functools import cached_property

import torch
from torch import Tensor

from hpca_mode.networks.winograd import RowSpectrum


def suits_winograd(images: Tensor, kernel: int) -> bool:
    """Narrow layers spend more on the transforms than they save; cuDNN makes its own choice."""
    return kernel == 3 and images.shape[3] >= 64 and images.dtype == torch.float32 and images.is_cpu


class Patches:
    """From padded B×H×W×C images. A patch's D values run over row, column and then channel.

    Shared kernels see one N×D matrix; position-specific kernels see one B×D matrix a position.
    """

    def __init__(self, images: Tensor, kernel: int, shared: bool = True) -> None:
        self.images, self.kernel, self.shared = images, kernel, shared
        self._spectrum = RowSpectrum(images) if shared and suits_winograd(images, kernel) else None

    @property
    def windows(self) -> Tensor:
        """A B×H×W×k×k×C view."""
        return self.images.unfold(1, self.kernel, 1).unfold(2, self.kernel, 1).permute(0, 1, 2, 4, 5, 3)

    @cached_property
    def matrix(self) -> Tensor:
        return self.as_rows(self.windows.flatten(3))

    def as_rows(self, images: Tensor) -> Tensor:
        return images.flatten(0, 2) if self.shared else images.flatten(1, 2).transpose(0, 1)

    def respond(self, weight: Tensor) -> Tensor:
        """PWᵀ, as B×H×W×O images."""
        rows = self._spectrum.respond(weight) if self._spectrum else self.matrix @ weight.to(self.images.dtype).mT
        return (rows if self.shared else rows.transpose(0, 1)).reshape(*self.windows.shape[:3], -1)

    def correlate(self, activity: Tensor) -> Tensor:
        """ZᵀP."""
        if self._spectrum:
            return self._spectrum.correlate(activity)
        return (activity.to(self.images.dtype).mT @ self.matrix).to(activity.dtype)


class PatchRows(Patches):
    """Patches that are already an N×D matrix."""

    def __init__(self, rows: Tensor) -> None:
        super().__init__(rows[:, None, None], kernel=1)
