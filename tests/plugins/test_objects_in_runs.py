"""Runs of a study that is a mapping, with classes and functions in place of their names."""

import subprocess
import sys
import textwrap

import pytest

from hpca_mode import HpcaError, load_model, run
from tests.helpers.notebook import CELL, run_cell
from tests.helpers.paths import PROJECT
from tests.helpers.samples import stripes


@pytest.fixture
def run_condition(npz):
    def run_one(settings, seeds=1, **options):
        study = {"conditions": {"a": {"readout.epochs": 1} | settings}}
        return run(study, data=npz, seeds=seeds, out="out", device="cpu", **options)

    return run_one


@pytest.mark.medium
def test_a_learner_from_a_notebook_gets_its_controls_and_a_verdict(run_condition, monkeypatch):
    table = run_condition({"learner": run_cell(monkeypatch).Mine})
    assert list(table.condition) == ["a", "a-matched", "a-blind"]
    assert len(table.attrs["verdicts"]) == 1


@pytest.mark.medium
def test_it_takes_more_seeds_after_a_restart(run_condition, monkeypatch):
    run_condition({"learner": {"name": run_cell(monkeypatch).Mine, "units": 7}}, only="a")
    table = run_condition({"learner": run_cell(monkeypatch).Mine, "learner.units": 7}, seeds=2, only="a")
    assert len(table) == 2


@pytest.mark.medium
def test_its_folder_refuses_an_edit(run_condition, monkeypatch):
    run_condition({"learner": run_cell(monkeypatch).Mine}, only="a")
    edited = run_cell(monkeypatch, CELL.replace("relu", "abs"))
    with pytest.raises(HpcaError, match="was edited"):
        run_condition({"learner": edited.Mine}, seeds=2, only="a")


@pytest.mark.medium
def test_its_model_loads_after_a_restart(run_condition, monkeypatch):
    run_condition({"learner": run_cell(monkeypatch).Mine}, only="a", keep_models=True)
    run_cell(monkeypatch).losses.append(1.0)
    images, _ = stripes(3)
    assert load_model("out/models/a.seed0.safetensors").embed(images).shape == (3, 5)


@pytest.mark.medium
@pytest.mark.parametrize("member", ["hebb", "Shrink"])
def test_a_rule_from_a_notebook_runs(member, run_condition, monkeypatch):
    rule = getattr(run_cell(monkeypatch), member)
    assert len(run_condition({"rule": rule, "network.channels": [4]}, only="a")) == 1


def test_an_instance_of_a_learner_is_refused_since_its_weights_would_be_ignored(run_condition, monkeypatch):
    with pytest.raises(HpcaError, match="name its class"):
        run_condition({"learner": run_cell(monkeypatch).Mine()})


@pytest.mark.slow
def test_workers_get_a_class_that_they_cannot_import(npz):
    calls = f"""
        study = {{"settings": {{"readout.epochs": 1, "network.channels": [4]}},
                 "conditions": {{"a": {{"learner": Mine}}, "b": {{"rule": Shrink}}}}}}
        options = dict(data={str(npz)!r}, seeds=2, only=["a", "b"], keep_models=True)
        serial = hpca_mode.run(study, jobs=1, out="serial", **options)
        parallel = hpca_mode.run(study, jobs=2, out="parallel", **options)
        assert len(parallel) == 4
        assert list(serial.accuracy) == list(parallel.accuracy)
        hpca_mode.load_model("parallel/models/a.seed0.safetensors")
    """
    program = f"import sys; sys.path.insert(0, {str(PROJECT)!r})\n{CELL}{textwrap.dedent(calls)}"
    subprocess.run([sys.executable, "-c", program], check=True)
