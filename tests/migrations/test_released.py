"""What earlier releases gave and stored, which every later one must still give and open."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from hpca_mode import HebbianConv2d, load_model
from hpca_mode.config.display import differences
from hpca_mode.config.settings import Settings
from hpca_mode.config.study import Context
from hpca_mode.config.study_file import load_study
from hpca_mode.migrations.runs import upgraded_settings
from hpca_mode.runs.folder import RunFolder
from hpca_mode.training import trainer
from tests.helpers import golden
from tests.helpers.paths import PROJECT
from tests.helpers.samples import randn, stripes

STORED = PROJECT / "tests/stored"
GOLDEN = json.loads(golden.RECORDED.read_text())
STUDY_OF = {name: study for study, names in reversed(GOLDEN.items()) for name in names}


def assert_golden(found, wanted):
    assert found["weight_change"] == pytest.approx(wanted["weight_change"], rel=2e-3)
    assert found["loss"] == pytest.approx(wanted["loss"], rel=2e-3, abs=2e-4)
    assert found["accuracy"] == pytest.approx(wanted["accuracy"], abs=3.4)  # One image, on another processor.
    assert found["features"] == pytest.approx(wanted["features"], abs=1e-3 * wanted["features"][0])


@pytest.mark.parametrize("study", GOLDEN)
def test_every_bundled_condition_gives_its_golden_outputs(study, hpca, npz):
    for name, found in golden.outputs(hpca, study, list(GOLDEN[study]), npz, *golden.AS_THEN[study]).items():
        assert_golden(found, GOLDEN[study][name])


def test_every_stored_setting_means_what_its_name_meant():
    lines = gzip.decompress((STORED / "settings-01eb75d.jsonl.gz").read_bytes()).splitlines()
    studies, revised = {study: load_study(study) for study in GOLDEN}, set()
    for study, name, protocol, quick, stored in map(json.loads, lines):
        changed = differences(
            Settings.model_validate(upgraded_settings(stored, 2)),
            studies[study].resolve(name, Context(protocol, quick)).settings,
        )
        revised |= {(study, key, *map(str, pair)) for key, pair in changed.items()}
    assert revised == {
        ("modular", "augmentation", "crop-flip", "flip"),
        ("modular", "zca_images", "0", "10"),
        ("local", "local.pool_epsilon", "1e-05", "0.001"),
        ("local", "readout.start", "default", "glorot"),
        ("local", "readout.dropout", "0.1", "0.0"),
        ("local", "hebbian.images", "all", "labelled"),
    }


@pytest.mark.parametrize("path", sorted((STORED / "models-01eb75d").iterdir()), ids=lambda path: path.stem)
def test_a_stored_model_gives_its_features(path):
    name = path.name.split(".")[0]
    features, wanted = (
        load_model(path, "cpu").embed(stripes(30, seed=1)[0]).ravel(),
        GOLDEN[STUDY_OF[name]][name]["features"],
    )
    assert [np.abs(features).max(), *features[:: len(features) // 7 + 1]] == pytest.approx(wanted, abs=1e-4 * wanted[0])


def test_a_model_keeps_the_epsilon_of_its_pooling():
    features = load_model(STORED / "models-63c5125/lc.safetensors", "cpu").embed(stripes(2, seed=1)[0])
    assert features == pytest.approx(np.load(STORED / "models-63c5125/lc-features.npy"), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "stages_left"), [("softhebb", 1), ("modular-bcm-common", 0), ("hpca-sparse", 1), ("lc-linear-readout", 1)]
)
def test_a_half_finished_trial_goes_on_from_its_checkpoint(name, stages_left, hpca, npz, monkeypatch):
    study, stages, learn = STUDY_OF[name], [], trainer.train_stage
    shutil.copytree(STORED / "half-finished" / name, study)
    monkeypatch.setattr(trainer, "train_stage", lambda *arguments: stages.append(1) or learn(*arguments))
    assert_golden(golden.outputs(hpca, study, [name], npz)[name], GOLDEN[study][name])
    assert len(stages) == stages_left


def test_a_folder_with_an_own_rule_reports_predicts_and_goes_on(hpca, tiny_run, npz):
    shutil.copytree(STORED / "own-rule", "mine")
    (verdict,) = hpca("report", "mine/run", "--json").json()["verdicts"]
    assert (verdict["control"], verdict["n"]) == ("instar-none", 2) and "unmatched" in verdict["reason"]
    assert hpca("predict", "mine/run/models/instar.seed0.safetensors", npz).status == 0
    outcome = tiny_run("mine/mine.yaml", "--out=mine/run", "--only=instar", "--only=instar-matched", "--seeds=3")
    assert outcome.status == 0 and "4 trials to run, 2 finished" in outcome.err, outcome.err
    assert len(RunFolder(Path("mine/run")).records()) == 8


@pytest.mark.parametrize("rule", ["hpca", "softhebb", "bcm"])
def test_a_layer_learns_as_it_did_and_takes_its_old_state_dict(rule):
    stored = {
        k.removeprefix(f"{rule}."): v
        for k, v in load_file(STORED / "layers-01eb75d.safetensors").items()
        if k.startswith(rule)
    }
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        layer = HebbianConv2d(2, 4, 3, rule=rule)
    for step in range(3):
        layer(randn(3, 2, 6, 6, seed=step, dtype=torch.float32))
    torch.testing.assert_close(dict(layer.state_dict()), stored)
    layer.load_state_dict(stored)


@pytest.mark.parametrize("name", ["bound", "own-blind", "sampled"])
def test_a_hebbian_checkpoint_of_63c5125_goes_on_to_that_releases_weights(name, hpca, npz, monkeypatch):
    """Each was stopped after the first of its stages. `bound` was tuned, and `own` imports a helper."""
    folder, stages, learn = shutil.copytree(STORED / "stopped-63c5125", Path("then")), [], trainer.train_stage
    monkeypatch.setattr(trainer, "train_stage", lambda *arguments: stages.append(arguments[3]) or learn(*arguments))
    flags = "--only", name, "--data", npz, "--out", folder / name, "--seeds=1", "--device=cpu", "--backend=builtin"
    outcome = hpca("run", folder / "study.yaml", "--keep-models", *flags)
    assert outcome.status == 0 and "began it" not in outcome.err, outcome.err
    assert len(stages) == (3 if name == "bound" else 1)  # The bound's penalty takes a rehearsal of two epochs.
    found, wanted = (
        load_file(folder / path) for path in (f"{name}/models/{name}.seed0.safetensors", f"{name}.safetensors")
    )
    torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-3)


def test_every_rule_and_control_gives_the_weights_of_63c5125(hpca, npz):
    """The cheap part of `python -m tools.same_weights`."""
    wanted = json.loads((STORED / "weights-63c5125.json").read_text())
    for name, found in golden.weights(hpca, npz).items():
        assert found == pytest.approx(wanted.pop(name), rel=2e-3, abs=2e-3), name
    assert not wanted


@pytest.mark.parametrize(("number", "control"), [(1, None), (2, "matched")])
def test_a_study_file_keeps_the_meaning_of_its_names(number, control):
    study = load_study(str(STORED / f"study-format-{number}.yaml"))
    assert study.control_of("mine-matched") == control
    assert study.resolve("mine", Context()).settings.hebbian.schedule == "together"
    assert study.resolve("hpca-wide", Context()).settings.layers[0].channels == 7  # A name that was bundled later.
