"""How many directions a layer's features use, how sparse they are, and how many of its units are wasted."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from hpca_mode.evaluation.metrics import gram

#: The ranks, counted from 1, over which the power law is fitted.
FIRST_RANK, LAST_RANK = 11, 100
#: Two kernels are twins above this |cosine|.
TWINS = 0.95
#: A unit whose output moves by less than this share of its size varies only by float32's rounding.
_ROUNDING = 1e-6


def effective_rank(features: Tensor) -> float:
    """exp of the entropy of the normalised singular values, without centring (RankMe; Garrido et al., 2023)."""
    values = gram.squared_singular_values(features, centred=False).sqrt()
    return float(torch.special.entr(values / values.sum()).sum().exp()) if len(values) else 0.0


def power_law(variances: Tensor) -> float:
    """α, where the n-th principal variance falls as n^−α, by least squares on logarithmic axes."""
    if len(variances) < LAST_RANK:
        return math.nan
    ranks = np.arange(FIRST_RANK, LAST_RANK + 1)
    return -float(np.polyfit(np.log(ranks), np.log(variances.numpy()[ranks - 1]), 1)[0])


def live_units(features: Tensor) -> Tensor:
    least, most = features.aminmax(dim=0)
    return most - least > _ROUNDING * torch.maximum(least.abs(), most.abs())


def sparseness(features: Tensor) -> float:
    """Treves and Rolls's (mean r)² / mean r² over the images, averaged over the live units. Lower is sparser."""
    blocks = gram.column_blocks(features, centred=False)
    of_units = torch.cat([block.mean(0).square() / block.square().mean(0) for block in blocks])
    return float(of_units[live_units(features)].mean())


def duplicate_share(kernels: list[Tensor]) -> float:
    """Of the kernels, those with a twin among the kernels that read the same inputs."""
    twins = 0
    for matrix in kernels:
        rows = normalize(matrix.double(), eps=1e-300).float()
        for start in range(0, len(rows), 1024):
            cosines = (rows[start : start + 1024] @ rows.T).abs_()
            cosines.diagonal(start).zero_()
            twins += int((cosines.amax(1) > TWINS).sum())
    return twins / sum(map(len, kernels)) if kernels else math.nan


def measure(features: Tensor, kernels: list[Tensor]) -> dict[str, float]:
    return {
        "effective_rank": effective_rank(features),
        "power_law": power_law(gram.squared_singular_values(features, centred=True)),
        "sparseness": sparseness(features),
        "dead_share": float((~live_units(features)).double().mean()),
        "duplicate_share": duplicate_share(kernels),
    }
