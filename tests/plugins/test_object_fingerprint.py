"""The fingerprint of a class or function in memory follows all the code and values that it reads."""

from pathlib import Path

import cloudpickle
import pytest

from hpca_mode.plugins.object_fingerprint import fingerprint_object
from tests.helpers.notebook import CELL, run_cell
from tests.helpers.samples import written


@pytest.fixture
def fingerprint(monkeypatch):
    def run_and_fingerprint(text, **options):
        return fingerprint_object(run_cell(monkeypatch, text).Mine, **options)

    return run_and_fingerprint


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.1", "0.2"),
        ('"decay": 0.5', '"decay": 0.6'),
        ("rows.relu()", "rows.abs()"),
        ("units: int = 5", "units: int = 6"),
        ("mean(0) -", "mean(0) +"),
    ],
)
def test_an_edit_to_what_the_class_uses_counts(old, new, fingerprint):
    assert old in CELL
    assert fingerprint(CELL.replace(old, new)) != fingerprint(CELL)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import torch\n", "# A comment.\n\nimport torch\n"),
        ("def helper(rows):\n", 'def helper(rows):\n    """A docstring."""\n'),
        ("activity.T @ patches", "activity.T @ patches.abs()"),
        ("calls = 0", "calls = 9"),
    ],
)
def test_comments_other_code_and_counters_do_not_count(old, new, fingerprint):
    assert old in CELL
    assert fingerprint(CELL.replace(old, new)) == fingerprint(CELL)


#: Each cell has a placeholder, followed by two values for it that give different behaviour.
VARIANTS = {
    "indentation": ("def Mine(x):\n    if x:\n        x += 1\n    ?x *= 2\n    return x", "", "    "),
    "keyword": ("def Mine(x):\n    return x.clamp(?=0)", "min", "max"),
    "order of parameters": ("def Mine(?):\n    return a - b", "a, b", "b, a"),
    "private attribute": ("class Mine:\n    _gain = ?", "1", "2"),
    "private attribute of a rule": ("import hpca_mode\nclass Mine(hpca_mode.Rule):\n    _gain: int = ?", "1", "2"),
    "closure": ("def make(gain):\n    return lambda x: gain * x\nMine = make(?)", "1", "2"),
    "partial": ("import functools\nMine = functools.partial(lambda x, gain: gain * x, gain=?)", "1", "2"),
    "tensor": ("import torch\nGAIN = torch.tensor(?)\nMine = lambda x: GAIN * x", "1", "2"),
    "library's decorator": ("import torch\n@torch.no_grad()\ndef Mine(x):\n    return ? * x", "1", "2"),
    "own decorator": (
        "import functools\ndef scaled(f):\n    return functools.wraps(f)(lambda x: ? * f(x))\n"
        "@scaled\ndef Mine(x):\n    return x",
        "1",
        "2",
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_subtle_difference_counts(variant, fingerprint):
    cell, first, second = VARIANTS[variant]
    assert fingerprint(cell.replace("?", first)) == fingerprint(cell.replace("?", first))
    assert fingerprint(cell.replace("?", first)) != fingerprint(cell.replace("?", second))


def test_a_value_in_a_nested_module_counts(monkeypatch):
    written("kit/maths.py", "GAIN = 1")
    monkeypatch.syspath_prepend(Path.cwd())
    notebook = run_cell(monkeypatch, "import kit.maths\ndef rule(x):\n    return kit.maths.GAIN * x")
    before = fingerprint_object(notebook.rule)
    notebook.kit.maths.GAIN = 2
    assert fingerprint_object(notebook.rule) != before


def test_a_module_that_is_imported_inside_the_function_counts(fingerprint, monkeypatch):
    cell = "def Mine(x):\n    from maths import GAIN\n    return GAIN * x"
    written("maths.py", "GAIN = 1")
    monkeypatch.syspath_prepend(Path.cwd())
    before = fingerprint(cell)
    written("maths.py", "GAIN = 2")
    assert fingerprint(cell) != before


def test_a_global_dictionary_can_be_left_out(fingerprint):
    edited = CELL.replace('"decay": 0.5', '"decay": 0.6')
    assert fingerprint(edited, include_mutable=False) == fingerprint(CELL, include_mutable=False)


@pytest.mark.parametrize("member", ["Mine", "Shrink", "hebb"])
def test_the_copy_that_a_worker_gets_has_the_same_fingerprint(member, monkeypatch):
    original = getattr(run_cell(monkeypatch), member)
    expected = fingerprint_object(original)
    assert fingerprint_object(cloudpickle.loads(cloudpickle.dumps(original))) == expected
