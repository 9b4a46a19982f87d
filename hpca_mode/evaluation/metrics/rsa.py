"""The `rsa` measure: representational similarity analysis (Kriegeskorte, Mur and Bandettini, 2008).

It compares a layer's dissimilarities between some stimuli with those that were measured in a brain.
"""

import math

import numpy as np
from scipy.stats import rankdata
from torch import Tensor

from hpca_mode.config.evaluations import NOISE_CEILING


def measure(features: Tensor, rdms: Tensor) -> dict[str, float | list[float]]:
    """Return Spearman's correlation with each subject's dissimilarities, averaged over the subjects.

    Args:
        features: A row for each stimulus.
        rdms: A row for each subject, with the dissimilarity of every pair of stimuli.
    """
    subjects = _standardise(rankdata(rdms.numpy(), axis=1))
    dissimilarities = correlation_distances(features.numpy())
    results: dict[str, float | list[float]] = {"rsa": math.nan}
    if np.isfinite(dissimilarities).all():
        results["rsa"] = float(np.mean(subjects @ _standardise(rankdata(dissimilarities))))
    if len(rdms) > 1:
        results[NOISE_CEILING] = noise_ceiling(rdms.numpy())
    return results


def correlation_distances(features: np.ndarray) -> np.ndarray:
    """Return 1 − Pearson's r for every two rows, in the order of `triu_indices`. A constant row gives NaN."""
    rows = _standardise(features.astype(np.float64))
    return 1 - (rows @ rows.T)[np.triu_indices(len(rows), 1)]


def noise_ceiling(rdms: np.ndarray) -> list[float]:
    """Return the bounds on the score that the true model would get, given how the subjects differ (Nili et al., 2014).

    The lower is the mean correlation of a subject with the other subjects' mean ranks. The upper includes the subject
    in that mean.
    """
    ranks = rankdata(rdms, axis=1)
    subjects = _standardise(ranks)
    total = ranks.sum(0)
    others = _standardise(rankdata(total - ranks, axis=1))
    everyone = _standardise(rankdata(total))
    return [float(np.mean((subjects * others).sum(1))), float(np.mean(subjects @ everyone))]


def _standardise(values: np.ndarray) -> np.ndarray:
    """Centre the values along the last axis and give them unit length, so that a dot product is a correlation."""
    centred = values - values.mean(-1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return centred / np.linalg.norm(centred, axis=-1, keepdims=True)
