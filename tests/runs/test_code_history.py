"""`--same-code`: a folder accepts an edit to the user's code, and keeps all that it has computed."""

import json
from pathlib import Path

import pytest

import hpca_mode
from hpca_mode.errors import HpcaError
from hpca_mode.runs.folder import RunFolder
from hpca_mode.training import trainer
from tests.helpers.runs import OUT, interrupt_third_job, results, snapshot
from tests.helpers.samples import TINY, stripes, written

pytestmark = pytest.mark.medium

CODE = """
import torch

import hpca_mode


def instar(patches, activity, weight):
    edit = {edit}
    return (activity.T @ patches - activity.sum(0)[:, None] * weight) / len(patches)


def hebb(patches, activity, weight):
    edit = {edit}
    return activity.T @ patches / len(patches)


def spread(features):
    edit = {edit}
    return {{"spread": float(features.std())}}


class Smoother(hpca_mode.Learner):
    def build(self, shape, classes):
        self.layer = hpca_mode.HebbianConv2d(shape[0], 4, 3)

    def features(self, images):
        edit = {edit}
        return [self.layer(images).relu().mean((2, 3))]

    def learn(self, views, labels):
        self.layer(views[0])
"""
RULE_STUDY = "conditions: {a: {rule: 'mine.py:instar'}, b: {rule: 'mine.py:hebb'}}\n"
TUNED_STUDY = RULE_STUDY + "tune: {trials: 3, conditions: {a: {hebbian.rate: [0.01, 0.02, 0.04]}}}"
MEASURE_STUDY = "conditions: {a: {}}\nevaluate: {mine: {measure: 'mine.py:spread'}}"
LEARNER_STUDY = "conditions: {a: {learner: 'mine.py:Smoother'}}"


def write_code(edit):
    """Write the user's code. Each value of `edit` gives other syntax trees, which compute the same numbers."""
    written("mine.py", CODE.format(edit=edit))


@pytest.fixture
def run(tiny_run):
    """Run a study, given as text, that uses the first version of the user's code."""
    write_code(edit=0)
    return lambda study, *flags: tiny_run(written("s.yaml", study), *flags)


@pytest.mark.parametrize("study", [RULE_STUDY, TUNED_STUDY, MEASURE_STUDY], ids=["rule", "tuned", "measure"])
def test_the_refusal_of_an_edit_names_the_flag(study, run):
    run(study, "--only=a")
    files = snapshot()
    write_code(edit=10)
    assert "--same-code" in run(study, "--only=a", "--seeds=2").refusal()
    assert snapshot() == files


def test_the_folder_keeps_its_trials_and_takes_more_also_without_the_flag(run):
    run(RULE_STUDY, "--only=a")
    first_record = RunFolder(OUT).record_path("a", 0).read_bytes()
    write_code(edit=10)
    assert "1 trials to run, 1 finished" in run(RULE_STUDY, "--only=a", "--seeds=2", "--same-code").err
    assert "1 trials to run, 2 finished" in run(RULE_STUDY, "--only=a", "--seeds=3").err
    assert RunFolder(OUT).record_path("a", 0).read_bytes() == first_record
    assert [record.status for record in RunFolder(OUT).read_records()] == ["done"] * 3


def test_a_further_edit_is_refused_again(run):
    run(RULE_STUDY, "--only=a")
    write_code(edit=10)
    assert run(RULE_STUDY, "--only=a", "--same-code").status == 0
    write_code(edit=200)
    assert "--same-code" in run(RULE_STUDY, "--only=a", "--seeds=2").refusal()


def test_the_first_version_of_the_code_is_still_accepted(run):
    run(RULE_STUDY, "--only=a")
    write_code(edit=10)
    run(RULE_STUDY, "--only=a", "--same-code")
    write_code(edit=0)
    assert run(RULE_STUDY, "--only=a", "--seeds=2").status == 0


def test_the_flag_covers_the_conditions_that_only_leaves_out(run):
    run(RULE_STUDY, "--only=a", "--only=b")
    write_code(edit=10)
    run(RULE_STUDY, "--only=a", "--same-code")
    assert run(RULE_STUDY, "--only=b", "--seeds=2").status == 0


def test_a_control_that_is_added_after_the_edit_belongs_to_its_condition(run, hpca):
    run(RULE_STUDY, "--only=a", "--seeds=2")
    write_code(edit=10)
    run(RULE_STUDY, "--only=a-matched", "--seeds=2", "--same-code")
    (verdict,) = hpca("report", OUT, "--json").json()["verdicts"]
    assert verdict["control"] == "a-matched"


def test_the_flag_does_not_excuse_other_settings(run):
    run(RULE_STUDY, "--only=a")
    write_code(edit=10)
    assert "readout.epochs=3, not 4" in run(RULE_STUDY, "--only=a", "--set=readout.epochs=4", "--same-code").refusal()


def test_a_dry_run_accepts_nothing(run):
    run(RULE_STUDY, "--only=a")
    files = snapshot()
    write_code(edit=10)
    assert run(RULE_STUDY, "--only=a", "--same-code", "--dry-run").status == 0
    assert snapshot() == files


