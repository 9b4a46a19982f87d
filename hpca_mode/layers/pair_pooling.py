"""Pair pooling: the mean product of every two channels, over each of a few windows of a map.

Energy pooling keeps each unit's mean square. Pair pooling keeps the whole matrix of which those are the diagonal:

    u = A (y − μ)         y holds the d channels at one position, and A whitens them
    M = Σ u uᵀ            summed over the positions of a window
    M / ‖M‖               the output at that window, where ‖M‖ is the Frobenius norm

M is symmetric, so the output has its d(d + 1)/2 entries on and above the diagonal, in the order of `triu_indices`.
They usually far outnumber the values of the map u, so a readout keeps the map and calls `pool_pairs` as it reads.
"""

from collections.abc import Iterable
from functools import lru_cache

import torch
from torch import Tensor, nn

from hpca_mode.config.pairs import PairWindows
from hpca_mode.layers import whitening
from hpca_mode.layers.interface import to_channels_first, to_channels_last

#: M is computed in bands of this many rows, each from the diagonal onwards, which skips most of its lower triangle.
_BAND_ROWS = 64


class PairPooling(nn.Module):
    """Whitens the channels of B×d×H×W maps and pools their pairs. The output is B×d(d + 1)/2×rows×columns.

    Args:
        channels: The number d of channels.
        windows: Where the windows lie.
    """

    #: The mean μ of each channel.
    mean: Tensor
    #: The symmetric d×d whitening matrix A.
    matrix: Tensor

    def __init__(self, channels: int, windows: PairWindows) -> None:
        super().__init__()
        self.windows = windows
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("matrix", torch.eye(channels))

    def forward(self, maps: Tensor) -> Tensor:
        whitened = to_channels_last(self.whiten(maps))
        return to_channels_first(pool_pairs(whitened.unsqueeze(1), self.windows))

    def whiten(self, maps: Tensor) -> Tensor:
        """Return the maps u, which have the shape B×d×H×W of the input."""
        return to_channels_first((to_channels_last(maps) - self.mean) @ self.matrix)

    def fit_by_eigendecomposition(self, batches: Iterable[Tensor], epsilon: float) -> None:
        """Set μ, and A = (C + ε)^−½, from the mean and the covariance C of all these N×d batches of positions."""
        samples = torch.cat(list(batches))
        self.mean.copy_(samples.mean(0))
        samples -= self.mean
        self.matrix.copy_(whitening.compute_by_eigendecomposition(samples.T @ samples / len(samples), epsilon))

    def fit_online(self, batches: Iterable[Tensor], epsilon: float, steps: int) -> None:
        """Learn μ and A from a stream of `steps` N×d batches of positions, by local updates alone."""
        mean, matrix = whitening.learn_from_stream(batches, epsilon, steps)
        self.mean.copy_(mean)
        self.matrix.copy_(matrix)


def pool_pairs(maps: Tensor, windows: PairWindows) -> Tensor:
    """Return M/‖M‖ for each window of whitened maps. The result is differentiable, and 0 where a window is all 0.

    Args:
        maps: The maps u of each view of each image, B×views×H×W×d. A second view is the mirror image's.
        windows: Where the windows lie.

    Returns:
        A tensor of B×rows×columns×d(d + 1)/2, which is the mean over the views.
    """
    images, views, _, _, channels = maps.shape
    crops = [
        maps[:, :, top : top + windows.height, left : left + windows.width]
        for top in windows.tops
        for left in windows.lefts
    ]
    positions = torch.stack(crops, dim=1).flatten(3, 4)  # B×windows×views×positions×d

    # Scaling u scales M by the square. Once that is done, one product sums over both the positions and the views.
    positions = positions * (views * _compute_norms(positions)).rsqrt()
    pairs = _sum_pair_products(positions.flatten(2, 3).flatten(0, 1))
    return pairs.view(images, len(windows.tops), len(windows.lefts), channels * (channels + 1) // 2)


def _compute_norms(positions: Tensor) -> Tensor:
    """Return ‖M‖ for each of …×positions×d windows, as …×1×1. It is 1 for a window that is all 0."""
    count, channels = positions.shape[-2:]
    # UᵀU and UUᵀ have the same norm, so take the smaller of the two.
    gram = positions @ positions.mT if count < channels else positions.mT @ positions
    # The entries are divided by the largest before they are squared, so that they can neither overflow nor underflow.
    largest = gram.detach().diagonal(dim1=-2, dim2=-1).amax(-1)[..., None, None]
    is_blank = largest == 0
    relative = gram / largest.masked_fill(is_blank, 1)
    return (largest * torch.linalg.matrix_norm(relative, keepdim=True)).masked_fill(is_blank, 1)


def _sum_pair_products(positions: Tensor) -> Tensor:
    """Return the upper triangle of Σ u uᵀ for each of N windows, given as N×positions×d."""
    count, _, channels = positions.shape
    pairs = positions.new_empty(count, channels * (channels + 1) // 2)
    start = 0
    for first_row in range(0, channels, _BAND_ROWS):
        remaining = positions[:, :, first_row:]
        band = remaining[:, :, :_BAND_ROWS].mT @ remaining
        _, height, width = band.shape
        indices = _find_upper_triangle(height, width, band.device).expand(count, -1)
        end = start + indices.shape[1]
        if band.requires_grad or torch.compiler.is_exporting():
            pairs[:, start:end] = band.flatten(1).gather(1, indices)
        else:  # `out` saves a copy, but has no gradient and cannot be exported.
            torch.gather(band.flatten(1), 1, indices, out=pairs[:, start:end])
        start = end
    return pairs


@lru_cache(maxsize=64)
@torch.inference_mode(False)  # A tensor that was made in inference mode could not serve a later gradient.
def _find_upper_triangle(height: int, width: int, device: torch.device) -> Tensor:
    """Return the indices, in a flattened matrix of this size, of the entries on and above the diagonal."""
    rows, columns = torch.triu_indices(height, width, device=device)
    return rows * width + columns
