"""Runs of a user's rule from a file, through the real command."""

from pathlib import Path

import pytest

from hpca_mode.runs.folder import RunFolder
from tests.helpers.runs import OUT, results, snapshot
from tests.helpers.samples import written

pytestmark = pytest.mark.medium

RULE = "def oja(patches, activity, weight):\n    return activity.T @ (patches - activity @ weight) / len(patches)\n"
CLASS = """import torch
from hpca_mode import Rule
class oja(Rule):
    def init(self, shape, generator):
        return {"mean": torch.zeros(shape.units)}
    def update(self, views, weight, state):
        return weight, state
"""


def write_study(source, name="mine.py:oja"):
    written("rules/mine.py", source)
    study = f"extends: softhebb\nconditions:\n  mine: {{reference: softhebb, rule: '{name}'}}\n"
    return written("rules/study.yaml", study)


def test_the_users_oja_rule_learns_as_the_builtin_hpca_does(tiny_run):
    assert tiny_run(write_study(RULE), "--only=mine", "--only=softhebb-hpca").status == 0
    folder = RunFolder(OUT)
    expected = folder.read_record("softhebb-hpca", 0).weight_change
    assert folder.read_record("mine", 0).weight_change == pytest.approx(expected, rel=1e-3)


def test_a_folder_accepts_a_new_comment(tiny_run):
    tiny_run(write_study(RULE), "--only=mine")
    assert "0 trials to run" in tiny_run(write_study(f"# Oja's rule.\n{RULE}"), "--only=mine").err


@pytest.mark.parametrize("file", ["rules/mine.py", "rules/helper.py"])
def test_a_folder_refuses_an_edit_and_stays_as_it_was(file, tiny_run):
    written("rules/helper.py", "")
    study = write_study(f"import helper\n{RULE}")
    assert tiny_run(study, "--only=mine").status == 0
    before = snapshot()
    written(file, Path(file).read_text() + "GAIN = 2\n")
    assert "was edited" in tiny_run(study, "--only=mine", "--seeds=2").refusal()
    assert snapshot() == before


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (RULE.replace("oja", "ojas"), "did you mean 'ojas'"),
        ("def oja(:", "SyntaxError"),
        ("def oja(x): pass", "must take (patches, activity, weight)"),
        ("def oja(p, z, w): return p", "layer 1: the rule mine.py:oja must return a tensor of the weight's shape"),
        ("def oja(p, z, w): return 1 / 0", "layer 1: the rule mine.py:oja raised ZeroDivisionError"),
        ("def oja(p, z, w): return open('absent')", "FileNotFoundError"),
        (CLASS.replace("weight, state\n", "weight\n"), "layer 1: the rule mine.py:oja must return two things"),
        (CLASS.replace("weight, state\n", "weight, {}\n"), "the state that its `init` made, ['mean']"),
        (CLASS.replace("weight, state\n", "weight, {'mean': weight}\n"), "its state 'mean', (6,), not (6, 75)"),
        (CLASS.replace("torch.zeros(shape.units)", "0"), "a dictionary of tensors"),
        (CLASS.replace("update", "updat"), "must define `update` or `loss`"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_faulty_rule_is_explained(rule, message, tiny_run):
    outcome = tiny_run(write_study(rule), "--only=mine")
    assert outcome.status == 1
    assert message in outcome.err
    assert "Traceback" not in outcome.err


def test_after_a_repair_the_failed_trials_run_again_and_no_others(tiny_run):
    flags = ["--only=mine", "--only=mine-matched", "--only=mine-blind", "--only=softhebb"]
    assert tiny_run(write_study(RULE.replace("len(", "lne(")), *flags).status == 1
    finished_record = RunFolder(OUT).record_path("softhebb", 0)
    before = finished_record.read_bytes()

    outcome = tiny_run(write_study(RULE), *flags)
    assert outcome.status == 0
    assert "3 trials to run, 1 finished" in outcome.err
    assert finished_record.read_bytes() == before


def test_globals_and_random_draws_do_not_depend_on_the_rules_name_or_on_earlier_trials(tiny_run, monkeypatch):
    source = """import torch
calls = []
def oja(patches, activity, weight):
    calls.append(1)
    return (activity.T @ patches).roll(len(calls), 1) + torch.randn_like(weight)
"""
    tiny_run(write_study(source), "--only=mine", "--seeds=2", "--out=by-file")
    monkeypatch.syspath_prepend(Path("rules").resolve())
    for seeds in (1, 2):  # Seed 1 then runs alone.
        tiny_run(write_study(source, "mine:oja"), "--only=mine", f"--seeds={seeds}")
    assert len(results()) == 2
    assert results() == results(Path("by-file"))


def test_only_a_supervised_rule_sees_labels_and_it_is_marked_everywhere(tiny_run, hpca):
    source = """from hpca_mode import Rule
class Blind(Rule):
    def update(self, views, weight, state):
        assert views[0].labels is None
        return weight, state
class Seeing(Rule):
    supervised = True
    def loss(self, views, weight, state):
        return ((views[0].patches @ weight.T)[:, 0] - views[0].labels).square().mean()
"""
    written("rules.py", source)
    study = written("s.yaml", "conditions: {a: {rule: 'rules.py:Blind'}, b: {rule: 'rules.py:Seeing'}}")
    outcome = tiny_run(study, "--only=a", "--only=b")
    assert outcome.status == 0
    assert "a (supervised)" not in outcome.out
    assert "b (supervised)" in outcome.out
    for name in ("index.html", "summary.tex", "verdicts.md"):
        assert "b (supervised)" in (OUT / "report" / name).read_text()
    verdicts = hpca("report", OUT, "--json").json()["verdicts"]
    assert [verdict["supervised"] for verdict in verdicts] == [False, True]


def test_views_with_a_type_annotation_is_not_an_option(tiny_run):
    source = CLASS.replace("    def init", "    views: int = 2\n    def init")
    source = source.replace("weight, state\n", "views[1].correlate(views[0].response), state\n")
    outcome = tiny_run(write_study(source), "--only=mine")
    assert outcome.status == 0, outcome.err
    rule = RunFolder(OUT).read_spec().conditions["mine"].settings.rules[0]
    assert rule.views == 2
    assert rule.options == {}
