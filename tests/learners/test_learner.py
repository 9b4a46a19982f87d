"""The public `Learner` class, and what a whole run gives to a subclass of it."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close

from hpca_mode import HpcaError, Learner, learners, load_model
from hpca_mode.config import builtin_names
from hpca_mode.config.changes import parse_changes
from hpca_mode.config.resolve import resolve_settings
from hpca_mode.learners.learner import Trial
from hpca_mode.plugins.registry import Registry
from hpca_mode.support.tensors import compute_checksum, read_tensors, write_tensors
from tests.helpers import zoo
from tests.helpers.learner_runs import RUN_FOLDER, make_settings, run_learner, train_network
from tests.helpers.own_learners import MINE
from tests.helpers.samples import stripes, written


def test_it_adds_only_the_documented_names_to_a_module():
    public_names = {name for name in dir(Learner) if not name.startswith("_")} - set(dir(nn.Module))
    assert public_names == {"build", "features", "learn", "supervised", "views", "stochastic", "trial"}


@pytest.mark.medium
def test_the_trial_names_the_condition_and_counts_the_steps():
    calls = Counter()

    class CountsCalls(zoo.Convolutional):
        def learn(self, views, labels):
            if self.trial.condition:
                calls[self.trial] += 1
            super().learn(views, labels)

    run_learner(CountsCalls, only=["a", "a-none", "a-matched", "a-blind"])
    assert calls == {
        Trial("a", seed=0, control=None, steps=6): 6,
        Trial("a-none", seed=0, control="none", steps=6): 6,
        Trial("a-matched", seed=0, control="matched", steps=6): 6,
        Trial("a-blind", seed=0, control="blind", steps=6): 6,
    }


@pytest.mark.medium
@pytest.mark.plots
def test_a_learner_gets_controls_a_verdict_evaluations_and_models(run_mine, hpca):
    evaluations = "evaluate: {depth: {readout: ridge, layer: [1, 2], at: [0.5, 1]}}"
    outcome = run_mine("Greedy", "--keep-models", "--set=learner.width=5", extra_yaml=evaluations)
    assert outcome.status == 0, outcome.err
    assert "paper" not in outcome.out + outcome.err

    (verdict,) = hpca("report", "out", "--json").json()["verdicts"]
    assert verdict["controls"] == ["a-matched", "a-blind"]
    assert verdict["supervised"]

    record = RUN_FOLDER.read_record("a", 0)
    assert len(record.measurements) == 4
    assert len(record.angle) == 4
    assert min(record.angle) > 5

    model_path = RUN_FOLDER.model_path("a", 0)
    model = load_model(model_path, rules=".")
    images, labels = stripes(30, seed=1)
    assert model.embed(images).shape == (30, 10 * 3 * 3)
    assert 100 * np.mean(model.predict_proba(images).argmax(1) == labels) == pytest.approx(record.accuracy)
    assert not any("training state" in name for name in load_file(model_path))


@pytest.mark.medium
def test_an_edit_to_the_learner_stops_its_run_folder_and_its_model(run_mine, hpca, npz):
    run_mine("Greedy", "--only=a", "--seeds=1", "--keep-models")
    written("mine.py", MINE.replace("2e-2", "3e-2"))
    assert "edited" in run_mine("Greedy", "--only=a", "--seeds=2").refusal()
    assert "edited" in hpca("predict", RUN_FOLDER.model_path("a", 0), npz, "--rules=.").refusal()


@pytest.mark.medium
@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("ReturnsNoList", [], "a list of tensors"),
        ("Weightless", [], "no parameter or buffer"),
        ("LacksFeatures", [], "must define `features`"),
        ("NotALearner", [], "subclass of hpca_mode.Learner"),
        ("Greedy", ["--set=learner.widht=3"], "did you mean 'width'"),
        ("Greedy", ["--set=learner.width=wide"], "valid integer"),
        ("Greedy", ["--set=learner=backprop"], "choose it with `rule`"),
        ("Greedy", ["--set=learner=mine.py:IgnoresImages", "--set=rule=oja"], "takes no `rule`"),
        ("Greedy", ["--backend=vendor"], "a model of its own"),
        ("Greedy", ["--image-size=2"], "raised RuntimeError in `features`"),
    ],
)
def test_a_learner_that_cannot_run_is_refused_before_the_run_starts(name, flags, message, run_mine):
    assert message in run_mine(name, *flags).refusal()
    assert not RUN_FOLDER.exists


@pytest.mark.medium
def test_a_key_of_the_builtin_layers_gets_a_warning(run_mine):
    assert "hebbian.rate has no effect on a" in run_mine("Greedy", "--set=hebbian.rate=0.1", "--dry-run").err


@pytest.mark.medium
@pytest.mark.usefixtures("mine_py")
@given(st.lists(st.sampled_from(["mine.py:Greedy", "mine.py:IgnoresImages", "oja", "hpca"]), min_size=1, max_size=4))
def test_the_last_of_several_rules_and_learners_wins(names):
    change_sets = []
    for index, name in enumerate(names):
        key = "learner" if ":" in name else "rule"
        change_sets.append(parse_changes({key: name}, f"source {index}"))
    settings = resolve_settings(change_sets, Registry()).settings
    assert {choice.name for choice in settings.rules_or_learner} == {names[-1]}


@pytest.mark.medium
@pytest.mark.usefixtures("mine_py")
def test_a_new_builtin_learner_needs_only_a_file_and_a_name(monkeypatch):
    monkeypatch.setattr(learners, "__path__", [*learners.__path__, str(Path.cwd())])
    monkeypatch.setitem(builtin_names.LEARNERS, "new", "mine:IgnoresImages")
    as_builtin = train_network(make_settings({"learner": "new"}))
    as_users_file = train_network(make_settings({"learner": "mine.py:IgnoresImages"}))
    assert_close(as_builtin.model_state(), as_users_file.model_state())


@pytest.mark.medium
def test_a_model_file_cannot_have_a_learner_imported_unasked(run_mine):
    run_mine("IgnoresImages", "--only=a", "--seeds=1", "--keep-models")
    path = RUN_FOLDER.model_path("a", 0)
    tensors, metadata = read_tensors(path)
    written("other.py", "open('was-imported', 'w')")
    metadata["settings"]["learner"] |= {"name": "other.py:IgnoresImages", "responds": False}
    write_tensors(path, tensors, metadata | {"checksum": compute_checksum(tensors, metadata)})

    with pytest.raises(HpcaError, match="not a model"):
        load_model(path)
    assert not Path("was-imported").exists()
