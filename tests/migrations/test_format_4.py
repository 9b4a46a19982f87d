"""A learner's run folders, model and checkpoints from 11e9e01, whose controls never called `learn`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from hpca_mode import load_model
from hpca_mode.runs.folder import RunFolder
from tests.helpers.golden import STORED
from tests.helpers.samples import stripes


@pytest.fixture(autouse=True)
def _stored_files():
    shutil.copytree(STORED / "learner-11e9e01", ".", dirs_exist_ok=True)


@pytest.fixture
def run(hpca, npz):
    def run_study(*flags):
        outcome = hpca("run", "mine.yaml", "--data", npz, "--device=cpu", *flags)
        assert outcome.status == 0, outcome.err

    return run_study


def read_verdict(hpca):
    (verdict,) = hpca("report", "finished", "--json").json()["verdicts"]
    return verdict


def read_record(folder, name):
    return RunFolder(Path(folder)).read_record(name, 0)


@pytest.mark.medium
def test_a_finished_folder_says_that_its_controls_are_the_earlier_ones(hpca):
    verdict = read_verdict(hpca)
    assert verdict["controls_version"] == "earlier"
    assert verdict["n"] == 2


@pytest.mark.medium
def test_added_seeds_are_not_pooled_with_the_earlier_ones(run, hpca):
    earlier_record = Path("finished/trials/mine-matched.seed0.json")
    before = earlier_record.read_bytes()
    run("--out=finished", "--seeds=5", "--only=mine", "--only=mine-none", "--only=mine-matched", "--only=mine-blind")
    verdict = read_verdict(hpca)
    assert verdict["controls_version"] == "current"
    assert verdict["n"] == 3
    assert earlier_record.read_bytes() == before


def test_the_untrained_control_takes_its_learners_views():
    conditions = RunFolder(Path("finished")).read_spec().conditions
    assert conditions["mine-none"].settings == conditions["mine"].settings.as_control("none")


@pytest.mark.medium
def test_a_model_predicts_as_it_did():
    images, labels = stripes(30, seed=1)
    predicted = load_model("finished/models/mine.seed0.safetensors", rules=".").predict_proba(images).argmax(1)
    assert 100 * np.mean(predicted == labels) == pytest.approx(read_record("finished", "mine").accuracy)


@pytest.mark.medium
@pytest.mark.parametrize(("name", "stages_left"), [("mine", 2), ("mine-blind", 3)])
def test_a_learner_resumes_and_its_control_starts_again(name, stages_left, run, trained_stages):
    run("--out=half-finished", "--seeds=1", f"--only={name}")
    assert trained_stages.count(name) == stages_left

    run("--out=uninterrupted", "--seeds=1", f"--only={name}")
    expected = read_record("uninterrupted", name).weight_change
    assert read_record("half-finished", name).weight_change == pytest.approx(expected, rel=1e-4)
