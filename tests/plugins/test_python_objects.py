"""A study as a mapping, with classes and functions in place of their names."""

import subprocess
import sys
import textwrap
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest

from hpca_mode import HpcaError, check_rule, load_model, run
from hpca_mode.plugins.live_code import digest
from hpca_mode.support.files import PACKAGE
from tests.helpers.own_learners import MINE
from tests.helpers.samples import stripes, written

CELL = """
import torch
import hpca_mode

RATE, OPTIONS, losses, calls = 0.1, {"decay": 0.5}, [], 0

def helper(rows):
    return rows.relu()

class Mine(hpca_mode.Learner):
    units: int = 5

    def build(self, shape, classes):
        self.weight = torch.nn.Parameter(torch.randn(self.units, shape[0] * shape[1] * shape[2]))

    def features(self, images):
        return [helper(images.flatten(1) @ self.weight.T)]

    def learn(self, views, labels):
        global calls
        calls += 1
        self.weight.data += RATE * (views[0].flatten(1).mean(0) - OPTIONS["decay"] * self.weight.data)

def hebb(patches, activity, weight):
    return RATE * activity.T @ patches

class Shrink(hpca_mode.Rule):
    share: float = 0.5

    def update(self, views, weight, state):
        return -self.share * weight, state
"""


@pytest.fixture
def notebook(monkeypatch):
    """Runs a cell in a new kernel, as a notebook's `__main__`, with no file behind it."""

    def cell(text):
        monkeypatch.setitem(sys.modules, "__main__", module := ModuleType("__main__"))
        exec(text, vars(module))
        return module

    return cell


@pytest.fixture
def study(npz):
    def run_it(condition, **flags):
        conditions = {"a": {"readout.epochs": 1} | condition}
        return run({"conditions": conditions}, **{"data": npz, "seeds": 1, "out": "out", "device": "cpu"} | flags)

    return run_it


def test_a_class_from_a_notebook_runs_takes_more_seeds_and_loads_in_a_new_kernel(study, notebook, hpca, npz):
    table = study({"learner": {"name": notebook(CELL).Mine, "units": 7}}, keep_models=True)
    assert list(table.condition) == ["a", "a-matched", "a-blind"] and len(table.attrs["verdicts"]) == 1
    assert len(study({"learner": notebook(CELL).Mine, "learner.units": 7}, seeds=2)) == 6
    notebook(CELL).losses.append(1.0)
    assert load_model("out/models/a.seed0.safetensors").embed(stripes(3)[0]).shape == (3, 7)
    edited = notebook(CELL.replace("relu", "abs"))
    with pytest.raises(HpcaError, match="was edited"):
        study({"learner": edited.Mine, "learner.units": 7}, seeds=3)
    assert "define it again in __main__" in hpca("predict", "out/models/a.seed0.safetensors", npz).refusal()


@pytest.mark.parametrize("member", ["hebb", "Shrink"])
def test_so_does_a_rule(member, study, notebook):
    table = study({"rule": getattr(notebook(CELL), member), "network.channels": [4]}, only="a")
    assert len(table) == 1


@pytest.mark.parametrize(
    ("old", "new", "noticed"),
    [
        ("0.1", "0.2", True),
        ('"decay": 0.5', '"decay": 0.6', True),
        ("rows.relu()", "rows.abs()", True),
        ("units: int = 5", "units: int = 6", True),
        ("mean(0) -", "mean(0) +", True),
        ("import torch\n", "# A comment.\n\nimport torch\n", False),
        ("activity.T @ patches", "activity.T @ patches.abs()", False),
        ("[], 0", "[], 9", False),
    ],
)
def test_a_digest_follows_what_the_class_reaches(old, new, noticed, notebook):
    assert old in CELL
    assert (digest(notebook(CELL).Mine) != digest(notebook(CELL.replace(old, new)).Mine)) == noticed


def test_a_model_of_an_imported_class_opens_from_its_file(study, hpca, npz, monkeypatch):
    written("theirs.py", MINE)
    monkeypatch.syspath_prepend(Path.cwd())
    study({"learner": import_module("theirs").Greedy}, only="a", keep_models=True)
    del sys.modules["theirs"]
    assert hpca("predict", "out/models/a.seed0.safetensors", npz).status == 0
    written("theirs.py", MINE.replace("nn.ReLU()", "nn.GELU()"))
    assert "theirs.py:Greedy" in hpca("predict", "out/models/a.seed0.safetensors", npz).refusal()


def test_an_instance_is_refused_since_its_weights_would_be_ignored(study, notebook):
    with pytest.raises(HpcaError, match="name its class"):
        study({"learner": notebook(CELL).Mine()})


@pytest.mark.slow
def test_workers_get_a_class_that_they_cannot_import(npz):
    calls = f"""
        study = {{"settings": {{"readout.epochs": 1, "network.channels": [4]}},
                 "conditions": {{"a": {{"learner": Mine}}, "b": {{"rule": Shrink}}}}}}
        flags = dict(data={str(npz)!r}, seeds=2, only=["a", "b"])
        one, two = (hpca_mode.run(study, jobs=n, out=str(n), **flags) for n in (1, 2))
        assert len(two) == 4 and list(one.accuracy) == list(two.accuracy)
    """
    program = f"import sys; sys.path.insert(0, {str(PACKAGE.parent)!r})\n{CELL}{textwrap.dedent(calls)}"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("name", ["Greedy", "Scheduled", "Hebbian"])
def test_a_sound_learner_passes_the_check(name, hpca):
    assert "keeps the contract of a learner" in hpca("rules", "--check", f"{written('mine.py', MINE)}:{name}").out


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("rows.relu()", "torch.nn.functional.dropout(rows)", "random in eval mode"),
        ("+= RATE *", "+= calls *", "from a checkpoint"),
        ("+= RATE *", "+= 0 *", "leaves its weights as they were"),
    ],
)
def test_the_check_names_a_learners_fault(old, new, fault, notebook):
    with pytest.raises(HpcaError, match=fault):
        check_rule(notebook(CELL.replace(old, new)).Mine)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Depthwise", "Residual"])
def test_the_upstreams_other_models_are_learners(name, hpca, vendor):
    assert hpca("rules", "--check", f"{PACKAGE.parent}/examples/modular_models.py:{name}").status == 0
