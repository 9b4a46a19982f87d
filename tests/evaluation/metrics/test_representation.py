"""The `representation` measure, on features whose values are known by construction."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.evaluation.metrics.representation import duplicate_share, effective_rank, measure
from tests.helpers.samples import randn


def features_with_singular_values(values, num_images, num_units, centred=False):
    left = randn(num_images, len(values))
    if centred:
        left -= left.mean(0)
    left_vectors = torch.linalg.qr(left).Q
    right_vectors = torch.linalg.qr(randn(num_units, len(values), seed=1)).Q
    return (left_vectors * torch.as_tensor(values) @ right_vectors.T).float()


@pytest.mark.medium
@given(st.integers(1, 40), st.sampled_from([(50, 1100), (1100, 50)]), st.sampled_from([1e-20, 1, 1e20]))
def test_the_effective_rank_of_equal_singular_values_is_their_number(rank, size, scale):
    assert effective_rank(features_with_singular_values([scale] * rank, *size)) == pytest.approx(rank)


def test_the_effective_rank_weighs_the_singular_values():
    assert effective_rank(features_with_singular_values([2, 1, 1], 9, 7)) == pytest.approx(2**1.5)


def test_the_effective_rank_does_not_centre_the_features():
    assert effective_rank(1000 + randn(50, 20).float()) < 1.05


@pytest.mark.parametrize("size", [(150, 400), (400, 150)])
@pytest.mark.parametrize("alpha", [0.5, 1, 2.5])
def test_the_power_law_is_that_of_the_centred_variances_at_ranks_11_to_100(alpha, size):
    variances = np.arange(1.0, 121) ** -alpha
    variances[:10] = 50
    variances[100:] /= 9
    features = features_with_singular_values(variances**0.5, *size, centred=True) + 0.1
    assert measure(features, kernels=[])["power_law"] == pytest.approx(alpha, rel=1e-3)


def test_the_power_law_is_undefined_for_fewer_than_100_directions():
    features = features_with_singular_values([1] * 99, 200, 200)
    assert math.isnan(measure(features, kernels=[])["power_law"])


def test_sparseness_is_the_share_of_images_that_drive_a_live_unit():
    features = torch.zeros(20, 4)
    features[:2, 0] = 1e-25
    features[:8, 1] = 7
    features[:, 2] = 0.3
    results = measure(features, kernels=[])
    assert results["sparseness"] == pytest.approx(0.25)
    assert results["dead_share"] == pytest.approx(0.5)


def test_a_silent_layer():
    results = measure(torch.zeros(9, 4), kernels=[torch.zeros(4, 3)])
    assert results["effective_rank"] == 0
    assert results["dead_share"] == 1
    assert results["duplicate_share"] == 0
    assert math.isnan(results["sparseness"])


@pytest.mark.medium
def test_duplicate_kernels_have_the_same_or_the_opposite_direction():
    kernels = torch.eye(1500)
    kernels[1400] = -3 * kernels[0]
    kernels[1, 2] = 3.1  # Its cosine with kernel 2 is 0.952.
    kernels[3, 4] = 3  # Its cosine with kernel 4 is 0.949.
    assert duplicate_share([kernels]) == 4 / 1500


def test_kernels_that_read_different_inputs_are_not_duplicates():
    assert duplicate_share([torch.eye(3), torch.eye(3)]) == 0
