"""Gram matrices and related products of a table of features X, which has a row for each image.

The products are summed in float64, block by block, so that no float64 copy of the whole table is needed. `centred`
means that each feature's mean over the images is subtracted first.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

_BLOCK_SIZE = 1024
#: A squared singular value below this share of the features' total square is within float32's rounding error.
_ROUNDING_ERROR = 1e-14


def column_blocks(features: Tensor, centred: bool) -> Iterator[Tensor]:
    """Yield the table's columns in blocks, as float64."""
    for columns in features.split(_BLOCK_SIZE, dim=1):
        block = columns.double()
        yield block - block.mean(0) if centred else block


def gram_matrix(features: Tensor, centred: bool) -> Tensor:
    """Return XXᵀ, which is images × images."""
    total = torch.zeros(len(features), len(features), dtype=torch.float64)
    for block in column_blocks(features, centred):
        total.addmm_(block, block.T)
    return total


def centred_gram_diagonal(features: Tensor) -> Tensor:
    """Return the diagonal of XXᵀ for centred X, without forming that matrix."""
    total = torch.zeros(len(features), dtype=torch.float64)
    for block in column_blocks(features, centred=True):
        total += block.square().sum(1)
    return total


def cross_product(left: Tensor, right: Tensor, centred: bool) -> Tensor:
    """Return XᵀY for two tables of the same images. It has a row per feature of X, and a column per feature of Y."""
    total = torch.zeros(left.shape[1], right.shape[1], dtype=torch.float64)
    left_mean = _column_means(left) if centred else 0
    right_mean = _column_means(right) if centred else 0
    for left_rows, right_rows in zip(left.split(_BLOCK_SIZE), right.split(_BLOCK_SIZE), strict=True):
        total.addmm_((left_rows.double() - left_mean).T, right_rows.double() - right_mean)
    return total


def _column_means(features: Tensor) -> Tensor:
    return torch.cat([block.mean(0) for block in column_blocks(features, centred=False)])


def squared_singular_values(features: Tensor, centred: bool) -> Tensor:
    """Return the squares of X's singular values, largest first, without those that are only rounding errors.

    They are the eigenvalues of both XXᵀ and XᵀX, so the smaller of the two is used.
    """
    num_images, num_features = features.shape
    is_wide = num_images < num_features
    matrix = gram_matrix(features, centred) if is_wide else cross_product(features, features, centred)
    eigenvalues = torch.linalg.eigvalsh(matrix).flip(0)
    total_square = sum(float(block.square().sum()) for block in column_blocks(features, centred=False))
    return eigenvalues[eigenvalues > _ROUNDING_ERROR * total_square]
