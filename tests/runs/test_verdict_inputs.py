"""A run gives a verdict what it needs: the controls, the ridge readout, and results that depend on no other row."""

from pathlib import Path

import pytest

from hpca_mode import load_model
from hpca_mode.runs.folder import RunFolder
from hpca_mode.training.trainer import Trainer
from tests.helpers.runs import OUT, results
from tests.helpers.samples import save_image, stripes, written

pytestmark = pytest.mark.medium

STUDY_WITH_USER_RULE = "conditions: {builtin: {}, user: {rule: 'tests.helpers.placebos:shrink', hebbian.rate: 0.3}}"
#: Two rules that change only their state. Through `kernels`, the first scales its kernels and the second rotates them.
STATEFUL_RULES = """import torch, hpca_mode
from torch.nn.functional import normalize

class Scale(hpca_mode.Rule):
    def init(self, shape, generator):
        return {"gain": torch.ones(shape.units, 1)}

    def kernels(self, weight, state):
        return normalize(weight, dim=-1) * state["gain"]

    def update(self, views, weight, state):
        return torch.zeros_like(weight), {"gain": state["gain"] * torch.linspace(0.9, 1.3, len(weight))[:, None]}

class Rotate(Scale):
    def kernels(self, weight, state):
        return weight + weight.flip(-1) * state["gain"].log()
"""


def test_the_controls_run_by_default(tiny_run, hpca):
    outcome = tiny_run(written("s.yaml", STUDY_WITH_USER_RULE), "--seeds=2")
    names = [name for name, seed in results() if seed == 0]
    assert names == ["builtin", "builtin-matched", "user", "user-matched", "user-blind"]

    _, verdict = hpca("report", OUT, "--json").json()["verdicts"]
    assert verdict["controls"] == ["user-matched", "user-blind"]
    assert verdict["n"] == 2
    assert verdict["verdict"] == "no-gain"
    assert "0.0°, 0.0°" in outcome.out
    assert max(RunFolder(OUT).read_record("user", 0).length_ratio) < 0.9


def test_the_controls_do_not_run_with_only(tiny_run):
    tiny_run(written("s.yaml", STUDY_WITH_USER_RULE), "--only=user")
    assert list(results()) == [("user", 0)]


def test_a_matched_control_reuses_the_training_of_its_rule_even_in_a_later_run(tiny_run, backend, monkeypatch):
    is_plastic_per_training = []
    original_run = Trainer.run

    def record_training(trainer, *args, **kwargs):
        is_plastic_per_training.append(trainer.settings.plastic)
        return original_run(trainer, *args, **kwargs)

    monkeypatch.setattr(Trainer, "run", record_training)
    study = "softhebb", f"--backend={backend}"
    tiny_run(*study, "--only=softhebb-matched", "--only=softhebb", "--out=together")
    tiny_run(*study, "--only=softhebb", "--out=later")
    tiny_run(*study, "--only=softhebb-matched", "--out=later")
    assert is_plastic_per_training == [True, False, True, False]
    assert results(Path("later")) == results(Path("together"))

    tiny_run(*study, "--only=softhebb-matched", "--out=alone")
    assert results(Path("alone")).items() < results(Path("together")).items()


@pytest.mark.parametrize(
    "layer", ["{channels: 6}", "{kind: local, channels: 4, stride: 4}", "{kind: population, channels: 32, grid: 2}"]
)
def test_controls_and_angles_use_the_kernels_that_the_rule_computes(layer, npz, hpca):
    written("stateful.py", STATEFUL_RULES)
    conditions = "{scale: {rule: stateful.py:Scale}, rotate: {rule: stateful.py:Rotate}}"
    study = written("s.yaml", f"settings: {{layers: [{layer}]}}\nconditions: {conditions}")
    flags = "--out=out", "--seeds=2", "--keep-models", "--set=readout.epochs=1"
    outcome = hpca("run", study, "--data", npz, *flags, "--only=scale", "--only=scale-matched", "--only=rotate")
    assert outcome.status == 0, outcome.err

    scaled = RunFolder(OUT).read_record("scale", 0)
    assert scaled.angle[0] < 1e-3
    assert scaled.length_ratio[0] > 1.5
    rotated = RunFolder(OUT).read_record("rotate", 0)
    assert rotated.angle[0] > 10
    assert rotated.weight_change == [0]

    images, _ = stripes(4)
    rule_features = load_model("out/models/scale.seed0.safetensors", rules=".").embed(images)
    control_features = load_model("out/models/scale-matched.seed0.safetensors", rules=".").embed(images)
    assert control_features == pytest.approx(rule_features, rel=1e-3, abs=1e-3)
    assert hpca("report", OUT, "--json").json()["verdicts"][0]["verdict"] == "no-gain"


def test_the_ridge_readout_takes_the_conditions_label_limit_but_no_other_readout_setting(tiny_run):
    study = written("s.yaml", "conditions: {a: {}, slow: {readout.rate: 1e-9}, few: {readout.labels_per_class: 1}}")
    tiny_run(study, "--only=a", "--only=slow", "--only=few", "--set=network.standardise=true", tiny="patches")
    usual, slow, few = (RunFolder(OUT).read_record(name, 0) for name in ("a", "slow", "few"))
    assert slow.curves != usual.curves
    assert slow.ridge == usual.ridge
    assert few.ridge.predictions != usual.ridge.predictions


def test_a_conditions_image_size_does_not_depend_on_the_other_conditions(tiny_run):
    for number in range(18):
        label = number % 3
        images, _ = stripes(3, seed=number, side=12 + number % 4 * 7)
        save_image(Path(f"photos/{label}/{number}.png"), images[label])
    study = written("s.yaml", "conditions: {a: {data.image_size: 16}, b: {data.image_size: 24}}")

    tiny_run(study, "--data=photos", "--only=a", "--only=b", "--out=together")
    assert tiny_run(study, "--data=photos", "--only=b").status == 0
    assert tiny_run(study, "--data=photos", "--only=a").status == 0
    assert results() == results(Path("together"))
