"""A user's file and all that it imports count as its code, and are never served stale or mixed up."""

import importlib
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hpca_mode.errors import HpcaError
from hpca_mode.plugins.loading import load_user_code
from hpca_mode.plugins.registry import Registry
from tests.helpers.paths import PROJECT
from tests.helpers.samples import written

HELPER = "def gain():\n    return 1\n"
HOME = Path("home")


def rule_source(imports, value="gain()", inside=""):
    return f"{imports}\ndef rule(patches, activity, weight):\n    {inside}\n    return {value}\n"


#: Each layout has the rule's name, its files, and the path of the file that holds HELPER.
LAYOUTS = {
    "from": ("r.py:rule", {"r.py": rule_source("from helper import gain")}, "helper.py"),
    "alias": ("r.py:rule", {"r.py": rule_source("import helper as h", "h.gain()")}, "helper.py"),
    "star": ("r.py:rule", {"r.py": rule_source("from helper import *")}, "helper.py"),
    "in a function": ("r.py:rule", {"r.py": rule_source("", inside="from helper import gain")}, "helper.py"),
    "getattr": ("r.py:rule", {"r.py": rule_source("import helper", "getattr(helper, 'ga' + 'in')()")}, "helper.py"),
    "import_module": (
        "r.py:rule",
        {"r.py": rule_source("import importlib", "importlib.import_module('helper').gain()")},
        "helper.py",
    ),
    "transitive": (
        "r.py:rule",
        {"r.py": rule_source("from near import other", "other()"), "near.py": "from far import gain as other"},
        "far.py",
    ),
    "passed on": (
        "r.py:rule",
        {"r.py": "from near import *", "near.py": rule_source("from far import gain")},
        "far.py",
    ),
    "circular": (
        "r.py:rule",
        {"r.py": rule_source("import near", "near.gain()"), "near.py": "import r\nfrom far import gain"},
        "far.py",
    ),
    "package": (
        "r.py:rule",
        {"r.py": rule_source("import kit", "kit.gain()"), "kit/__init__.py": "from .deep.maths import gain"},
        "kit/deep/maths.py",
    ),
    "bare folder": ("r.py:rule", {"r.py": rule_source("import kit.maths", "kit.maths.gain()")}, "kit/maths.py"),
    "relative": (
        "lab.rules.r:rule",
        {"lab/__init__.py": "", "lab/rules/__init__.py": "", "lab/rules/r.py": rule_source("from ..maths import gain")},
        "lab/maths.py",
    ),
    "relative module": (
        "lab.r:rule",
        {"lab/__init__.py": "from .r import rule", "lab/r.py": rule_source("from . import maths", "maths.gain()")},
        "lab/maths.py",
    ),
    "rule in __init__": ("lab:rule", {"lab/__init__.py": rule_source("from .maths import gain")}, "lab/maths.py"),
    "module": ("r:rule", {"r.py": rule_source("from helper import gain")}, "helper.py"),
    "computed name": (
        "r.py:rule",
        {"r.py": rule_source("import importlib\nhelper = importlib.import_module('hel' + 'per')", "helper.gain()")},
        "helper.py",
    ),
    "package in a function": (
        "r.py:rule",
        {"r.py": rule_source("", inside="from kit.maths import gain")},
        "kit/maths.py",
    ),
    "repository that the file adds": (
        "r.py:rule",
        {"r.py": rule_source("import sys\nsys.path.insert(0, 'home/repository')\nfrom maths import gain")},
        "repository/maths.py",
    ),
    "that repository in a function": (
        "r.py:rule",
        {"r.py": rule_source("import sys\nsys.path.append('home/repository')", inside="from maths import gain")},
        "repository/maths.py",
    ),
}


def call(rule):
    return rule(None, None, None)


def load_and_call(name="r.py:rule", folder=HOME):
    return call(Registry(folder).find(name))


def fingerprint(name="r.py:rule", folder=HOME):
    return Registry(folder).fingerprint([name])


def edit_within_the_second(path, text):
    """Keep the modification time, so that Python would trust its bytecode cache if the size is the same too."""
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture(params=LAYOUTS)
def layout(request, monkeypatch):
    """Write one layout, and return the rule's name and the helper's path."""
    name, files, helper = LAYOUTS[request.param]
    for file, text in (files | {helper: HELPER}).items():
        written(HOME / file, text)
    if ".py" not in name:
        monkeypatch.syspath_prepend(HOME.resolve())
    return name, HOME / helper


