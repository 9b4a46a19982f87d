"""The benchmark of the layers, and the rules by hand that it compares them with."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close

from hpca_mode import HebbianConv2d, HebbianLinear
from hpca_mode.bench import layers, timing
from hpca_mode.bench.by_hand import UPDATES
from hpca_mode.support.seeding import make_generator
from tests.helpers.rule_training import LINEAR_LAYER_RULES

LAYERS = {
    "linear": (lambda **keywords: HebbianLinear(12, 5, **keywords), (20, 12)),
    "narrow": (lambda **keywords: HebbianConv2d(2, 7, 5, padding=2, **keywords), (4, 2, 6, 7)),
    "wide": (lambda **keywords: HebbianConv2d(32, 9, 3, padding=1, **keywords), (6, 32, 8, 12)),
}


def test_every_rule_of_the_layers_is_written_by_hand():
    assert set(LINEAR_LAYER_RULES) - {"none"} <= set(UPDATES)


@pytest.mark.medium
@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("rule", UPDATES)
def test_a_layer_takes_the_step_that_is_written_by_hand(rule, kind):
    torch.manual_seed(0)
    build, shape = LAYERS[kind]
    layer = build(rule=rule, classes=3)
    inputs, second = torch.randn(2, *shape)
    labels = torch.arange(len(inputs)) % 3
    for _ in range(10):  # The first steps of two rules are special.
        layer(inputs, labels, second)
    plain = layers.copy_by_hand(layer, labels, make_generator(0, "rule", type(layer).__name__, "None", 10))
    before = layer.weight.clone()

    layer(inputs, labels, second)
    plain.step(rule, inputs, second)
    assert_close(layer.weight - before, plain.weight - before, rtol=0, atol=1e-3 * layer.rate)
    assert not torch.equal(layer.weight, before)


@pytest.mark.medium
def test_the_table_gives_how_many_times_faster_the_layer_is(hpca, monkeypatch):
    def time_call(function, device):
        """Pretend that a step by hand takes three times as long as the layer's."""
        return 1 if isinstance(function.args[0].func, torch.nn.Module) else 3

    monkeypatch.setattr(timing, "time_call", time_call)
    monkeypatch.setattr(layers, "ProcessPoolExecutor", lambda workers, context: ThreadPoolExecutor(workers))
    monkeypatch.setattr(layers, "SIZES", {"tiny": layers.LayerSize(*LAYERS["linear"], steps=2)})
    assert "3.00 times as fast" in hpca("bench", "--only=layers", "--rounds=1", "--device=cpu").out
