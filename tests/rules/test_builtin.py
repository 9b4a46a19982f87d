"""What holds for every built-in rule."""

import pytest
from torch.testing import assert_close

from hpca_mode import check_rule
from hpca_mode.config.builtin_names import RULES
from hpca_mode.layers.interface import StepInfo
from tests.helpers.layers import build_layer, random_images
from tests.helpers.rule_training import LOCAL_RULES

# BCM is not batched, and forward-forward draws its random state for all positions at once.
BATCHED_RULES = [name for name in LOCAL_RULES if name not in ("bcm", "forward-forward")]


@pytest.mark.medium
@pytest.mark.parametrize("name", LOCAL_RULES)
def test_the_rule_passes_its_check(name):
    check_rule(name)


def train_local_layer(rule):
    shape = (2, 6, 6)
    layer = build_layer({"kind": "local", "channels": 4, "stride": 3}, shape, rule)
    for number in range(2):
        views = random_images(14, shape, seed=number).split(7)
        layer.learn(views, StepInfo(number), return_outputs=False)
    return layer


@pytest.mark.parametrize("name", BATCHED_RULES)
def test_a_batched_rule_gives_each_position_the_update_that_it_would_get_alone(name, monkeypatch):
    batched = train_local_layer(name)
    monkeypatch.setattr(type(batched.rule_runner.rule), "batched", False)
    unbatched = train_local_layer(name)
    assert len(batched.separate_positions) == 0
    assert len(unbatched.separate_positions) == 4
    assert_close(unbatched.weight, batched.weight, atol=1e-5, rtol=1e-4)


def test_the_command_lists_every_rule_with_its_reference(hpca):
    listed = {rule["name"]: rule for rule in hpca("rules", "--json").json()["rules"]}
    assert list(listed) == list(RULES)
    assert all(listed[name]["reference"] for name in LOCAL_RULES)


def test_the_command_shows_options_and_marks_supervised_rules(hpca):
    text = hpca("rules").out
    assert "delta = 0.4" in text
    assert "forward-forward (supervised)" in text
