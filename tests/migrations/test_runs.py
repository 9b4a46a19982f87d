"""The settings, models and run folders of earlier releases keep their meaning."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from hpca_mode import load_model
from hpca_mode.config.flat_settings import diff_settings
from hpca_mode.config.settings import Settings
from hpca_mode.config.study import ResolveContext
from hpca_mode.config.study_file import load_study
from hpca_mode.migrations.runs import upgrade_settings
from hpca_mode.plugins.registry import Registry
from hpca_mode.runs.folder import RunFolder
from tests.helpers import golden
from tests.helpers.golden import GOLDEN, STORED
from tests.helpers.samples import stripes


@pytest.mark.medium
def test_stored_settings_differ_from_todays_only_in_the_revised_defaults():
    studies = {name: load_study(name) for name in GOLDEN}
    revisions = set()
    for line in gzip.decompress((STORED / "settings-01eb75d.jsonl.gz").read_bytes()).splitlines():
        study, name, protocol, quick, stored = json.loads(line)
        upgraded = Settings.model_validate(upgrade_settings(stored, stored_format=2))
        current = studies[study].resolve(name, ResolveContext(Registry(), protocol, quick)).settings
        for key, (earlier_value, current_value) in diff_settings(upgraded, current).items():
            revisions.add((study, key, str(earlier_value), str(current_value)))
    assert revisions == {
        ("modular", "augmentation", "crop-flip", "flip"),
        ("modular", "zca_images", "0", "10"),
        ("local", "local.pool_epsilon", "1e-05", "0.001"),
        ("local", "readout.start", "default", "glorot"),
        ("local", "readout.dropout", "0.1", "0.0"),
        ("local", "hebbian.images", "all", "labelled"),
    }


@pytest.mark.parametrize("path", sorted((STORED / "models-01eb75d").iterdir()), ids=lambda path: path.stem)
def test_a_stored_model_gives_its_features(path):
    images, _ = stripes(30, seed=1)
    features = golden.sample_features(load_model(path, "cpu").embed(images))
    expected = GOLDEN[golden.find_study(path.stem)][path.stem]["features"]
    assert features == pytest.approx(expected, abs=1e-4 * expected[0])


def test_a_model_keeps_the_epsilon_of_its_pooling():
    images, _ = stripes(2, seed=1)
    features = load_model(STORED / "models-63c5125/lc.safetensors", "cpu").embed(images)
    assert features == pytest.approx(np.load(STORED / "models-63c5125/lc-features.npy"), abs=1e-4)


@pytest.fixture
def own_rule_folder():
    """Copy a folder that ran a user's rule before there were matched controls."""
    shutil.copytree(STORED / "own-rule", "mine")
    return Path("mine/run")


@pytest.mark.medium
def test_a_folder_without_matched_controls_is_reported_against_its_untrained_one(own_rule_folder, hpca):
    (verdict,) = hpca("report", own_rule_folder, "--json").json()["verdicts"]
    assert verdict["control"] == "instar-none"
    assert verdict["n"] == 2
    assert "not a matched one" in verdict["reason"]


def test_the_model_of_a_users_rule_predicts(own_rule_folder, hpca, npz):
    assert hpca("predict", own_rule_folder / "models/instar.seed0.safetensors", npz).status == 0


@pytest.mark.medium
def test_the_folder_of_a_users_rule_takes_seeds_and_controls(own_rule_folder, tiny_run):
    flags = ["--only=instar", "--only=instar-matched", "--seeds=3"]
    outcome = tiny_run("mine/mine.yaml", f"--out={own_rule_folder}", *flags)
    assert outcome.status == 0, outcome.err
    assert "4 trials to run, 2 finished" in outcome.err
    assert len(RunFolder(own_rule_folder).read_records()) == 8
