"""Földiák's trace rule."""

import pytest

from tests.helpers.rule_training import AXES, as_images, clustered_samples, train_dense_layer


def agreement_between_views(rule):
    """Train on pairs of orthogonal views, and return the fraction of pairs whose two views have the same winner."""
    first = clustered_samples(AXES[:2])
    second = clustered_samples(AXES[2:4], seed=1)
    initial_weight = 0.5 * AXES[:2] + 0.05 * AXES[[3, 2]]  # At first, the two views of a pair go to different units.
    layer = train_dense_layer(rule, first, second, units=2, steps=60, rate=0.3, initial_weight=initial_weight)
    same_winner = layer(as_images(first)).argmax(1) == layer(as_images(second)).argmax(1)
    return same_winner.float().mean()


@pytest.mark.medium
def test_the_trace_joins_two_views_that_the_instar_leaves_apart():
    assert agreement_between_views({"name": "trace", "delta": 0.3}) == 1
    assert agreement_between_views("instar") < 0.6
