"""The patches P of a batch, and the two products with them that a learning step needs: PWᵀ and ZᵀP.

The matrix P can be much larger than the images, so the subclasses of `PatchMatrix` build it only if it is read.
"""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, pad
from torch.nn.grad import conv2d_weight

from hpca_mode.fastpaths import compiled
from hpca_mode.fastpaths.convolution import Epilogue, FusedConvolution
from hpca_mode.fastpaths.products import matmul
from hpca_mode.layers.interface import to_channels_first, to_channels_last

#: With fewer channels, it is faster to build the patch matrix than to sum patches pixel by pixel.
_MIN_CHANNELS_TO_SUM_PIXELS = 32


class PatchMatrix:
    """Patches that are stored as a matrix, N×D, or as a stack of matrices, positions×N×D."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix

    def project(self, weight: Tensor) -> Tensor:
        """Return PWᵀ (N×O) for the weights W (O×D)."""
        return matmul(self.matrix, weight.to(self.matrix.dtype).mT)

    def correlate(self, activity: Tensor) -> Tensor:
        """Return ZᵀP (O×D) for the activity Z (N×O)."""
        return matmul(activity.to(self.matrix.dtype).mT, self.matrix).to(activity.dtype)

    def decayed(self, activity: Tensor, decay: Tensor, weight: Tensor) -> Tensor:
        """Return ZᵀP minus each unit's `decay` (O) times its weights (O×D)."""
        return self.correlate(activity).addcmul_(decay.unsqueeze(-1), weight, value=-1)

    def sum_patches(self, rows: Tensor, starts: Tensor, factors: Tensor) -> Tensor:
        """Return a weighted sum of patches for each run of `rows`. See `View.sum_patches`."""
        return embedding_bag(rows, self.matrix.to(factors.dtype), starts, mode="sum", per_sample_weights=factors)

    def at_position(self, position: int) -> "PatchMatrix":
        """Return one matrix of a stack."""
        return PatchMatrix(self.matrix[position])

    def to_unit_length(self) -> "PatchMatrix":
        """Return the patches, each scaled to a length of 1."""
        return PatchMatrix(normalize(self.matrix, dim=-1))


class ImagePatches(PatchMatrix):
    """The patches of a sliding window. The D values of a patch run over row, column and then channel.

    Args:
        images: Images that are already padded, B×H×W×C.
        window: The height and width of a patch.
        stride: The distance between two positions.
        shared: Whether all positions share their kernels. If so, the patches form one N×D matrix. Otherwise, they form
            a stack with a B×D matrix for each position.
    """

    def __init__(self, images: Tensor, window: tuple[int, int], stride: int = 1, shared: bool = True) -> None:
        self._images = images
        self._window = window
        self._stride = stride
        self._shared = shared
        windows = images.unfold(1, window[0], stride).unfold(2, window[1], stride)
        #: A view of the images that holds each position's patch, B×rows×columns×k×k×C.
        self.windows = windows.permute(0, 1, 2, 4, 5, 3)

    @cached_property
    def matrix(self) -> Tensor:  # type: ignore[override]
        return self.as_rows(self.windows.flatten(3))

    def as_rows(self, maps: Tensor) -> Tensor:
        """Rearrange values at each position (B×rows×columns×F) into the layout of `matrix`."""
        if self._shared:
            return maps.flatten(0, 2)
        return maps.flatten(1, 2).transpose(0, 1)

    def as_maps(self, rows: Tensor) -> Tensor:
        """Rearrange values in the layout of `matrix` into B×rows×columns×F. This is the inverse of `as_rows`."""
        if not self._shared:
            rows = rows.transpose(0, 1)
        return rows.reshape(*self.windows.shape[:3], -1)

    def project(self, weight: Tensor) -> Tensor:
        if self._try_fused_convolution(weight):
            return self._convolution.respond(weight).flatten(0, 2)
        return super().project(weight)

    def correlate(self, activity: Tensor) -> Tensor:
        if not (activity.ndim == 2 and self._try_fused_convolution(activity)):
            return super().correlate(activity)
        if self._convolution.uses_winograd:
            return self._convolution.correlate(activity)
        # ZᵀP is the gradient of a convolution's weights, which torch computes without building P.
        images = to_channels_first(self._images)
        weight_shape = (activity.shape[1], images.shape[1], *self._window)
        correlation = conv2d_weight(images, weight_shape, to_channels_first(self.as_maps(activity)), self._stride)
        return to_channels_last(correlation).flatten(1)

    def decayed(self, activity: Tensor, decay: Tensor, weight: Tensor) -> Tensor:
        if self._try_fused_convolution(activity, decay, weight) and self._convolution.uses_winograd:
            return self._convolution.correlate(activity, decay, weight)
        return super().decayed(activity, decay, weight)

    def sum_patches(self, rows: Tensor, starts: Tensor, factors: Tensor) -> Tensor:
        _, height, width, channels = self._images.shape
        if not self._shared or channels < _MIN_CHANNELS_TO_SUM_PIXELS:
            return super().sum_patches(rows, starts, factors)
        # Each pixel of the window is summed on its own, straight from the images.
        pixels = PatchMatrix(self._images.reshape(-1, channels).to(factors.dtype))
        pixel_numbers = torch.arange(len(pixels.matrix), device=rows.device).view(-1, height, width, 1)
        numbers_by_patch = ImagePatches(pixel_numbers, self._window, self._stride).matrix[rows]
        return torch.cat([pixels.sum_patches(numbers, starts, factors) for numbers in numbers_by_patch.T], dim=1)

    def try_fused_response(self, weight: Tensor, epilogue: Epilogue) -> Tensor | None:
        """Return PWᵀ as B×rows×columns×O after the epilogue, or None if the C routine cannot compute it."""
        return self._convolution.respond(weight, epilogue) if self._try_fused_convolution(weight) else None

    def _try_fused_convolution(self, *operands: Tensor) -> bool:
        _, rows, columns, height, width, _ = self.windows.shape
        is_square_convolution = self._shared and rows * columns > 1 and height == width
        return is_square_convolution and compiled.try_use("convolution", self._images, *operands)

    @cached_property
    def _convolution(self) -> FusedConvolution:
        return FusedConvolution(self._images, side=self.windows.shape[3], stride=self._stride)


class WhitenedPatches(PatchMatrix):
    """The patches PA, for a whitening matrix A (D×D). Both products apply A to their O×D side, which is smaller."""

    def __init__(self, source: PatchMatrix, whitening: Tensor) -> None:
        self._source = source
        self._whitening = whitening

    @cached_property
    def matrix(self) -> Tensor:  # type: ignore[override]
        return self._source.project(self._whitening.mT)

    def project(self, weight: Tensor) -> Tensor:
        return self._source.project(weight @ self._whitening.mT)

    def correlate(self, activity: Tensor) -> Tensor:
        return self._source.correlate(activity) @ self._whitening


class PatchesWithBiasInput(PatchMatrix):
    """Patches with a constant 1 appended to each, so that the last column of the weights acts as a bias."""

    def __init__(self, source: PatchMatrix) -> None:
        self._source = source

    @cached_property
    def matrix(self) -> Tensor:  # type: ignore[override]
        return pad(self._source.matrix, (0, 1), value=1)

    def project(self, weight: Tensor) -> Tensor:
        bias = weight[..., -1].unsqueeze(-2)
        return self._source.project(weight[..., :-1]) + bias

    def correlate(self, activity: Tensor) -> Tensor:
        return torch.cat([self._source.correlate(activity), activity.sum(-2).unsqueeze(-1)], -1)
