"""Our own values never harm the user's data in silence, and never override what the user wrote."""

from pathlib import Path

import numpy as np
import pytest
import torch

from hpca_mode.config.changes import changes
from hpca_mode.config.display import as_keys
from hpca_mode.config.study_file import bundled, load_study
from hpca_mode.config.tree import resolve
from hpca_mode.data.inputs import Inputs
from hpca_mode.data.preprocessing import Preprocessing
from hpca_mode.evaluation.readouts.head import Head
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from tests.helpers.samples import CPU, build, condition, features_of, randn, save_npz, split, written


def resolved(*amendments):
    return resolve([changes(values, "test") for values in amendments]).settings


def mirroring(study, data, **options):
    plan = make_plan(Request(study, "paper", data=str(data), **options))
    return {name for name, settings in plan.conditions.items() if settings.mirrors}


@pytest.mark.parametrize("study", bundled())
def test_no_bundled_condition_mirrors_unknown_data_or_house_numbers(study, npz):
    assert mirroring(study, npz) == mirroring(study, "svhn") == mirroring(study, save_npz("cifar100.npz")) == set()
    assert mirroring(study, npz, allow_flips=True) >= mirroring(study, "cifar10") - {"lc-sparse-two-layers"}


@pytest.mark.parametrize("data", ["cifar10", "cifar10-5k", "cifar100", "stl10", "fashion-mnist"])
def test_data_that_is_known_to_allow_it_is_mirrored(data):
    assert "hpca-fast" in mirroring("beyond", data)


def test_digits_are_flipped_only_where_the_paper_flips_them():
    assert mirroring("beyond", "mnist") == mirroring("modular", "mnist") == set()
    assert {"lc", "fc"} <= mirroring("local", "mnist")


@pytest.mark.parametrize(
    ("flags", "line"),
    [
        ([], "Flips and mirror averaging are off"),
        (["--allow-flips"], "are allowed, by --allow-flips"),
        (["--set=augmentation=flip"], "are on in modular-bcm, as you asked"),
        (["--set=network.mirror=true"], "are on in modular-bcm, as you asked"),
    ],
)
def test_a_run_says_first_whether_it_flips(flags, line, tiny_run):
    outcome = tiny_run("modular", "--scale=paper", "--only=modular-bcm", *flags)
    assert line in outcome.err.split("trials to run")[0]
    assert RunFolder(Path("out")).manifest().conditions["modular-bcm"].settings.mirrors == bool(flags)


def test_allowing_flips_changes_the_default_folder(npz):
    plans = (make_plan(Request("beyond", data=str(npz), allow_flips=allow)) for allow in (False, True))
    assert len({plan.path for plan in plans}) == 2


@pytest.mark.parametrize("augmentation", ["crop", "threefold"])
def test_an_augmentation_without_flips_moves_images_and_never_mirrors_them(augmentation):
    images = split(40, side=32)
    images.stored[:] = 0
    images.stored[:, :, 14:18, 6:10] = 255
    settings = resolved({"augmentation": augmentation})
    inputs = Inputs(images, "all", Preprocessing(), settings, 0, True, CPU)
    views = inputs.load(inputs.epoch("test"), torch.Generator().manual_seed(0))
    columns = views.sum((1, 2)).argmax(1)
    assert columns.max() < 16 and len(columns.unique()) > 3


@pytest.mark.parametrize(("study", "name"), [("beyond", "hpca-record"), ("modular", "modular-hpca")])
@pytest.mark.parametrize(
    ("side", "options", "wanted"),
    [
        (28, {}, "crop"),
        (27, {}, "none"),
        (27, {"allow_flips": True}, "flip"),
        (32, {"changes": ["data.image_size=16"]}, "none"),
        (16, {"changes": ["data.image_size=32"]}, "crop"),
        (16, {"changes": ["augmentation=crop"]}, "crop"),
    ],
)
def test_small_images_are_cropped_only_if_the_user_asks(study, name, side, options, wanted):
    images = np.random.default_rng(0).integers(0, 256, (40, side, side, 3), dtype=np.uint8)
    np.savez("small.npz", x_train=images[:30], y_train=np.arange(30) % 2, x_test=images[30:], y_test=np.arange(10) % 2)
    plan = make_plan(Request(study, "paper", "small.npz", [name, f"{name}-matched"], backend="builtin", **options))
    assert [settings.augmentation for settings in plan.conditions.values()] == [wanted, wanted]