def test_an_edit_to_a_helper_changes_the_code_that_runs(layout):
    name, helper = layout
    assert load_and_call(name) == 1
    edit_within_the_second(helper, HELPER.replace("1", "2"))
    assert load_and_call(name) == 2


def test_an_edit_to_a_helper_changes_the_fingerprint(layout):
    name, helper = layout
    before = fingerprint(name)
    edit_within_the_second(helper, HELPER.replace("1", "2"))
    assert fingerprint(name) != before


def test_running_the_rule_does_not_change_the_fingerprint(layout):
    name, _ = layout
    before = fingerprint(name)
    load_and_call(name)
    assert fingerprint(name) == before


@pytest.mark.medium
@pytest.mark.parametrize(
    "source", [rule_source("from maths import gain"), rule_source("", inside="from maths import gain")]
)
def test_a_repository_on_the_path_counts_and_is_reloaded_even_if_it_was_imported_before(source, monkeypatch):
    written(HOME / "r.py", source)
    helper = Path(written("repository/maths.py", HELPER))
    monkeypatch.syspath_prepend(helper.parent.resolve())
    before = fingerprint()
    importlib.import_module("maths")
    assert fingerprint() == before

    edit_within_the_second(helper, HELPER.replace("1", "2"))
    assert fingerprint() != before
    assert load_and_call() == 2


def test_an_edit_to_a_function_that_the_rule_does_not_use_counts():
    written(HOME / "r.py", rule_source(HELPER))
    before = fingerprint()
    written(HOME / "r.py", rule_source(HELPER) + "def other():\n    pass\n")
    assert fingerprint() != before


def test_a_file_that_nothing_imports_does_not_count():
    written(HOME / "r.py", rule_source(HELPER))
    before = fingerprint()
    written(HOME / "unused.py", "raise SystemExit")
    assert fingerprint() == before


def test_a_registry_notices_an_edit_during_a_run():
    written(HOME / "r.py", rule_source("from helper import gain"))
    helper = Path(written(HOME / "helper.py", HELPER))
    registry = Registry(HOME)
    before = registry.fingerprint(["r.py:rule"])
    helper.unlink()
    assert registry.fingerprint(["r.py:rule"]) != before


def test_the_fingerprint_does_not_depend_on_where_the_folder_lies():
    written(HOME / "r.py", rule_source("from helper import gain"))
    written(HOME / "helper.py", HELPER)
    copy = shutil.copytree(HOME, Path("some/other/place"))
    assert fingerprint(folder=copy) == fingerprint()


def test_the_fingerprint_does_not_depend_on_code_that_was_loaded_before():
    written(HOME / "r.py", rule_source("try:\n    import optional\nexcept ImportError:\n    pass"))
    before = fingerprint()
    written("other/r.py", rule_source("", inside="import optional"))
    written("other/optional.py", HELPER)
    other_registry = Registry(Path("other"))
    other_registry.find("r.py:rule")
    assert fingerprint() == before


@pytest.mark.slow
def test_a_new_process_gives_the_same_fingerprint():
    written(HOME / "r.py", rule_source("import torch\nfrom helper import gain"))
    written(HOME / "helper.py", HELPER)
    program = "from hpca_mode.plugins.registry import Registry; print(Registry().fingerprint(['home/r.py:rule']))"
    environment = os.environ | {"PYTHONPATH": str(PROJECT)}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).strip() == fingerprint()


@pytest.fixture
def rule_among_libraries(monkeypatch):
    """Write a rule that imports only libraries, beside files that have the same names as those."""
    written(HOME / "r.py", rule_source("import json, torch, hpca_mode.errors\nfrom library import gain"))
    library = Path(written(HOME / ".venv/site-packages/library.py", HELPER))
    monkeypatch.syspath_prepend(library.parent.resolve())
    monkeypatch.delitem(sys.modules, "library", raising=False)
    for namesake in ("json.py", "torch/__init__.py", "hpca_mode/__init__.py", "library.py"):
        written(HOME / namesake, "raise SystemExit")
    return load_user_code("r.py:rule", HOME, owner=Registry())


def test_libraries_and_hpca_mode_do_not_count(rule_among_libraries):
    assert [file.name for file in rule_among_libraries.files.values()] == ["r.py"]


