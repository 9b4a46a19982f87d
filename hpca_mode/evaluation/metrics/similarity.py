"""The `similarity` measure: debiased linear centred kernel alignment (CKA) of two layers on the same images.

CKA is HSIC(K, L) / √(HSIC(K, K) HSIC(L, L)), for the Gram matrices K = XXᵀ and L = YYᵀ (Kornblith et al., 2019).
HSIC, the Hilbert-Schmidt independence criterion, is estimated here without bias (Song et al., 2012). The usual
estimator finds independent features similar when there are many units and few images. This one gives them 0 on
average, so a value can be slightly negative.
"""

import math

from torch import Tensor

from hpca_mode.evaluation.metrics import gram
from hpca_mode.evaluation.metrics.representation import live_unit_mask

#: The unbiased estimator needs this many images.
_MIN_IMAGES = 4
#: An HSIC below this share of tr(KK) is a rounding error.
_ROUNDING_ERROR = 1e-12


def measure(features: Tensor, other: Tensor) -> dict[str, float]:
    """Return the debiased CKA between a layer and the same layer of another condition."""
    # In stored results, the name `cka` means the biased estimate. The two must not be pooled.
    return {"debiased_cka": debiased_cka(features, other)}


def debiased_cka(left: Tensor, right: Tensor) -> float:
    """Return the debiased linear CKA of two tables of features, which have a row for each image.

    It is NaN for fewer than four images, and for features that never vary or that make no two images more similar
    than any other two.
    """
    if len(left) < _MIN_IMAGES or not live_unit_mask(left).any() or not live_unit_mask(right).any():
        return math.nan
    trace_kl, trace_kk, trace_ll = _gram_traces(left, right)
    k_diagonal = gram.centred_gram_diagonal(left)
    l_diagonal = gram.centred_gram_diagonal(right)
    hsic_kk = _unbiased_hsic(trace_kk, k_diagonal, k_diagonal)
    hsic_ll = _unbiased_hsic(trace_ll, l_diagonal, l_diagonal)
    if hsic_kk <= _ROUNDING_ERROR * trace_kk or hsic_ll <= _ROUNDING_ERROR * trace_ll:
        return math.nan
    hsic_kl = _unbiased_hsic(trace_kl, k_diagonal, l_diagonal)
    return hsic_kl / math.sqrt(hsic_kk) / math.sqrt(hsic_ll)


def _gram_traces(left: Tensor, right: Tensor) -> list[float]:
    """Return tr(KL), tr(KK) and tr(LL) for centred features.

    With more images than features, it uses tr(KL) = ‖XᵀY‖², which needs smaller matrices than K and L.
    """
    if len(left) < max(left.shape[1], right.shape[1]):
        left_gram = gram.gram_matrix(left, centred=True).flatten()
        right_gram = gram.gram_matrix(right, centred=True).flatten()
        return [float(left_gram @ right_gram), float(left_gram @ left_gram), float(right_gram @ right_gram)]
    pairs = [(left, right), (left, left), (right, right)]
    return [float(gram.cross_product(first, second, centred=True).norm()) ** 2 for first, second in pairs]


def _unbiased_hsic(trace: float, first_diagonal: Tensor, second_diagonal: Tensor) -> float:
    """Return n(n − 3) times the unbiased HSIC of two Gram matrices, from their diagonals and their product's trace.

    The estimator sets both diagonals to 0. Each row of a centred Gram matrix then sums to minus its diagonal entry.
    """
    n = len(first_diagonal)
    row_sums_term = float(first_diagonal @ second_diagonal) * n / (n - 2)
    totals_term = float(first_diagonal.sum() * second_diagonal.sum()) / ((n - 1) * (n - 2))
    return trace - row_sums_term + totals_term
