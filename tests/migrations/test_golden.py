"""The current code gives the numbers that earlier releases gave."""

import json

import pytest
import torch
from safetensors.torch import load_file

from hpca_mode import HebbianConv2d
from tests.helpers import golden
from tests.helpers.golden import GOLDEN, STORED
from tests.helpers.samples import randn


@pytest.mark.medium
@pytest.mark.parametrize("study", GOLDEN)
def test_every_bundled_condition_gives_its_golden_outputs(study, hpca, npz):
    outputs = golden.compute_outputs(hpca, study, list(GOLDEN[study]), npz, golden.EARLIER_DEFAULTS[study])
    for name, expected in GOLDEN[study].items():
        golden.assert_same_outputs(outputs[name], expected)


@pytest.mark.medium
def test_every_rule_and_control_gives_the_weights_of_63c5125(hpca, npz):
    """This is the cheap part of `python -m tools.same_weights`."""
    expected = json.loads((STORED / "weights-63c5125.json").read_text())
    weights = golden.compute_weights(hpca, npz)
    assert weights.keys() == expected.keys()
    for name in expected:
        assert weights[name] == pytest.approx(expected[name], rel=2e-3, abs=2e-3), name


@pytest.mark.parametrize("rule", ["hpca", "softhebb", "bcm"])
def test_a_layer_learns_as_it_did_and_loads_its_earlier_state_dict(rule):
    tensors = load_file(STORED / "layers-01eb75d.safetensors")
    stored = {name.removeprefix(f"{rule}."): tensor for name, tensor in tensors.items() if name.startswith(rule)}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        layer = HebbianConv2d(2, 4, 3, rule=rule)
    for step in range(3):
        layer(randn(3, 2, 6, 6, seed=step, dtype=torch.float32))
    torch.testing.assert_close(dict(layer.state_dict()), stored)
    layer.load_state_dict(stored)
