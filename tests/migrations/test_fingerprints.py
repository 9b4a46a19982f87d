"""Folders and models with the fingerprints of 11e9e01 accept the same code, and still refuse edited code."""

import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

from hpca_mode import HpcaError, load_model, run
from hpca_mode.migrations.file_digests import earlier_file_digests
from hpca_mode.runs.folder import RunFolder
from tests.helpers.notebook import run_cell
from tests.helpers.paths import PROJECT
from tests.helpers.samples import stripes, written

needs_the_same_bytecode = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="the stored digests of objects are those of Python 3.11"
)


@pytest.fixture(autouse=True)
def _stored_files():
    """Copy the stored files. `file` ran study.yaml, `imported` a class of mine.py, and `cell` one from a notebook."""
    shutil.copytree(PROJECT / "tests/stored/code-11e9e01", ".", dirs_exist_ok=True)


@pytest.fixture
def add_seed(npz):
    def run_two_seeds(study, out):
        return run(study, data=npz, seeds=2, only="mine", out=out, device="cpu")

    return run_two_seeds


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    written(file, text.replace(old, new))


def learner_study(learner_class):
    return {"conditions": {"mine": {"learner": learner_class, "readout.epochs": 2}}}


def model_accuracy(folder):
    images, labels = stripes(30, seed=1)
    predicted = load_model(f"{folder}/models/mine.seed0.safetensors", rules=".").predict_proba(images).argmax(1)
    return 100 * (predicted == labels).mean()


@pytest.mark.medium
def test_a_rule_with_a_helper_a_view_and_a_measure_takes_another_seed(add_seed):
    kept = [Path("file/trials/mine.seed0.json"), *Path("file/tuning/trials").iterdir()]
    before = [path.read_bytes() for path in kept]
    assert set(add_seed("study.yaml", "file").seed) == {0, 1}
    assert [path.read_bytes() for path in kept] == before
    assert len(list(Path("file/tuning/trials").iterdir())) == 2


@pytest.mark.medium
@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("helper.py", "0.5", "0.25"),
        ("mine.py", "gain() * weight", "weight"),
        ("mine.py", "gain() * images\n", "images\n"),
        ("mine.py", "features.std()", "features.var()"),
    ],
    ids=["helper", "rule", "view", "measure"],
)
def test_its_folder_refuses_an_edit(file, old, new, add_seed):
    edit(file, old, new)
    with pytest.raises(HpcaError, match="edited"):
        add_seed("study.yaml", "file")


@pytest.mark.medium
@pytest.mark.parametrize("folder", ["file", "imported"])
def test_a_model_finds_its_code_in_its_file(folder):
    assert model_accuracy(folder) == pytest.approx(RunFolder(Path(folder)).read_record("mine", 0).accuracy)


@pytest.mark.parametrize("folder", ["file", "imported"])
def test_a_model_refuses_an_edited_helper(folder):
    edit("helper.py", "0.5", "0.25")
    with pytest.raises(HpcaError, match="as it was when it was trained"):
        model_accuracy(folder)


@pytest.mark.medium
@needs_the_same_bytecode
def test_an_imported_class_takes_another_seed(add_seed, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    assert list(add_seed(learner_study(import_module("mine").Imported), "imported").seed) == [0, 1]


@pytest.mark.medium
@needs_the_same_bytecode
def test_a_class_from_a_notebook_opens_its_model_and_takes_another_seed(add_seed, monkeypatch):
    notebook = run_cell(monkeypatch, Path("cell.py").read_text())
    assert model_accuracy("cell") == pytest.approx(RunFolder(Path("cell")).read_record("mine", 0).accuracy)
    assert list(add_seed(learner_study(notebook.Mine), "cell").seed) == [0, 1]


@pytest.mark.medium
@needs_the_same_bytecode
def test_its_folder_and_its_model_refuse_an_edited_global(add_seed, monkeypatch):
    edit("cell.py", "RATE = 0.1", "RATE = 0.2")
    notebook = run_cell(monkeypatch, Path("cell.py").read_text())
    with pytest.raises(HpcaError, match="was edited"):
        add_seed(learner_study(notebook.Mine), "cell")
    with pytest.raises(HpcaError, match="define it again"):
        model_accuracy("cell")


def test_a_rule_that_imports_only_libraries_has_its_released_digest():
    source = (
        "import json, torch, hpca_mode\nfrom library import gain\n"
        "def rule(patches, activity, weight):\n    return gain(json, torch, hpca_mode)\n"
    )
    written("home/json.py", "")
    file = Path(written("home/r.py", source)).resolve()
    assert earlier_file_digests("r.py:rule", file) == ("e97233ad8c9a716f", "e97233ad8c9a716f")