def test_a_file_beside_the_rule_does_not_hide_a_library(rule_among_libraries):
    assert rule_among_libraries.value.__globals__["json"] is json
    assert call(rule_among_libraries.value) == 1


def test_an_installed_rule_gets_fresh_globals_and_only_its_own_file_counts(monkeypatch):
    packages = Path("site-packages")
    written(packages / "installed_lab/__init__.py", "")
    written(packages / "installed_lab/maths.py", HELPER)
    source = rule_source("from .maths import gain\ncalls = []", "len(calls)", inside="calls.append(gain())")
    written(packages / "installed_lab/r.py", source)
    monkeypatch.syspath_prepend(packages.resolve())
    assert load_and_call("installed_lab.r:rule") == 1
    assert load_and_call("installed_lab.r:rule") == 1
    files = load_user_code("installed_lab.r:rule", HOME, owner=Registry()).files
    assert [file.name for file in files.values()] == ["r.py"]


def write_numbered_folders(source):
    """Write the folders 1, 2 and 3, each with a helper that returns the folder's number."""
    for number in "123":
        written(f"{number}/r.py", source)
        written(f"{number}/helper.py", HELPER.replace("1", number))


def test_rules_from_two_folders_keep_their_own_helpers(monkeypatch):
    write_numbered_folders(rule_source("import helper", "helper.gain()"))
    monkeypatch.syspath_prepend(Path("3").resolve())
    importlib.import_module("helper")
    registry = Registry()
    rules = [registry.find("1/r.py:rule"), registry.find("2/r.py:rule")]
    assert [call(rule) for rule in rules] == [1, 2]


def test_a_module_that_the_caller_imported_stays_in_place(monkeypatch):
    write_numbered_folders(rule_source("import helper", "helper.gain()"))
    monkeypatch.syspath_prepend(Path("3").resolve())
    imported = importlib.import_module("helper")
    load_and_call(folder=Path("1"))
    assert sys.modules["helper"] is imported


@pytest.mark.medium
def test_folders_that_import_a_helper_in_a_function_can_run_one_after_another():
    write_numbered_folders(rule_source("", inside="from helper import gain"))
    assert [load_and_call(folder=Path(number)) for number in "121"] == [1, 2, 1]


@pytest.mark.medium
def test_two_helpers_of_one_name_that_are_imported_in_functions_are_refused_at_the_same_time():
    write_numbered_folders(rule_source("", inside="from helper import gain"))
    registry = Registry()
    first = registry.find("1/r.py:rule")
    with pytest.raises(HpcaError, match="both imported as 'helper' inside a function"):
        registry.find("2/r.py:rule")
    assert call(first) == 1


def test_an_import_in_a_function_is_not_served_the_helper_of_code_that_was_loaded_later():
    write_numbered_folders(rule_source("from helper import gain"))
    written("1/r.py", rule_source("", inside="from helper import gain"))
    registry = Registry()
    rules = [registry.find("1/r.py:rule"), registry.find("2/r.py:rule")]
    assert [call(rule) for rule in rules] == [1, 2]


@pytest.mark.parametrize(("imports", "inside"), [("import helper", ""), ("", "import helper")])
def test_the_globals_of_a_helper_last_until_the_next_load(imports, inside):
    written(HOME / "r.py", rule_source(imports, "helper.calls.append(1) or len(helper.calls)", inside))
    written(HOME / "helper.py", "calls = []")
    rule = Registry(HOME).find("r.py:rule")
    assert call(rule) == 1
    assert call(rule) == 2
    assert load_and_call() == 1


def test_a_helper_with_a_syntax_error_is_named():
    written(HOME / "r.py", rule_source("from helper import gain"))
    written(HOME / "helper.py", "def gain(:")
    with pytest.raises(HpcaError, match=r"r\.py:rule cannot be loaded: SyntaxError.*helper\.py"):
        fingerprint()


@pytest.mark.parametrize(
    ("name", "message"), [("absent.py:rule", "absent.py does not exist"), ("absent:rule", "finds no source")]
)
def test_a_missing_file_or_module_is_named(name, message):
    with pytest.raises(HpcaError, match=message):
        load_and_call(name)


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
    rule = Registry().make_rule("r.py:Mine", {"options": {"size": 3}})
    assert pickle.loads(pickle.dumps(rule.options)).size == 3
