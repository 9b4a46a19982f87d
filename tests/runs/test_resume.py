"""A resumed run uses the settings saved in its folder, unless the user has asked for others."""

import json
import shutil
from pathlib import Path

import pytest

from hpca_mode.config.overrides import load_preset
from hpca_mode.runs.folder import RunFolder
from tests.helpers.paths import PROJECT
from tests.helpers.runs import OUT, rows
from tests.helpers.samples import written

RESUME_NOTE = "resumes with its saved settings"


def copy_stored_folder(name):
    shutil.copytree(PROJECT / "tests/stored" / name, OUT)
    return RunFolder(OUT)


@pytest.fixture
def earlier_local_folder():
    """A folder that release 63c5125 left in the readout of `lc`, on images that it flipped."""
    return copy_stored_folder("half-finished-63c5125")


@pytest.mark.medium
@pytest.mark.parametrize(
    ("study", "name", "tiny"), [("beyond", "hpca-sparse", "patches"), ("sharing", "shared-2", "conv")]
)
def test_a_format_1_folder_resumes_with_its_own_settings(study, name, tiny, tiny_run):
    folder = copy_stored_folder(f"{study}-format-1")
    saved_settings = folder.read_spec().conditions[name].settings
    first_record = folder.record_path(name, 0).read_bytes()
    for seeds in (2, 3):  # The second time, this release has written run.json.
        outcome = tiny_run(study, "--only", name, "--only", f"{name}-none", f"--seeds={seeds}", tiny=tiny)
        assert outcome.status == 0, outcome.err
        assert RESUME_NOTE in outcome.err
    conditions = folder.read_spec().conditions
    assert conditions[name].settings == saved_settings
    assert conditions[f"{name}-none"].settings == saved_settings.without_learning()
    assert len(folder.read_records()) == 6
    assert folder.record_path(name, 0).read_bytes() == first_record

    assert RESUME_NOTE not in tiny_run(study, "--only", name, "--out=new", tiny=tiny).err
    assert RunFolder(Path("new")).read_spec().conditions[name].settings != saved_settings


@pytest.mark.medium
@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_a_dry_run_shows_the_settings_that_the_folder_would_resume_with(precision, tiny_run):
    arguments = ("beyond", "--only=hpca-sparse", "--dry-run", f"--precision={precision}")
    assert "readout.rate: 0.0005" in tiny_run(*arguments, tiny="patches").out
    copy_stored_folder("beyond-format-1")
    outcome = tiny_run(*arguments, tiny="patches")
    assert "readout.rate: 0.001" in outcome.out
    assert outcome.err.count(RESUME_NOTE) == 1


@pytest.mark.medium
def test_a_format_1_folder_refuses_other_settings(tiny_run):
    folder = copy_stored_folder("beyond-format-1")
    stored_spec = folder.spec_path.read_bytes()
    refusal = tiny_run("beyond", "--only=hpca-sparse", "--set=patches.steps=11", tiny="patches").refusal()
    assert "patches.steps=10, not 11" in refusal
    assert folder.spec_path.read_bytes() == stored_spec


@pytest.mark.medium
def test_a_later_default_does_not_stop_a_current_folder(tiny_run, monkeypatch):
    tiny_run("softhebb", "--only=softhebb")
    assert RESUME_NOTE not in tiny_run("softhebb", "--only=softhebb", "--seeds=2").err
    monkeypatch.setitem(load_preset("softhebb")["quick"], "readout.dropout", "0.25")
    outcome = tiny_run("softhebb", "--only=softhebb", "--only=softhebb-matched", "--seeds=3")
    assert outcome.status == 0, outcome.err
    assert "readout.dropout=0.5 (today 0.25)" in outcome.err
    conditions = RunFolder(OUT).read_spec().conditions.values()
    assert {condition.settings.readout.dropout for condition in conditions} == {0.5}


@pytest.mark.medium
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
def test_a_users_edit_is_never_mistaken_for_a_later_default(before, after, flags, tiny_run):
    def run(values, *flags):
        study = written("s.yaml", f"extends: softhebb\nconditions: {{a: {{{values}}}}}")
        return tiny_run(study, "--only=a", "--scale=full", *flags)

    assert run(before).status == 0
    assert "nothing was changed" in run(after, *flags).refusal()


@pytest.mark.medium
def test_a_checkpoint_of_63c5125_resumes_to_that_releases_result(earlier_local_folder, tiny_run, monkeypatch):
    monkeypatch.setattr("hpca_mode.training.trainer.train_stage", pytest.fail)
    outcome = tiny_run("local", "--only=lc", tiny="local")
    assert outcome.status == 0, outcome.err
    assert "augmentation=fourfold (today threefold)" in outcome.err
    expected = json.loads((OUT / "finished.json").read_text())
    losses = earlier_local_folder.read_record("lc", 0).curves["loss"]
    assert losses == pytest.approx(expected["curves"]["loss"], abs=2e-4)


def test_a_new_condition_cannot_join_a_folder_whose_defaults_have_changed(earlier_local_folder, tiny_run):
    assert "lc-pool-8 cannot join" in tiny_run("local", "--only=lc-pool-8", tiny="local").refusal()


@pytest.mark.medium
def test_controls_can_join_a_folder_whose_defaults_have_changed(earlier_local_folder, tiny_run):
    saved = earlier_local_folder.read_spec().conditions["lc"].settings
    outcome = tiny_run("local", tiny="local")
    assert outcome.status == 0, outcome.err
    assert "fc is left out" in outcome.err
    settings = {name: condition.settings for name, condition in earlier_local_folder.read_spec().conditions.items()}
    assert settings == {"lc": saved, "lc-matched": saved.as_control("matched"), "lc-none": saved.as_control("none")}


@pytest.mark.medium
def test_an_earlier_folder_refuses_a_new_default_that_the_user_asks_for(earlier_local_folder, tiny_run):
    refusal = tiny_run("local", "--only=lc", "--set=local.pool_epsilon=1e-3", tiny="local").refusal()
    assert "local.pool_epsilon=1e-05, not 0.001" in refusal


@pytest.mark.medium
def test_auto_resumes_a_folder_in_the_precision_that_it_has(tiny_run):
    tiny_run("softhebb", "--only=softhebb", "--precision=bfloat16")
    tiny_run("softhebb", "--only=softhebb", "--precision=auto", "--seeds=2")
    assert [row["precision"] for row in rows()] == ["bfloat16", "bfloat16"]
