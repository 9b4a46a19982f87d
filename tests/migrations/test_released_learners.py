"""A learner's run folders, model and checkpoints from 11e9e01, whose controls never called `learn`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from hpca_mode import load_model
from hpca_mode.runs.folder import RunFolder
from hpca_mode.training import trainer
from tests.helpers.paths import PROJECT
from tests.helpers.samples import stripes

STORED = PROJECT / "tests/stored" / "learner-11e9e01"


@pytest.fixture
def run(hpca, npz):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)

    def run(*flags):
        outcome = hpca("run", "mine.yaml", "--data", npz, "--device=cpu", *flags)
        assert outcome.status == 0, outcome.err

    return run


def verdict(hpca):
    (found,) = hpca("report", "finished", "--json").json()["verdicts"]
    return found


def test_a_finished_folder_says_that_its_controls_are_the_earlier_ones(run, hpca):
    found = verdict(hpca)
    assert (found["controls_version"], found["n"]) == ("earlier", 2)


def test_added_seeds_are_not_pooled_with_the_earlier_ones(run, hpca):
    earlier = Path("finished/trials/mine-matched.seed0.json").read_bytes()
    run("--out=finished", "--seeds=5", *(f"--only=mine{end}" for end in ("", "-none", "-matched", "-blind")))
    found = verdict(hpca)
    assert (found["controls_version"], found["n"]) == ("current", 3)
    assert Path("finished/trials/mine-matched.seed0.json").read_bytes() == earlier


def test_the_untrained_control_takes_its_learners_views(run):
    conditions = RunFolder(Path("finished")).manifest().conditions
    assert conditions["mine-none"].settings == conditions["mine"].settings.as_control("none")


def test_a_model_predicts_as_it_did(run):
    images, labels = stripes(30, seed=1)
    predicted = load_model("finished/models/mine.seed0.safetensors").predict_proba(images).argmax(1)
    assert 100 * np.mean(predicted == labels) == pytest.approx(RunFolder(Path("finished")).record("mine", 0).accuracy)


@pytest.mark.parametrize(("name", "stages_left"), [("mine", 2), ("mine-blind", 3)])
def test_a_learner_resumes_and_its_control_starts_again(name, stages_left, run, monkeypatch):
    epochs = []
    train_stage = trainer.train_stage

    def counted(learner, driver, batches, stage, *more):
        if learner.setup.trial.condition:
            epochs.append(stage.epoch)
        return train_stage(learner, driver, batches, stage, *more)

    monkeypatch.setattr(trainer, "train_stage", counted)
    run("--out=half-finished", "--seeds=1", f"--only={name}")
    assert len(epochs) == stages_left
    run("--out=new", "--seeds=1", f"--only={name}")
    resumed, whole = (RunFolder(Path(folder)).record(name, 0) for folder in ("half-finished", "new"))
    assert resumed.weight_change == pytest.approx(whole.weight_change, rel=1e-4)