@pytest.mark.parametrize("recipe", ["hpca-sparse", "backprop"])
@pytest.mark.parametrize(
    "earlier", [{"hebbian.rate": 0.05}, {"layers.1.rate": 0.05}, {"layers": [{"channels": 4, "rate": 0.05}]}]
)
def test_a_value_that_the_user_wrote_anywhere_outlasts_a_recipe(recipe, earlier):
    settings = resolved(earlier | {"hebbian.batch_size": 7}, {"rule": recipe})
    assert (settings.layers[0].rate, settings.hebbian.batch_size) == (0.05, 7)


def test_a_recipe_still_replaces_our_own_values_and_serves_the_users_layers():
    study = written("s.yaml", "extends: softhebb\nconditions: {a: {rule: hpca-sparse}}")
    assert as_keys(make_plan(Request(study)).conditions["a"])["hebbian.rate"] == 0.3
    assert resolved({"layers": [{"channels": 4}]}, {"rule": "hpca-sparse"}).layers[0].rate == 0.3


def test_one_width_serves_every_layer_of_a_preset_and_of_the_users_list():
    own = {"layers": [{"channels": 4}] * 3}
    for settings in (resolved({"network.channels": 32}), resolved(own, {"network.channels": 32})):
        assert as_keys(settings)["network.channels"] == [32, 32, 32]


def test_a_rules_name_means_one_rule_wherever_it_is_written():
    ways = (
        {"rule": "hpca"},
        {"layers.1.rule": "hpca"},
        {"layers": [{"kind": "population", "channels": 9, "rule": "hpca"}]},
    )
    assert {resolved({"benchmark": "local"} | way).rules[0].name for way in ways} == {"hpca-mean"}


@pytest.mark.parametrize(
    ("benchmark", "key", "default"),
    [("softhebb", "hebbian.temperature", 1), ("modular", "hebbian.threshold_rate", 0.5)],
)
def test_the_users_layers_take_a_rules_own_defaults(benchmark, key, default):
    assert as_keys(resolved({"benchmark": benchmark, "layers": [{"channels": 4}] * 3}))[key] == default


@pytest.mark.parametrize("key", ["network.lateral", "layers.1.lateral"])
def test_a_lateral_filter_that_is_asked_for_stays_on_under_linear_hpca(key):
    assert resolved({"benchmark": "modular", key: True}, {"rule": "hpca"}).layers[0].lateral


def test_more_labels_than_a_class_has_are_refused(tiny_run):
    refusal = tiny_run("softhebb", "--set=readout.labels_per_class=21").refusal()
    assert "asks for 21 labels per class" in refusal and "has 20 training images" in refusal


@pytest.mark.parametrize("data", ["cifar10", "mnist", "stl10"])
def test_bcm_only_flips_and_every_pair_of_rules_has_one_augmentation(data):
    assert condition("modular-bcm", data).augmentation == ("none" if data == "mnist" else "flip")
    study = load_study("modular")
    pairs = [*study.compare["modular"], *((name, study.reference(name)) for name in study.entries)]
    assert all(condition(a, data).augmentation == condition(b, data).augmentation for a, b in pairs if b)


def test_a_condition_that_comes_out_the_same_stands_in_for_one_that_is_not_run(tiny_run):
    tiny_run("modular", "--only=modular-bcm", "--only=modular-hpca")
    manifest = RunFolder(Path("out")).manifest()
    assert manifest.conditions["modular-hpca"].reference == "modular-bcm"
    assert ("modular-hpca", "modular-bcm") in manifest.compare["modular"]


def test_fc_and_lc_drop_only_after_a_hidden_layer_and_learn_from_stl10s_labelled_images():
    linear, asked = condition("fc", readout__hidden=0), condition("lc-linear-readout", readout__dropout=0.2)
    assert [one.readout.dropout for one in (condition("lc"), condition("lc-linear-readout"), linear, asked)] == [
        0.1,
        0,
        0,
        0.2,
    ]
    assert condition("lc", "stl10").learning_images == "labelled"


def test_the_pooled_energies_have_the_spread_that_an_epsilon_of_a_thousandth_gives():
    settings = condition("lc")
    features = features_of(build("builtin", settings, (3, 32, 32)))(randn(4, 3, 32, 32, dtype=torch.float32))
    energies = features[:, :20_000].unflatten(1, (-1, 16)).square().mean(2).sqrt().numpy()
    variance = energies.var(1)
    assert features[:, 20_000:].numpy().std(1) == pytest.approx(np.sqrt(variance / (variance + 1e-3)), rel=1e-3)


def test_the_papers_readout_starts_as_glorot_gives():
    head = Head(condition("lc", readout__hidden=100).readout, 500, 10, 0)
    assert head.hidden.weight.abs().max().item() == pytest.approx(0.1, rel=1e-3)
    assert not head.hidden.bias.any() and not head.output.bias.any()
