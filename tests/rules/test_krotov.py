"""Krotov and Hopfield's rule."""

import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from tests.helpers.rule_training import clustered_samples, train_dense_layer


@pytest.mark.medium
@pytest.mark.parametrize("norm", [2, 3])
def test_each_cluster_gets_a_unit_of_unit_norm_that_avoids_the_other_clusters(norm):
    rule = {"name": "krotov", "norm": norm, "delta": 0.2}
    centres = torch.eye(3, 6)
    samples = clustered_samples(centres)
    layer = train_dense_layer(rule, samples, units=3, steps=400, rate=0.3, initial_weight=0.5 * centres + 0.1)
    weight = layer.weight.flatten(1)
    assert_close(weight.norm(p=norm, dim=1), torch.ones(3), atol=0.02, rtol=0)
    assert (normalize(weight) @ centres.T).diagonal().min() > 0.95
    assert (weight @ centres.T - torch.eye(3)).sum() < -0.1
