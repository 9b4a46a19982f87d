"""Grossberg's instar."""

from torch.testing import assert_close

from tests.helpers.rule_training import AXES, clustered_samples, train_dense_layer


def test_each_unit_finds_the_mean_of_the_samples_that_it_wins():
    samples = clustered_samples(2 * AXES[:3])
    layer = train_dense_layer("instar", samples, units=3, steps=100, rate=0.5, initial_weight=0.1 * AXES[:3] + 0.02)
    cluster_means = samples.view(3, -1, 6).mean(1)
    assert_close(layer.weight.flatten(1), cluster_means, atol=1e-4, rtol=0)
