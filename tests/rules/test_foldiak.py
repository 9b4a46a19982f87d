"""Földiák's sparse coding."""

import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from tests.helpers.rule_training import as_images, gaussian_samples, train_dense_layer


def test_the_warm_up_moves_only_the_thresholds_until_units_fire_at_the_target_rate():
    rule = {"name": "foldiak", "warm_up": 500, "firing": 0.1}
    samples = gaussian_samples()
    untrained = train_dense_layer(rule, samples, units=4, steps=0, rate=0.1)
    layer = train_dense_layer(rule, samples, units=4, steps=1, rate=0.1)
    state = layer.rule_runner.get_state()
    fired = samples @ layer.weight.flatten(1).T > state["threshold"]
    assert torch.equal(layer.weight, untrained.weight)
    assert not state["lateral"].any()
    assert_close(fired.float().mean(0), torch.full((4,), 0.1), atol=0.01, rtol=0)


@pytest.mark.medium
def test_the_units_learn_the_bars_and_inhibit_each_other():
    """This is the paper's task. Each 4×4 image shows each of eight bars with a probability of 1/8."""
    horizontal_bars = torch.eye(4).repeat_interleave(4, 1)
    vertical_bars = torch.eye(4).repeat(1, 4)
    bars = torch.cat([horizontal_bars, vertical_bars])
    is_shown = torch.rand(600, 8, generator=torch.Generator().manual_seed(0)) < 1 / 8
    samples = (is_shown.float() @ bars).clamp_max(1)

    rule = {"name": "foldiak", "firing": 1 / 8, "gain": 10, "lateral_rate": 1, "threshold_rate": 0.5, "settling": 12}
    layer = train_dense_layer(rule, samples, units=12, steps=400, rate=0.3)

    fired = layer(as_images(samples)) > 0.5
    best_match_per_bar = (normalize(layer.weight.flatten(1)) @ normalize(bars).T).amax(0)
    assert fired.float().mean() == pytest.approx(1 / 8, abs=0.03)
    assert layer.rule_runner.get_state()["lateral"].min() < -0.1
    assert (best_match_per_bar > 0.85).sum() >= 7
