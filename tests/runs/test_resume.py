"""What a name stands for may be revised. A run folder goes on as it began, and a user's own values hold."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.config.changes import changes
from hpca_mode.config.overrides import preset
from hpca_mode.config.study import Context
from hpca_mode.config.study_file import bundled, load_study
from hpca_mode.config.tree import resolve
from hpca_mode.errors import HpcaError
from hpca_mode.runs.describe import remarks
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from tests.helpers.paths import PROJECT
from tests.helpers.samples import condition, stripes, written

STORED = PROJECT / "tests/stored"
SPARSE = changes({"rule": "hpca-sparse"}, "a condition")


@pytest.mark.parametrize(
    ("study", "name", "tiny"), [("beyond", "hpca-sparse", "patches"), ("sharing", "shared-2", "conv")]
)
def test_a_format_1_folder_goes_on_with_its_own_settings(study, name, tiny, tiny_run):
    folder = RunFolder(Path(shutil.copytree(STORED / f"{study}-format-1", "out")))
    began, record = folder.manifest().conditions[name].settings, folder.record_path(name, 0).read_bytes()
    for seeds in (2, 3):  # The second time, this release has written run.json.
        outcome = tiny_run(study, "--only", name, "--only", f"{name}-none", f"--seeds={seeds}", tiny=tiny)
        assert outcome.status == 0 and "resumes with its saved settings" in outcome.err
    conditions = folder.manifest().conditions
    assert (conditions[name].settings, conditions[f"{name}-none"].settings) == (began, began.without_learning())
    assert len(folder.records()) == 6 and folder.record_path(name, 0).read_bytes() == record
    assert "saved settings" not in tiny_run(study, "--only", name, "--out=new", tiny=tiny).err
    new = RunFolder(Path("new")).manifest()
    assert new.conditions[name].settings != began


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_a_dry_run_shows_the_settings_that_the_folder_would_go_on_with(precision, tiny_run):
    flags = "beyond", "--only=hpca-sparse", "--dry-run", f"--precision={precision}"
    assert "readout.rate: 0.0005" in tiny_run(*flags, tiny="patches").out
    shutil.copytree(STORED / "beyond-format-1", "out")
    outcome = tiny_run(*flags, tiny="patches")
    assert "readout.rate: 0.001" in outcome.out and outcome.err.count("resumes with its saved settings") == 1


def test_it_still_refuses_other_settings(tiny_run):
    shutil.copytree(STORED / "beyond-format-1", "out")
    before = Path("out/run.json").read_bytes()
    refusal = tiny_run("beyond", "--only=hpca-sparse", "--set=patches.steps=11", tiny="patches").refusal()
    assert "patches.steps=10, not 11" in refusal and Path("out/run.json").read_bytes() == before


def test_a_later_default_does_not_stop_a_folder_of_today(tiny_run, monkeypatch):
    tiny_run("softhebb", "--only=softhebb")
    assert "saved settings" not in tiny_run("softhebb", "--only=softhebb", "--seeds=2").err
    monkeypatch.setitem(preset("softhebb")["quick"], "readout.dropout", "0.25")
    outcome = tiny_run("softhebb", "--only=softhebb", "--only=softhebb-matched", "--seeds=3")
    assert outcome.status == 0 and "readout.dropout=0.5 (today 0.25)" in outcome.err
    assert {one.settings.readout.dropout for one in RunFolder(Path("out")).manifest().conditions.values()} == {0.5}


@pytest.mark.parametrize(
    ("before", "after", "flags"),
    [
        ("hebbian.rate: 0.05", "", []),
        ("rule: hpca", "rule: hpca-sparse", []),
        ("reference: softhebb", "reference: softhebb-hpca", []),
        ("benchmark: modular, augmentation: flip", "benchmark: modular", []),
        ("benchmark: modular", "benchmark: modular", ["--allow-flips"]),
    ],
)
def test_no_edit_of_the_users_is_taken_for_a_later_default(before, after, flags, tiny_run):
    def run(values, *flags):
        study = written("s.yaml", f"extends: softhebb\nconditions: {{a: {{{values}}}}}")
        return tiny_run(study, "--only=a", "--scale=full", *flags)

    assert run(before).status == 0
    assert "nothing was changed" in run(after, *flags).refusal()


@pytest.fixture
def earlier_local(tmp_path):
    """Release 63c5125 was stopped in the readout of `lc`, on images that it flipped."""
    return RunFolder(Path(shutil.copytree(STORED / "half-finished-63c5125", tmp_path / "out")))


def test_a_checkpoint_of_63c5125_goes_on_to_that_releases_result(earlier_local, tiny_run, monkeypatch):
    monkeypatch.setattr("hpca_mode.training.trainer.train_stage", pytest.fail)
    outcome = tiny_run("local", "--only=lc", tiny="local")
    assert outcome.status == 0 and "augmentation=fourfold (today threefold)" in outcome.err, outcome.err
    wanted = json.loads((earlier_local.path / "finished.json").read_text())
    assert earlier_local.record("lc", 0).curves["loss"] == pytest.approx(wanted["curves"]["loss"], abs=2e-4)


def test_only_a_control_joins_a_folder_whose_defaults_were_revised(earlier_local, tiny_run):
    assert "lc-pool-8 cannot join" in tiny_run("local", "--only=lc-pool-8", tiny="local").refusal()
    outcome = tiny_run("local", tiny="local")
    assert outcome.status == 0 and "fc is left out" in outcome.err
    settings = {name: one.settings for name, one in earlier_local.manifest().conditions.items()}
    assert settings == {"lc": (lc := settings["lc"])} | {
        f"lc-{kind}": lc.as_control(kind) for kind in ("matched", "none")
    }


def test_an_earlier_folder_refuses_a_revised_value_that_the_user_asks_for(earlier_local, tiny_run):
    refusal = tiny_run("local", "--only=lc", "--set=local.pool_epsilon=1e-3", tiny="local").refusal()
    assert "local.pool_epsilon=1e-05, not 0.001" in refusal


def test_the_recipe_serves_any_depth():
    deep = {"network": {"channels": [4] * 5, "kernel": 3, "power": 1, "pool": "avg2"}, "hebbian.temperature": 1}
    assert len(resolve([SPARSE, changes(deep, "--set")]).settings.layers) == 5
    assert len(resolve([SPARSE], "stl10").settings.layers) == 4


@given(st.integers(1, 6))
def test_so_does_the_wide_network(depth):
    free = {"network__kernel": 3, "hebbian__temperature": 1}
    taps = tuple(layer.tap for layer in condition("hpca-wide", network__channels=[4] * depth, **free).layers)
    assert taps == (0,) * (depth - 1) + (3,)


def test_a_study_replaces_a_condition_of_the_one_that_it_extends():
    Path("mine.yaml").write_text("extends: softhebb\nconditions:\n  softhebb: {network.channels: [7]}\n")
    plan = make_plan(Request("mine.yaml", "paper"))
    assert (plan.conditions["softhebb-hpca"].layers[0].channels, plan.scale) == (7, "custom")


def test_a_list_for_three_layers_still_runs_the_conditions_that_it_fits():
    kernels = ["network.kernel=[5,3,3]"]
    plan = make_plan(Request("beyond", "paper", changes=kernels))
    assert "hpca-wide" in plan.names and "hpca-fast" not in plan.names
    assert "hpca-fast is left out: --set: network.kernel has 3 values for 5 layers" in "".join(remarks(plan)[1:])
    with pytest.raises(HpcaError, match="3 values for 5 layers"):
        make_plan(Request("beyond", only=["hpca-fast"], changes=kernels))


@pytest.mark.parametrize("name", bundled())
def test_a_copy_of_a_bundled_study_means_the_same(name):
    ours, copy = load_study(name), load_study(shutil.copy(bundled()[name], "copy.yaml"))
    assert all(
        copy.resolve(each, Context("cifar10", False)).settings == ours.resolve(each, Context("cifar10", False)).settings
        for each in ours.names()
    )


@pytest.mark.parametrize(("side", "image_size"), [(8, None), (12, 8)])
def test_small_images_still_run_the_conditions_that_fit_them(side, image_size):
    (train, labels), (test, test_labels) = stripes(30, side=side), stripes(9, seed=1, side=side)
    np.savez("small.npz", x_train=train, y_train=labels, x_test=test, y_test=test_labels)
    plan = make_plan(Request("beyond", "paper", data="small.npz", image_size=image_size))
    assert "lc-sparse" in plan.names and "lc-sparse-two-layers" not in plan.names
    assert "lc-sparse-two-layers is left out: images of 8×8 are too small" in "".join(remarks(plan)[1:])
