"""The modules that a user's rule imports from beside it count as its code, and are never served stale."""

import importlib
import json
import os
import sys
from pathlib import Path

import pytest

from hpca_mode import load_model
from hpca_mode.errors import HpcaError
from hpca_mode.plugins import own_rules
from hpca_mode.plugins.registry import Registry
from tests.helpers.runs import OUT, results, snapshot
from tests.helpers.samples import written

HELPER = "def gain():\n    return 1\n"
HOME = Path("home")


def rule(imports, value="gain()", inside=""):
    return f"{imports}\ndef rule(patches, activity, weight):\n    {inside}\n    return {value}\n"


#: The rule's name, and the files beside HELPER, which is the last one named.
LAYOUTS = {
    "from": ("r.py:rule", {"r.py": rule("from helper import gain")}, "helper.py"),
    "alias": ("r.py:rule", {"r.py": rule("import helper as h", "h.gain()")}, "helper.py"),
    "star": ("r.py:rule", {"r.py": rule("from helper import *")}, "helper.py"),
    "in a function": ("r.py:rule", {"r.py": rule("", inside="from helper import gain")}, "helper.py"),
    "getattr": ("r.py:rule", {"r.py": rule("import helper", "getattr(helper, 'ga' + 'in')()")}, "helper.py"),
    "import_module": (
        "r.py:rule",
        {"r.py": rule("import importlib", "importlib.import_module('helper').gain()")},
        "helper.py",
    ),
    "transitive": (
        "r.py:rule",
        {"r.py": rule("from near import other", "other()"), "near.py": "from far import gain as other"},
        "far.py",
    ),
    "passed on": ("r.py:rule", {"r.py": "from near import *", "near.py": rule("from far import gain")}, "far.py"),
    "circular": (
        "r.py:rule",
        {"r.py": rule("import near", "near.gain()"), "near.py": "import r\nfrom far import gain"},
        "far.py",
    ),
    "package": (
        "r.py:rule",
        {"r.py": rule("import kit", "kit.gain()"), "kit/__init__.py": "from .deep.maths import gain"},
        "kit/deep/maths.py",
    ),
    "bare folder": ("r.py:rule", {"r.py": rule("import kit.maths", "kit.maths.gain()")}, "kit/maths.py"),
    "relative": (
        "lab.rules.r:rule",
        {"lab/__init__.py": "", "lab/rules/__init__.py": "", "lab/rules/r.py": rule("from ..maths import gain")},
        "lab/maths.py",
    ),
    "relative module": (
        "lab.r:rule",
        {"lab/__init__.py": "from .r import rule", "lab/r.py": rule("from . import maths", "maths.gain()")},
        "lab/maths.py",
    ),
    "rule in __init__": ("lab:rule", {"lab/__init__.py": rule("from .maths import gain")}, "lab/maths.py"),
    "module": ("r:rule", {"r.py": rule("from helper import gain")}, "helper.py"),
}