def test_the_flag_changes_nothing_if_the_code_is_unchanged(run):
    run(RULE_STUDY, "--only=a", "--same-code")
    assert run(RULE_STUDY, "--only=a", "--same-code").status == 0
    assert "same_code" not in json.loads((OUT / "run.json").read_text())


def test_an_interrupted_trial_resumes_from_its_checkpoint(run, monkeypatch):
    run(RULE_STUDY, "--only=a", "--out=unbroken")
    stages = []
    train_stage = trainer.train_stage

    def interrupt_second_stage(*arguments, **keywords):
        stages.append(arguments[3])
        if len(stages) == 2:
            raise KeyboardInterrupt
        return train_stage(*arguments, **keywords)

    monkeypatch.setattr("hpca_mode.training.checkpoint.INTERVAL", 0)
    monkeypatch.setattr(trainer, "train_stage", interrupt_second_stage)
    assert run(RULE_STUDY, "--only=a").status == 130
    write_code(edit=10)
    assert run(RULE_STUDY, "--only=a", "--same-code").status == 0
    assert len(stages) == 3  # The first layer's stage, and the second layer's twice.
    assert results() == results(Path("unbroken"))


def test_finished_tuning_is_kept(run):
    run(TUNED_STUDY, "--only=a")
    write_code(edit=10)
    for flags in (["--seeds=2", "--same-code"], ["--seeds=3"]):
        outcome = run(TUNED_STUDY, "--only=a", *flags)
        assert outcome.status == 0, outcome.err
        assert "Tuning on" not in outcome.err


def test_interrupted_tuning_keeps_its_finished_trials(run, monkeypatch):
    interrupt_third_job(monkeypatch)
    assert run(TUNED_STUDY, "--only=a").status == 130
    write_code(edit=10)
    outcome = run(TUNED_STUDY, "--only=a", "--same-code")
    assert outcome.status == 0, outcome.err
    assert "1 trials to run, 2 finished" in outcome.err
    assert "Tuning on" not in run(TUNED_STUDY, "--only=a", "--seeds=2").err


def test_measurements_from_before_and_after_the_edit_are_one_evaluation(run):
    run(MEASURE_STUDY, "--only=a")
    write_code(edit=10)
    assert "1 trials to run, 1 finished" in run(MEASURE_STUDY, "--only=a", "--seeds=2", "--same-code").err
    assert "1 trials to run, 2 finished" in run(MEASURE_STUDY, "--only=a", "--seeds=3").err
    folder = RunFolder(OUT)
    (eval_spec,) = folder.read_spec().evaluate
    assert [record.measurements[0].point for record in folder.read_records()] == [eval_spec] * 3


@pytest.fixture
def saved_model(hpca, npz):
    """Save a model that needs the user's code, and return its path with a function that runs its study again."""
    write_code(edit=0)
    flags = ("--data", npz, "--out", OUT, "--only=a", "--seeds=1", "--device=cpu", "--set=readout.epochs=2")
    study = written("s.yaml", LEARNER_STUDY)
    assert hpca("run", study, *flags, "--keep-models").status == 0
    return RunFolder(OUT).model_path("a", 0), lambda *more: hpca("run", study, *flags, *more)


def test_saved_models_load_with_the_edited_code(saved_model):
    path, run_again = saved_model
    images, _ = stripes(6)
    probabilities = hpca_mode.load_model(path, rules=".").predict_proba(images)
    write_code(edit=10)
    with pytest.raises(HpcaError):
        hpca_mode.load_model(path, rules=".")
    assert "0 trials to run" in run_again("--same-code").err
    assert (hpca_mode.load_model(path, rules=".").predict_proba(images) == probabilities).all()


@pytest.mark.parametrize("command", ["predict", "embed"])
def test_the_commands_for_a_model_take_the_flag_too(command, saved_model, hpca, npz):
    path, _ = saved_model
    write_code(edit=10)
    assert "--same-code" in hpca(command, path, npz, "--rules=.").refusal()
    assert hpca(command, path, npz, "--same-code", "--rules=.").status == 0


def test_a_damaged_model_does_not_get_a_new_checksum(saved_model):
    path, run_again = saved_model
    damaged = bytearray(path.read_bytes())
    damaged[-1] ^= 1
    path.write_bytes(damaged)
    write_code(edit=10)
    assert "is damaged" in run_again("--same-code").err
    assert path.read_bytes() == damaged


def test_python_accepts_an_edited_function_with_same_code(npz):
    def run(rule, **options):
        rule.__name__ = "mine"
        study = {"conditions": {"a": {"rule": rule}}}
        return hpca_mode.run(study, data=npz, only="a", set=TINY["conv"], backend="builtin", out=OUT, **options)

    def original(patches, activity, weight):
        return activity.T @ patches

    def edited(patches, activity, weight):
        return (patches.T @ activity).T

    run(original, seeds=1)
    with pytest.raises(HpcaError, match="same_code=True"):
        run(edited, seeds=2)
    assert list(run(edited, seeds=2, same_code=True).seed) == [0, 1]


@pytest.mark.slow
def test_worker_processes_accept_the_edited_code(run):
    run(RULE_STUDY, "--only=a")
    write_code(edit=10)
    outcome = run(RULE_STUDY, "--only=a", "--seeds=3", "--jobs=2", "--same-code")
    assert outcome.status == 0, outcome.err
