"""The `representation` measure: how many directions a layer's features use, and how many of its units are wasted.

`features` always has a row for each image and a column for each unit.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from hpca_mode.evaluation.metrics import gram

#: The power law is fitted to the principal components with these ranks, counted from 1.
POWER_LAW_RANKS = np.arange(11, 101)
#: Two kernels are duplicates if the absolute value of their cosine is above this.
DUPLICATE_COSINE = 0.95
#: A unit whose output varies by less than this share of its size varies only by float32's rounding.
_ROUNDING_ERROR = 1e-6
#: The number of kernels whose cosines with all the others are computed at once.
_BLOCK_SIZE = 1024


def measure(features: Tensor, kernels: list[Tensor]) -> dict[str, float]:
    """Return five statistics of the layer's features and kernels."""
    return {
        "effective_rank": effective_rank(features),
        "power_law": power_law_exponent(gram.squared_singular_values(features, centred=True)),
        "sparseness": sparseness(features),
        "dead_share": float((~live_unit_mask(features)).double().mean()),
        "duplicate_share": duplicate_share(kernels),
    }


def effective_rank(features: Tensor) -> float:
    """Return exp of the entropy of the normalised singular values, without centring (RankMe; Garrido et al., 2023)."""
    singular_values = gram.squared_singular_values(features, centred=False).sqrt()
    if not len(singular_values):
        return 0.0
    entropy = torch.special.entr(singular_values / singular_values.sum()).sum()
    return float(entropy.exp())


def power_law_exponent(variances: Tensor) -> float:
    """Return the α for which the n-th principal variance falls as n^−α, or NaN if there are too few variances.

    It is fitted by least squares on logarithmic axes. The variances must be sorted, largest first.
    """
    if len(variances) < POWER_LAW_RANKS[-1]:
        return math.nan
    fitted_variances = variances.numpy()[POWER_LAW_RANKS - 1]
    slope, _ = np.polyfit(np.log(POWER_LAW_RANKS), np.log(fitted_variances), deg=1)
    return -float(slope)


def live_unit_mask(features: Tensor) -> Tensor:
    """Return whether each unit's output varies between the images."""
    minimum, maximum = features.aminmax(dim=0)
    return maximum - minimum > _ROUNDING_ERROR * torch.maximum(minimum.abs(), maximum.abs())


def sparseness(features: Tensor) -> float:
    """Return Treves and Rolls's (mean r)² / mean r² over the images, averaged over the live units. Lower is sparser."""
    blocks = gram.column_blocks(features, centred=False)
    per_unit = torch.cat([block.mean(0).square() / block.square().mean(0) for block in blocks])
    return float(per_unit[live_unit_mask(features)].mean())


def duplicate_share(kernels: list[Tensor]) -> float:
    """Return the share of kernels that have a duplicate, or NaN if the layer has no kernels.

    Each matrix has a row for each of the kernels that read the same inputs. Only those are compared with each other.
    """
    if not kernels:
        return math.nan
    num_duplicates = 0
    for matrix in kernels:
        directions = normalize(matrix.double(), eps=1e-300).float()
        for start in range(0, len(directions), _BLOCK_SIZE):
            cosines = (directions[start : start + _BLOCK_SIZE] @ directions.T).abs_()
            cosines.diagonal(start).zero_()  # A kernel is not its own duplicate.
            num_duplicates += int((cosines.amax(1) > DUPLICATE_COSINE).sum())
    return num_duplicates / sum(len(matrix) for matrix in kernels)
