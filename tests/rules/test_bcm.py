"""The BCM rule."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize
from torch.testing import assert_close

from hpca_mode.layers.patches import PatchMatrix
from hpca_mode.rules.activity import keep_winner
from hpca_mode.rules.bcm import bcm_update
from tests.helpers.rule_training import train_dense_layer
from tests.helpers.samples import randn

SIZES = st.integers(1, 12)


@given(SIZES, SIZES, SIZES)
def test_the_sums_over_sorted_patches_are_the_dense_equations(count, units, inputs):
    patches = randn(count, inputs)
    response = randn(count, units, seed=1)
    threshold = randn(units, seed=2).abs()
    activity = keep_winner(response)
    expected_threshold = 0.7 * threshold + 0.3 * activity.square().mean(0)
    expected_update = (activity * (activity - expected_threshold)).T @ patches

    update, new_threshold = bcm_update(PatchMatrix(patches), response, threshold, threshold_rate=0.3)
    assert_close(new_threshold, expected_threshold)
    assert_close(update, expected_update)


@pytest.mark.medium
def test_each_unit_becomes_selective_for_one_pattern():
    patterns = normalize(torch.eye(3, 6) + 0.3)
    layer = train_dense_layer("bcm", patterns, units=3, steps=600, rate=0.02, initial_weight=0.5 * patterns + 0.4)
    responses = patterns @ layer.weight.flatten(1).T
    assert responses.argmax(1).tolist() == [0, 1, 2]
    # The response to a pattern of probability p converges to 1/p.
    assert_close(responses.diagonal(), torch.full((3,), 3.0), atol=0.05, rtol=0)
