"""A user's own torch module, through the `Learner` interface alone."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch.testing import assert_close

from hpca_mode import HpcaError, Learner, learners, load_model
from hpca_mode.config.changes import changes
from hpca_mode.config.tree import resolve
from hpca_mode.learners.weight_change import lengths, movement
from hpca_mode.model import _checksum
from hpca_mode.runs.folder import RunFolder
from hpca_mode.support.tensors import read_tensors, write_tensors
from hpca_mode.training import checkpoint
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer, learn_encoder
from tests.helpers.own_learners import MINE
from tests.helpers.samples import split, stripes, written

OUT = RunFolder(Path("out"))


@pytest.fixture(autouse=True)
def _mine(_own_folders):
    written("mine.py", MINE)


@pytest.fixture
def run(hpca, npz):
    def run(name, *flags, more=""):
        study = f"conditions:\n  a: {{learner: 'mine.py:{name}', readout.epochs: 2, hebbian.epochs: 2}}\n{more}"
        return hpca("run", written("s.yaml", study), "--data", npz, "--out=out", "--seeds=2", "--device=cpu", *flags)

    return run


def of(name, **more):
    values = {key.replace("__", "."): value for key, value in more.items()}
    return resolve([changes({"learner": f"mine.py:{name}"} | values, "test")]).settings


def trained(settings, *more):
    return learn_encoder(settings, split(60), 0, Runtime(), *more)[0].learner


@pytest.mark.plots
def test_a_learner_gets_controls_a_verdict_evaluations_and_models(run, hpca, npz):
    more = "evaluate: {depth: {readout: ridge, layer: [1, 2], at: [0.5, 1]}}"
    outcome = run("Greedy", "--keep-models", "--set=learner.width=5", more=more)
    assert outcome.status == 0 and "paper" not in outcome.out + outcome.err, outcome.err
    (verdict,) = hpca("report", "out", "--json").json()["verdicts"]
    assert (verdict["controls"], verdict["supervised"]) == (["a-matched", "a-blind"], True)
    record, model = OUT.record("a", 0), load_model("out/models/a.seed0.safetensors")
    images, labels = stripes(30, seed=1)
    assert len(record.measurements) == 4 and len(record.angle) == 4 and min(record.angle) > 5
    assert model.embed(images).shape == (30, 10 * 3 * 3)
    assert 100 * np.mean(model.predict_proba(images).argmax(1) == labels) == pytest.approx(record.accuracy)
    assert not any("training state" in name for name in load_file("out/models/a.seed0.safetensors"))
    written("mine.py", MINE.replace("2e-2", "3e-2"))
    assert "was edited" in run("Greedy", "--set=learner.width=5", "--seeds=3", more=more).refusal()
    assert "unedited" in hpca("predict", "out/models/a.seed0.safetensors", npz).refusal()


@pytest.mark.parametrize("name", ["Greedy", "Hebbian"])
def test_its_controls_keep_the_starting_directions_and_take_real_statistics(name):
    settings = of(name)
    start, learned, untrained = (
        Runtime().build(settings, (3, 12, 12), 0, 3),
        *map(trained, (settings, settings.as_control("none"))),
    )
    matched = Trainer(settings.as_control("matched"), split(60), 0, Runtime())
    matched.run(matched=learned.unit_lengths())
    assert_close(untrained.weight_matrices(), start.weight_matrices(), rtol=0, atol=0)
    for first, last, found in zip(
        *(one.weight_matrices() for one in (start, learned, matched.encoder.learner)), strict=True
    ):
        assert movement(first, found).angle < 1e-3 < movement(first, last).angle
        assert_close(lengths(found), lengths(last))
    for control in (untrained, matched.encoder.learner):
        assert all(tensor.any() for key, tensor in control.model_state().items() if key.endswith("running_mean"))


def test_one_that_ignores_its_images_ties_with_its_blind_control_and_another_does_not():
    deaf, hearing = (
        [trained(one).model_state() for one in (of(name), of(name).as_control("blind"))] for name in ("Deaf", "Hebbian")
    )
    assert_close(*deaf, rtol=0, atol=0)
    assert not torch.allclose(hearing[0]["layer.weight"], hearing[1]["layer.weight"], atol=1e-3)


@pytest.mark.parametrize("control", [None, "none", "blind"])
@pytest.mark.parametrize("stop", [1, 2])
def test_it_resumes_exactly_with_its_optimiser_schedulers_and_counters(control, stop, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    settings, offers = of("Scheduled", hebbian__epochs=3).as_control(control), []

    class Breaking(Checkpoint):
        def offer(self, *state):
            super().offer(*state)
            offers.append(state)
            if len(offers) == stop:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(settings, Breaking(Path("saved")))
    assert_close(
        trained(settings, Breaking(Path("saved"))).model_state(), trained(settings).model_state(), rtol=0, atol=0
    )
    assert len(offers) == 3


def test_it_gets_as_many_views_as_it_asks_for():
    plain, *others = trained(of("Three", hebbian__views="noise", noise_sd=0.5)).module.seen
    assert plain.min() >= 0 and plain.max() <= 1 and len(others) == 2
    assert [float((view - plain).std()) for view in others] == pytest.approx([0.5, 0.5], rel=0.05)
    assert abs(np.corrcoef([(view - plain).flatten() for view in others])[0, 1]) < 0.05


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Noisy", "random in eval mode"),
        ("Batchwise", "depend on the other images in its batch"),
        ("Forgetful", "no parameter or buffer"),
        ("Exploding", "the weights weight are not finite after step 2"),
        ("Broken", "raised KeyError in `learn`"),
    ],
)
def test_a_fault_fails_the_trial_by_name(name, message, run):
    assert run(name, "--only=a", "--seeds=1").status == 1
    assert message in json.loads(OUT.record_path("a", 0).read_text())["error"]


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("Bare", [], "a list of tensors"),
        ("Weightless", [], "no parameter or buffer"),
        ("Lazy", [], "must define `features`"),
        ("Plain", [], "subclass of hpca_mode.Learner"),
        ("Greedy", ["--set=learner.widht=3"], "did you mean 'width'"),
        ("Greedy", ["--set=learner.width=wide"], "valid integer"),
        ("Greedy", ["--set=learner=backprop"], "choose it with `rule`"),
        ("Greedy", ["--set=learner=mine.py:Deaf", "--set=rule=oja"], "takes no `rule`"),
        ("Greedy", ["--backend=vendor"], "a model of its own"),
        ("Greedy", ["--image-size=2"], "raised RuntimeError in `features`"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_does(name, flags, message, run):
    assert message in run(name, *flags).refusal() and not OUT.begun


def test_a_layers_key_is_said_to_have_no_effect(run):
    assert "hebbian.rate has no effect on a" in run("Greedy", "--set=hebbian.rate=0.1", "--dry-run").err


@given(st.lists(st.sampled_from(["mine.py:Greedy", "mine.py:Deaf", "oja", "hpca"]), min_size=1, max_size=4))
def test_of_rules_and_learners_the_last_one_wins(names):
    amendments = [changes({"learner" if ":" in name else "rule": name}, str(n)) for n, name in enumerate(names)]
    assert {choice.name for choice in resolve(amendments).settings.choices} == {names[-1]}


def test_a_builtin_learner_is_a_file_and_a_line(monkeypatch):
    monkeypatch.setattr(learners, "__path__", [*learners.__path__, str(Path.cwd())])
    monkeypatch.setitem(learners.BUILTIN, "deaf", "mine:Deaf")
    settings = resolve([changes({"learner": "deaf"}, "test")]).settings
    assert_close(trained(settings).model_state(), trained(of("Deaf")).model_state())


def test_a_model_file_cannot_have_a_learner_imported_unasked(run):
    run("Deaf", "--only=a", "--seeds=1", "--keep-models")
    tensors, facts = read_tensors(path := OUT.model_path("a", 0))
    written("trap.py", "open('sprung', 'w')")
    facts["settings"]["learner"] |= {"name": "trap.py:Deaf", "responds": False}
    write_tensors(path, tensors, facts | {"checksum": _checksum(tensors, facts)})
    with pytest.raises(HpcaError, match="not a model"):
        load_model(path)
    assert not Path("sprung").exists()


def test_options_are_typed_in_python_too():
    class Mine(Learner):
        rate: float = 0.1

    assert (Mine().rate, Mine(rate="0.5").rate) == (0.1, 0.5)
    with pytest.raises(HpcaError, match="unknown option 'views'"):
        Mine(views=2)
