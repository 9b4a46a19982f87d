"""A user's rule, through the real command."""

from pathlib import Path

import pytest

from hpca_mode import check_rule
from hpca_mode.errors import HpcaError
from hpca_mode.runs.folder import RunFolder
from tests.helpers.runs import OUT, results, snapshot
from tests.helpers.samples import written

RULE = "def oja(patches, activity, weight):\n    return activity.T @ (patches - activity @ weight) / len(patches)\n"
CLASS = """import torch
from hpca_mode import Rule
class oja(Rule):
    def init(self, shape, generator):
        return {"mean": torch.zeros(shape.units)}
    def update(self, views, weight, state):
        return weight, state
"""


def own_study(rule, name="mine.py:oja"):
    written("rules/mine.py", rule)
    return written(
        "rules/study.yaml", f"extends: softhebb\nconditions:\n  mine: {{reference: softhebb, rule: '{name}'}}\n"
    )


def test_it_runs_beside_the_others_and_only_a_real_edit_is_noticed(tiny_run):
    flags = "--only=mine", "--only=softhebb-hpca"
    assert tiny_run(own_study(RULE), *flags).status == 0
    assert results()["mine", 0][1] == pytest.approx(results()["softhebb-hpca", 0][1], rel=1e-3)
    before = snapshot()
    assert (
        "0 trials to run" in tiny_run(own_study(f"# Oja's.\n{RULE}\ndef other(p, z, w):\n    return w\n"), *flags).err
    )
    assert "edited" in tiny_run(own_study(RULE.replace("-", "+")), *flags).refusal()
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
    outcome = tiny_run(own_study(rule), "--only=mine")
    assert outcome.status == 1 and message in outcome.err and "Traceback" not in outcome.err


def test_after_a_repair_the_failed_trials_run_again_and_no_others(tiny_run):
    flags = "--only=mine", "--only=mine-matched", "--only=mine-blind", "--only=softhebb"
    assert tiny_run(own_study(RULE.replace("len(", "lne(")), *flags).status == 1
    kept = RunFolder(OUT).record_path("softhebb", 0).read_bytes()
    outcome = tiny_run(own_study(RULE), *flags)
    assert outcome.status == 0 and "3 trials to run, 1 finished" in outcome.err
    assert RunFolder(OUT).record_path("softhebb", 0).read_bytes() == kept


def test_a_global_or_a_random_draw_gives_one_number_however_the_rule_is_named_or_ordered(tiny_run, monkeypatch):
    rule = """import torch
calls = []
def oja(patches, activity, weight):
    calls.append(1)
    return (activity.T @ patches).roll(len(calls), 1) + torch.randn_like(weight)
"""
    monkeypatch.syspath_prepend(Path(own_study(rule)).parent.resolve())
    tiny_run(own_study(rule), "--only=mine", "--seeds=2", "--out=file")
    for seeds in (1, 2):  # Seed 1 then runs alone.
        tiny_run(own_study(rule, "mine:oja"), "--only=mine", f"--seeds={seeds}")
    assert results() == results(Path("file")) and len(results()) == 2


def test_only_a_supervised_rule_sees_labels_and_it_is_marked_everywhere(tiny_run, hpca):
    rule = """from hpca_mode import Rule
class Blind(Rule):
    def update(self, views, weight, state):
        assert views[0].labels is None
        return weight, state
class Seeing(Rule):
    supervised = True
    def loss(self, views, weight, state):
        return ((views[0].patches @ weight.T)[:, 0] - views[0].labels).square().mean()
"""
    written("rules.py", rule)
    study = written("s.yaml", "conditions: {a: {rule: 'rules.py:Blind'}, b: {rule: 'rules.py:Seeing'}}")
    outcome = tiny_run(study, "--only=a", "--only=b")
    assert outcome.status == 0 and "b (supervised)" in outcome.out and "a (supervised)" not in outcome.out
    assert all(
        "b (supervised)" in (OUT / "report" / name).read_text() for name in ("index.html", "summary.tex", "verdicts.md")
    )
    assert [one["supervised"] for one in hpca("report", OUT, "--json").json()["verdicts"]] == [False, True]


def test_views_may_be_written_with_its_type(tiny_run):
    rule = CLASS.replace("    def init", "    views: int = 2\n    def init").replace(
        "weight, state\n", "views[1].correlate(views[0].response), state\n"
    )
    outcome = tiny_run(own_study(rule), "--only=mine")
    assert outcome.status == 0, outcome.err
    (chosen, _) = RunFolder(OUT).manifest().conditions["mine"].settings.rules
    assert (chosen.views, chosen.options) == (2, {})


NO_RULES = """import functools
import torch
from hpca_mode import Rule
class Net(torch.nn.Module):
    def __init__(self, channels=3, width=8, classes=10):
        super().__init__()
    def forward(self, patches, activity, weight):
        return weight
class Plain:
    def __init__(self, patches=None, activity=None, weight=None): ...
    def __call__(self, patches, activity, weight):
        return weight
class Mine(Rule):
    def loss(self, views, weight, state):
        return weight.sum()
def scaled(patches, activity, weight, gain):
    return gain * activity.T @ patches
net, plain, mine, number = Net(), Plain(), Mine(), 3
bound, function = functools.partial(Net), functools.partial(scaled, gain=2)
"""


@pytest.mark.parametrize("member", ["Net", "net", "Plain", "plain", "number", "bound"])
def test_what_is_no_rule_is_refused_everywhere(member, tiny_run, hpca):
    study = own_study(NO_RULES, f"mine.py:{member}")
    refusals = [tiny_run(study, "--only=mine", *flags).refusal() for flags in ([], ["--dry-run"])]
    refusals.append(hpca("rules", "--check", f"rules/mine.py:{member}").refusal())
    exec(NO_RULES, objects := {})
    with pytest.raises(HpcaError) as error:
        check_rule(objects[member])
    for refusal in (*refusals, str(error.value)):
        assert "subclass hpca_mode.Learner, and name it with `learner:`" in refusal
    assert not OUT.exists()


def test_a_partial_function_is_a_rule_and_an_instance_of_a_rule_points_to_its_class(hpca):
    own_study(NO_RULES)
    assert hpca("rules", "--check", "rules/mine.py:function").status == 0
    assert "an instance of Mine; name that class" in hpca("rules", "--check", "rules/mine.py:mine").refusal()