@pytest.fixture(autouse=True)
def _own_imports(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield
    for name in [name for name in sys.modules if name.split(".")[0] in ("lab", "helper", "library")]:
        del sys.modules[name]


def value_of(name, folder=HOME):
    return own_rules.load(name, folder)(None, None, None)


def edit_unseen(path, text):
    """At the same time, so that Python would trust its bytecode if the size is the same too."""
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_changes_the_digest_and_the_code_that_runs(layout, monkeypatch):
    name, files, helper = LAYOUTS[layout]
    for file, text in (files | {helper: HELPER}).items():
        written(HOME / file, text)
    if ".py" not in name:
        monkeypatch.syspath_prepend(HOME.resolve())
    first = own_rules.digest(name, HOME)
    assert value_of(name) == 1
    edit_unseen(HOME / helper, HELPER.replace("1", "2"))
    assert own_rules.digest(name, HOME) != first and value_of(name) == 2
    written(HOME / helper, '"""Maths."""\n# One.\ndef gain():\n    """It."""\n    return (1)\n')
    assert own_rules.digest(name, HOME) == first


def test_what_the_rule_cannot_reach_does_not_count():
    written(HOME / "r.py", rule("from helper import gain, plot") + "def other(p, z, w):\n    return plot()\n")
    written(HOME / "helper.py", HELPER)
    first = own_rules.digest("r.py:rule", HOME)
    written(HOME / "helper.py", HELPER + "def plot(): import absent\nif __name__ == '__main__':\n    plot()\n")
    assert own_rules.digest("r.py:rule", HOME) == first


def test_a_function_that_only_a_decorator_registers_counts():
    written(HOME / "r.py", rule("import plugins\nfrom table import TABLE", "TABLE[0]()"))
    written(HOME / "table.py", "TABLE = []\n")
    digests = set()
    for number in "12":
        written(HOME / "plugins.py", f"from table import TABLE\n@TABLE.append\n{HELPER.replace('1', number)}")
        digests.add(own_rules.digest("r.py:rule", HOME))
        assert value_of("r.py:rule") == int(number)
    assert len(digests) == 2


def test_libraries_do_not_count_and_a_rule_without_helpers_keeps_its_released_digest(monkeypatch):
    written(
        HOME / "r.py", rule("import json, torch, hpca_mode\nfrom library import gain", "gain(json, torch, hpca_mode)")
    )
    monkeypatch.syspath_prepend(Path(written(HOME / ".venv/site-packages/library.py", HELPER)).parent.resolve())
    for namesake in ("json.py", "torch/__init__.py", "hpca_mode/__init__.py", "unused.py"):
        written(HOME / namesake, "raise SystemExit")
    assert own_rules.digest("r.py:rule", HOME) == "e97233ad8c9a716f"
    assert own_rules.load("r.py:rule", HOME).__globals__["json"] is json


def test_each_rule_gets_its_own_helper_whatever_has_been_imported(monkeypatch):
    for number in "123":
        written(f"{number}/r.py", rule("", inside="from helper import gain"))
        written(f"{number}/helper.py", HELPER.replace("1", number))
    monkeypatch.syspath_prepend(Path("3").resolve())
    imported = importlib.import_module("helper")
    rules = [own_rules.load("r.py:rule", Path(number)) for number in "12"]
    assert [one(None, None, None) for one in rules] == [1, 2]
    edit_unseen(Path("3/helper.py"), HELPER.replace("1", "4"))
    assert value_of("r.py:rule", Path("3")) == 4 and sys.modules["helper"] is imported


def test_a_helpers_globals_last_for_one_copy_of_the_rule():
    written(HOME / "r.py", rule("", "helper.calls.append(1) or len(helper.calls)", inside="import helper"))
    written(HOME / "helper.py", "calls = []")
    copy = own_rules.load("r.py:rule", HOME)
    assert [copy(None, None, None), copy(None, None, None), value_of("r.py:rule")] == [1, 2, 1]


def test_a_broken_helper_is_named():
    written(HOME / "r.py", rule("", inside="from helper import gain"))
    written(HOME / "helper.py", "def gain(:")
    with pytest.raises(HpcaError, match=r"r\.py:rule cannot be loaded: SyntaxError.*helper\.py"):
        own_rules.digest("r.py:rule", HOME)


@pytest.fixture
def study():
    written("helper.py", HELPER)
    written(
        "mine.py",
        """from helper import gain
from hpca_mode import Rule
class Mine(Rule):
    def kernels(self, weight, state):
        return gain() * weight
    def update(self, views, weight, state):
        return views[0].correlate(views[0].response), state
""",
    )
    return written("study.yaml", "conditions: {mine: {rule: 'mine.py:Mine'}}")


def assert_an_edit_is_refused(tiny_run, study):
    before = snapshot()
    written("helper.py", HELPER.replace("1", "2"))
    assert "a module that it imports" in tiny_run(study, "--seeds=3").refusal()
    assert snapshot() == before


def test_a_folder_and_its_models_refuse_an_edited_helper(study, tiny_run):
    assert tiny_run(study, "--keep-models").status == 0
    written("helper.py", f"# A comment.\n{HELPER}")
    assert tiny_run(study, "--seeds=2").status == 0 and load_model(OUT / "models/mine.seed0.safetensors")
    assert_an_edit_is_refused(tiny_run, study)
    with pytest.raises(HpcaError, match="its helper modules"):
        load_model(OUT / "models/mine.seed0.safetensors")


def test_a_folder_and_a_model_with_the_earlier_digest_go_on(study, tiny_run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("hpca_mode.plugins.own_code.in_helpers", lambda helpers, member: {})
        assert tiny_run(study, "--keep-models").status == 0
    first = results()
    assert load_model(OUT / "models/mine.seed0.safetensors")
    assert tiny_run(study, "--seeds=2").status == 0
    assert len(results()) == 2 * len(first) and all(results()[trial] == first[trial] for trial in first)
    assert_an_edit_is_refused(tiny_run, study)


def test_a_helper_may_hold_dataclasses_and_the_rule_itself():
    written("r.py", "from helper import Mine")
    written(
        "helper.py",
        """from __future__ import annotations
from dataclasses import dataclass
from hpca_mode import Rule
@dataclass
class Options:
    size: int = 1
class Mine(Rule):
    options: Options = Options()
    def loss(self, views, weight, state): ...
""",
    )
    assert Registry().make_rule("r.py:Mine", {"options": {"size": 3}}).options.size == 3


def test_an_earlier_folder_keeps_its_tuning_and_its_controls(study, tiny_run, monkeypatch):
    tuning = "\ntune: {trials: 2, conditions: {mine: {hebbian.rate: [0.01, 0.02]}}}"
    written(study, Path(study).read_text() + tuning)
    with monkeypatch.context() as patch:
        patch.setattr("hpca_mode.plugins.own_code.in_helpers", lambda helpers, member: {})
        assert tiny_run(study).status == 0
    outcome = tiny_run(study, "--seeds=2", "--only=mine")
    assert outcome.status == 0 and "has no control" not in outcome.out + outcome.err
