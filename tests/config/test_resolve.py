"""Later values win, the user's values win over bundled ones, and keys without effect are reported."""

import pytest

from hpca_mode.config.changes import parse_changes
from hpca_mode.config.flat_settings import flatten_settings
from hpca_mode.config.resolve import resolve_settings
from hpca_mode.config.study_file import bundled_studies
from hpca_mode.plugins.registry import Registry
from hpca_mode.runs.describe import plan_notes
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from tests.helpers.samples import written

THREE_LAYERS = {"layers": [{"channels": 4}] * 3}


def resolve(*changes):
    change_sets = [parse_changes(values, "test") for values in changes]
    return resolve_settings(change_sets, Registry()).settings


@pytest.mark.parametrize("recipe", ["hpca-sparse", "backprop"])
@pytest.mark.parametrize(
    "earlier", [{"hebbian.rate": 0.05}, {"layers.1.rate": 0.05}, {"layers": [{"channels": 4, "rate": 0.05}]}]
)
def test_a_value_that_the_user_wrote_anywhere_outlasts_a_recipe(recipe, earlier):
    settings = resolve(earlier | {"hebbian.batch_size": 7}, {"rule": recipe})
    assert settings.layers[0].rate == 0.05
    assert settings.hebbian.batch_size == 7


def test_a_recipe_replaces_the_values_of_a_bundled_study():
    study = written("study.yaml", "extends: softhebb\nconditions: {a: {rule: hpca-sparse}}")
    assert flatten_settings(make_plan(Request(study)).conditions["a"])["hebbian.rate"] == 0.3


def test_a_recipe_serves_the_users_layers():
    assert resolve(THREE_LAYERS, {"rule": "hpca-sparse"}).layers[0].rate == 0.3


@pytest.mark.parametrize("earlier", [{}, THREE_LAYERS])
def test_one_width_serves_every_layer(earlier):
    assert flatten_settings(resolve(earlier, {"network.channels": 32}))["network.channels"] == [32, 32, 32]


@pytest.mark.parametrize(
    "changes",
    [{"rule": "hpca"}, {"layers.1.rule": "hpca"}, {"layers": [{"kind": "population", "channels": 9, "rule": "hpca"}]}],
)
def test_a_presets_name_for_a_rule_holds_wherever_it_is_written(changes):
    assert resolve({"benchmark": "local"} | changes).rules[0].name == "hpca-mean"


@pytest.mark.parametrize(
    ("benchmark", "key", "default"),
    [("softhebb", "hebbian.temperature", 1), ("modular", "hebbian.threshold_rate", 0.5)],
)
def test_the_users_layers_take_a_rules_own_defaults(benchmark, key, default):
    assert flatten_settings(resolve({"benchmark": benchmark} | THREE_LAYERS))[key] == default


@pytest.mark.parametrize("key", ["network.lateral", "layers.1.lateral"])
def test_a_lateral_filter_that_the_user_asks_for_stays_on_under_linear_hpca(key):
    assert resolve({"benchmark": "modular", key: True}, {"rule": "hpca"}).layers[0].lateral


def test_layers_take_their_own_rules_and_later_keys_reach_them():
    layers = [{"channels": 4, "rule": {"name": "krotov", "delta": 0.1}}, {"kind": "dense", "channels": 5}]
    first, second = resolve({"rule": "oja", "layers": layers}, {"rule.delta": 0.2, "layers.2.channels": 7}).layers
    assert first.rule.name == "krotov"
    assert first.rule.options["delta"] == 0.2
    assert second.rule.name == "oja"
    assert second.channels == 7


@pytest.mark.parametrize(
    ("study", "name", "change"),
    [
        ("modular", "modular-hpca", "network.excitation=2"),
        ("beyond", "hpca-sparse", "hebbian.step=plain"),
        ("beyond", "hpca-sparse", "hebbian.epochs=3"),
        ("softhebb", "softhebb", "activity=sparse"),
        ("softhebb", "softhebb", "patches.whitening=none"),
        ("softhebb", "softhebb-hpca", "noise_sd=0.3"),
    ],
)
def test_a_key_without_effect_is_named_with_its_condition(study, name, change, hpca):
    outcome = hpca("run", study, "--only", name, "--set", change, "--dry-run")
    key = change.partition("=")[0]
    assert outcome.status == 0
    assert f"{key} has no effect on {name}" in outcome.err


@pytest.mark.medium
@pytest.mark.parametrize("study", bundled_studies())
def test_keys_with_an_effect_get_no_warning(study):
    _note_on_flips, *warnings = plan_notes(make_plan(Request(study, "paper", changes=["readout.rate=0.02"])))
    assert warnings == []


@pytest.mark.parametrize(
    "text",
    [
        "conditions: {a: {activity: sparse}, b: {activity: competitive}}",
        "conditions: {a: {}}\ntune: {conditions: {a: {activity: [sparse, linear]}}}",
    ],
)
def test_a_study_that_varies_only_a_key_without_effect_is_refused(text, hpca):
    refusal = hpca("run", written("study.yaml", text), "--dry-run").refusal()
    assert "activity" in refusal
    assert "no effect" in refusal
