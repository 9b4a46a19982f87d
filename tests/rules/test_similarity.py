"""Similarity matching."""

import pytest
from torch.testing import assert_close

from tests.helpers.rule_training import AXES, gaussian_samples, train_dense_layer


@pytest.mark.medium
def test_the_kernels_project_onto_the_principal_subspace():
    rule = {"name": "similarity-matching", "lateral_rate": 0.2, "leak": 1e-6}
    layer = train_dense_layer(rule, gaussian_samples(), units=3, steps=500, rate=0.1)
    kernels = layer.compute_kernels().flatten(1)
    assert_close(kernels.T @ kernels, AXES[:3].T @ AXES[:3], atol=2e-3, rtol=0)
