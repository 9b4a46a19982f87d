"""Sparse HPCA with online whitening."""

import pytest
import torch
from torch.testing import assert_close

from tests.helpers.rule_training import gaussian_samples, train_dense_layer


@pytest.mark.medium
def test_the_lateral_weights_reach_the_fixed_point_of_the_whitening():
    """For a covariance C, the fixed point is ACA + γA = I."""
    rule = {"name": "hpca-online", "lateral_rate": 0.05, "decay": 0.1, "sparsity": 0.3}
    samples = gaussian_samples()
    layer = train_dense_layer(rule, samples, units=4, steps=800, rate=0.01)
    lateral = layer.rule_runner.get_state()["lateral"]
    covariance = samples.T @ samples / len(samples)
    assert_close(lateral @ covariance @ lateral + 0.1 * lateral, torch.eye(6), atol=1e-3, rtol=0)
