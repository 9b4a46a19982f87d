"""Debiased centred kernel alignment."""

import math

import pytest
import torch

from hpca_mode.evaluation.metrics.similarity import debiased_cka
from tests.helpers.evaluation_studies import literal_debiased_cka
from tests.helpers.samples import randn


@pytest.mark.medium
@pytest.mark.parametrize(("images", "units", "other_units"), [(4, 3, 2), (40, 5, 8), (40, 5, 1100), (1100, 30, 7)])
def test_it_matches_the_literal_equation(images, units, other_units):
    left = randn(images, units).exp().float()
    noise = 3 * randn(images, other_units, seed=2).float()
    right = (left @ randn(units, other_units, seed=1).float() + noise).relu()
    assert debiased_cka(left, right) == pytest.approx(literal_debiased_cka(left, right), abs=1e-8)


@pytest.mark.parametrize("units", [5, 60])
def test_it_ignores_rotation_scale_and_offset(units):
    features = randn(40, units)
    rotation = torch.linalg.qr(randn(units, units, seed=1)).Q
    transformed = 1e-6 * (features @ rotation + 3)
    assert debiased_cka(features.float(), transformed.float()) == pytest.approx(1)


@pytest.mark.parametrize("units", [60, 2000])
def test_it_is_near_zero_for_independent_features(units):
    left = randn(100, units).relu().float()
    right = randn(100, units, seed=1).relu().float()
    assert abs(debiased_cka(left, right)) < 0.05


@pytest.mark.parametrize(
    "features",
    [randn(3, 5).float(), torch.full((9, 4), 0.1), torch.eye(9), torch.eye(9)[:, :1]],
    ids=["three images", "constant", "equidistant images", "one outlier"],
)
def test_it_is_undefined_for_degenerate_features(features):
    assert math.isnan(debiased_cka(features, randn(len(features), 4, seed=1).float()))
