"""Debiased linear centred kernel alignment (CKA) of two layers' features on the same images.

CKA is HSIC(K, L) / √(HSIC(K, K) HSIC(L, L)), for the Gram matrices K = XXᵀ and L = YYᵀ (Kornblith et al., 2019).
HSIC is here the unbiased estimator of Song et al. (2012). The usual estimator finds independent features alike when
there are many units and few images. This one gives them 0 on average, so a value can be slightly negative.
"""

import math

from torch import Tensor

from hpca_mode.evaluation.metrics import gram
from hpca_mode.evaluation.metrics.representation import live_units

#: The unbiased estimator needs this many images.
_LEAST_IMAGES = 4
#: An HSIC below this share of ‖K‖² is a rounding error.
_ROUNDING = 1e-12


def _inner_products(left: Tensor, right: Tensor) -> list[float]:
    """Return tr(KL), tr(KK) and tr(LL) for centred features, through whichever matrices are smaller."""
    if len(left) < max(left.shape[1], right.shape[1]):
        of_left = gram.of_images(left, centred=True).flatten()
        of_right = gram.of_images(right, centred=True).flatten()
        return [float(of_left @ of_right), float(of_left @ of_left), float(of_right @ of_right)]
    pairs = (left, right), (left, left), (right, right)
    return [float(gram.of_units(*pair, centred=True).norm()) ** 2 for pair in pairs]


def _unbiased_hsic(inner_product: float, first_diagonal: Tensor, second_diagonal: Tensor) -> float:
    """Return n(n − 3) times the unbiased HSIC, from tr(KL) and the diagonals of K and L.

    The estimator sets both diagonals to 0. Each row of a centred Gram matrix then sums to minus its diagonal entry.
    """
    n = len(first_diagonal)
    of_rows = float(first_diagonal @ second_diagonal) * n / (n - 2)
    of_totals = float(first_diagonal.sum() * second_diagonal.sum()) / ((n - 1) * (n - 2))
    return inner_product - of_rows + of_totals


def debiased_cka(left: Tensor, right: Tensor) -> float:
    """Return the debiased linear CKA of two tables of features, which have a row for each image.

    It is NaN for fewer than four images, and for features that never vary or that make no two images more alike
    than any other two.
    """
    if len(left) < _LEAST_IMAGES or not (live_units(left).any() and live_units(right).any()):
        return math.nan
    shared, left_squared, right_squared = _inner_products(left, right)
    left_diagonal = gram.squared_lengths(left)
    right_diagonal = gram.squared_lengths(right)
    of_left = _unbiased_hsic(left_squared, left_diagonal, left_diagonal)
    of_right = _unbiased_hsic(right_squared, right_diagonal, right_diagonal)
    if of_left <= _ROUNDING * left_squared or of_right <= _ROUNDING * right_squared:
        return math.nan
    return _unbiased_hsic(shared, left_diagonal, right_diagonal) / math.sqrt(of_left) / math.sqrt(of_right)


def measure(features: Tensor, other: Tensor) -> dict[str, float]:
    # Earlier releases stored the biased estimate as `cka`. A name of its own keeps the two from being pooled.
    return {"debiased_cka": debiased_cka(features, other)}
