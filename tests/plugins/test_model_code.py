"""A saved model finds the user's code again, and notices if it was edited."""

import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

from hpca_mode.config.changes import parse_changes
from hpca_mode.config.resolve import resolve_settings
from hpca_mode.errors import HpcaError
from hpca_mode.plugins.model_code import describe_model_code, find_model_code
from hpca_mode.plugins.registry import Registry
from tests.helpers.notebook import CELL, run_cell
from tests.helpers.samples import written

HELPER = "def gain():\n    return 1\n"
RULE = """from helper import gain
from hpca_mode import Rule
class Mine(Rule):
    def kernels(self, weight, state):
        return gain() * weight
    def update(self, views, weight, state):
        return weight, state
"""


class SavedModel:
    """What a model file would hold about one rule or learner."""

    def __init__(self, key, code, folder=Path()):
        registry = Registry(folder)
        self.name = registry.register(code)
        self.settings = resolve_settings([parse_changes({key: self.name}, "test")], registry).settings
        self.stored = describe_model_code(self.settings, registry)

    def find_code(self, folder=Path(), same_code=False):
        return find_model_code(Path("model"), self.settings, self.stored, folder, same_code).find(self.name)


def gain_of(rule_class):
    return rule_class().kernels(1, {})


@pytest.fixture
def model():
    written("home/mine.py", RULE)
    written("home/helper.py", HELPER)
    return SavedModel("rule", "mine.py:Mine", Path("home"))


@pytest.mark.medium
def test_the_code_is_found_where_it_was_despite_a_new_comment(model):
    written("home/helper.py", f"# A comment.\n{HELPER}")
    assert gain_of(model.find_code()) == 1


@pytest.mark.medium
def test_no_file_is_run_unless_the_user_names_a_folder(model):
    written("home/helper.py", "raise SystemExit")
    with pytest.raises(HpcaError, match="if you trust that code"):
        model.find_code(folder=None, same_code=True)


@pytest.mark.medium
def test_moved_code_is_found_only_in_the_folder_that_the_user_names(model):
    Path("home").rename("moved")
    with pytest.raises(HpcaError, match="--rules"):
        model.find_code()
    assert gain_of(model.find_code(Path("moved"))) == 1


@pytest.mark.medium
@pytest.mark.parametrize("file", ["home/mine.py", "home/helper.py"])
def test_edited_code_is_used_only_with_same_code(file, model):
    written(file, Path(file).read_text() + "def unrelated():\n    pass\n")
    with pytest.raises(HpcaError, match="add --same-code"):
        model.find_code()
    assert gain_of(model.find_code(same_code=True)) == 1


@pytest.mark.medium
def test_another_file_of_the_same_name_is_never_run(model):
    written("mine.py", "raise SystemExit")
    assert gain_of(model.find_code()) == 1
    assert gain_of(model.find_code(same_code=True)) == 1


@pytest.mark.medium
def test_a_file_outside_the_named_folder_is_never_run(model, monkeypatch):
    model.stored["mine.py:Mine"]["folder"] = "../home"
    monkeypatch.chdir(shutil.copytree("home", "elsewhere", ignore=shutil.ignore_patterns("*")))
    with pytest.raises(HpcaError, match="--rules"):
        model.find_code(same_code=True)


def test_a_rule_that_leaves_the_response_alone_is_not_needed(monkeypatch):
    assert SavedModel("rule", run_cell(monkeypatch).Shrink).stored == {}


@pytest.fixture
def imported_model(monkeypatch):
    """Return the model of a class that was imported from its file, as a later process would see it."""
    written("mine.py", RULE)
    written("helper.py", HELPER)
    monkeypatch.syspath_prepend(Path.cwd())
    model = SavedModel("rule", import_module("mine").Mine)
    del sys.modules["mine"]
    del sys.modules["helper"]
    return model


@pytest.mark.medium
def test_an_imported_class_is_loaded_from_its_file(imported_model):
    assert gain_of(imported_model.find_code()) == 1


@pytest.mark.medium
@pytest.mark.parametrize(("file", "text"), [("mine.py", RULE + "X = 1"), ("helper.py", HELPER.replace("1", "2"))])
def test_an_edit_to_an_imported_class_or_its_helper_is_refused(file, text, imported_model):
    written(file, text)
    with pytest.raises(HpcaError, match=r"mine\.py:Mine"):
        imported_model.find_code()


def test_an_edited_class_in_a_notebook_is_used_only_with_same_code(monkeypatch):
    model = SavedModel("learner", run_cell(monkeypatch).Mine)
    edited = run_cell(monkeypatch, CELL.replace("relu", "abs"))
    with pytest.raises(HpcaError, match="define it again in __main__"):
        model.find_code()
    assert model.find_code(same_code=True) is edited.Mine
