"""Sanger's rule."""

import pytest
import torch
from torch.testing import assert_close

from tests.helpers.rule_training import AXES, gaussian_samples, train_dense_layer


@pytest.mark.medium
def test_the_units_find_the_principal_axes_in_order():
    layer = train_dense_layer("sanger", gaussian_samples(), units=3, steps=500, rate=0.05)
    coordinates = layer.weight.flatten(1) @ AXES.T
    assert_close(coordinates.abs(), torch.eye(3, 6), atol=1e-3, rtol=0)
