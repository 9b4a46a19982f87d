"""Oja's rule."""

import pytest
import torch
from torch.testing import assert_close

from tests.helpers.rule_training import AXES, clustered_samples, gaussian_samples, train_dense_layer

pytestmark = pytest.mark.medium


def test_every_unit_finds_the_first_principal_axis_at_unit_length():
    layer = train_dense_layer("oja", gaussian_samples(), units=2, steps=300, rate=0.05)
    coordinates = layer.weight.flatten(1) @ AXES.T
    assert_close(coordinates.abs(), torch.eye(6)[[0, 0]], atol=1e-3, rtol=0)


def test_with_competition_each_cluster_gets_a_unit_of_unit_length():
    rule = {"name": "oja", "competition": "winner"}
    samples = clustered_samples(AXES[:3], noise=0.02)
    layer = train_dense_layer(rule, samples, units=3, steps=300, rate=0.3, initial_weight=0.3 * AXES[:3] + 0.05)
    assert_close(layer.weight.flatten(1) @ AXES.T, torch.eye(3, 6), atol=0.02, rtol=0)
