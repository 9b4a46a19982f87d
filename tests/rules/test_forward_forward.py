"""The forward-forward rule."""

import pytest
import torch
from torch.nn.functional import normalize

from tests.helpers.rule_training import AXES, clustered_samples, train_dense_layer


@pytest.mark.medium
def test_the_true_label_gets_the_higher_goodness():
    samples = clustered_samples(AXES[:2], per_cluster=40, noise=0.2)
    labels = torch.arange(2).repeat_interleave(40)
    layer = train_dense_layer("forward-forward", samples, units=8, steps=200, rate=0.5, labels=labels)

    drive = normalize(samples) @ layer.weight.flatten(1).T
    label_weight = layer.rule_runner.get_state()["labels"]
    goodness_by_label = (drive[:, None] + label_weight).relu().square().mean(2)
    assert (goodness_by_label.argmax(1) == labels).float().mean() > 0.95
