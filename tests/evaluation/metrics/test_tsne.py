"""The t-SNE picture of a layer's features."""

import math

import numpy as np
import pytest
import torch

from hpca_mode.evaluation.metrics import tsne
from tests.helpers.samples import randn

LABELS = torch.arange(45) % 3
CLUSTERS = (randn(45, 70) + 5 * randn(3, 70, seed=1)[LABELS]).float()


@pytest.mark.medium
def test_distant_clusters_stay_apart():
    results = tsne.measure(CLUSTERS, LABELS, seed=0)
    points = torch.tensor(np.stack([results["x"], results["y"]], 1))
    nearest = torch.cdist(points, points).fill_diagonal_(math.inf).argmin(1)
    assert LABELS[nearest].equal(LABELS)


def test_constant_features_are_not_drawn():
    assert tsne.measure(torch.ones(45, 3), LABELS, seed=0) == {}


def test_only_seed_0_is_drawn():
    assert tsne.measure(CLUSTERS, LABELS, seed=1) == {}
