"""The registry tells rules and learners from other things, and names the objects that it is given."""

import pickle

import pytest

from hpca_mode import HpcaError, check_rule
from hpca_mode.config import builtin_names
from hpca_mode.plugins.builtin import import_builtin
from hpca_mode.plugins.registry import Registry
from tests.helpers.notebook import run_cell
from tests.helpers.runs import OUT
from tests.helpers.samples import written

NOT_RULES = """import functools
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


ADVICE = "subclass hpca_mode.Learner, and name it with `learner:`"


@pytest.fixture
def registry():
    written("mine.py", NOT_RULES)
    return Registry()


@pytest.mark.parametrize("member", ["Net", "net", "Plain", "plain", "number", "bound"])
def test_what_is_not_a_rule_is_refused(member, registry):
    with pytest.raises(HpcaError, match=ADVICE):
        registry.find_rule(f"mine.py:{member}")


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_run_refuses_it_before_writing_anything(flags, registry, tiny_run):
    study = written("study.yaml", "conditions: {mine: {rule: 'mine.py:Net'}}")
    assert ADVICE in tiny_run(study, *flags).refusal()
    assert not OUT.exists()


@pytest.mark.medium
@pytest.mark.parametrize("member", ["Net", "net", "Plain", "plain", "number", "bound"])
def test_the_checks_refuse_it_too(member, registry, hpca):
    assert ADVICE in hpca("rules", "--check", f"mine.py:{member}").refusal()
    with pytest.raises(HpcaError, match=ADVICE):
        check_rule(registry.find(f"mine.py:{member}"))


@pytest.mark.medium
def test_a_partial_function_is_a_rule(registry, hpca):
    assert hpca("rules", "--check", "mine.py:function").status == 0


def test_an_instance_of_a_rule_in_a_file_points_to_its_class(registry):
    with pytest.raises(HpcaError, match="an instance of Mine; name that class"):
        registry.find_rule("mine.py:mine")


def test_a_rule_that_is_named_as_a_learner_points_to_the_right_key(registry):
    with pytest.raises(HpcaError, match="name a rule with `rule:`"):
        registry.learner_class("mine.py:Mine")


def test_an_instance_of_a_rule_is_registered_as_its_class_and_options(monkeypatch):
    rule = run_cell(monkeypatch).Shrink(share=0.25)
    assert Registry().register(rule) == {"name": "python:Shrink", "share": 0.25}


def test_different_objects_of_one_name_get_different_names():
    registry = Registry()
    functions = [lambda: 1, lambda: 2]
    names = registry.register_all(functions)
    assert [registry.find(name)() for name in names] == [1, 2]
    assert registry.register_all(functions) == names


def test_a_worker_keeps_the_fingerprint_from_before_the_run_changed_a_global(monkeypatch):
    notebook = run_cell(monkeypatch)
    registry = Registry()
    name = registry.register(notebook.hebb)
    before = registry.fingerprint([name])
    notebook.RATE = 0.2
    assert pickle.loads(pickle.dumps(registry)).fingerprint([name]) == before


@pytest.mark.parametrize(
    ("package", "table"),
    [
        ("rules", builtin_names.RULES),
        ("learners", builtin_names.LEARNERS),
        ("learners", builtin_names.LAYER_NETWORKS),
        ("upstream", builtin_names.UPSTREAMS),
        ("evaluation", builtin_names.READOUTS),
        ("evaluation", builtin_names.MEASURES),
    ],
)
def test_every_builtin_can_be_imported(package, table):
    for path in table.values():
        assert callable(import_builtin(package, path))
