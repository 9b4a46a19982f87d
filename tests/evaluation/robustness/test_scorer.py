"""Corruptions and attacks in whole runs."""

from pathlib import Path

import pytest
import torch
from torch import nn

import hpca_mode
from tests.helpers.evaluation_studies import read_record, run_study
from tests.helpers.samples import TINY

pytestmark = pytest.mark.medium

GATES = {
    "open": lambda x: x,
    "detach": lambda x: x.detach(),
    "round": lambda x: (100 * x).round(),
    "numpy": lambda x: torch.from_numpy(x.numpy()),
    "half": lambda x: torch.cat([x[:, :3], x[:, 3:].detach()], 1),
}


class Gated(hpca_mode.Learner):
    """A fixed convolution, whose features pass through one of `GATES`."""

    gate: str = "open"

    def build(self, shape, classes):
        self.layer = nn.Conv2d(shape[0], 6, 3)

    def features(self, images):
        responses = self.layer(images - 0.5).abs().mean((2, 3))
        return [GATES[self.gate](responses)]

    def learn(self, views, labels):
        pass


@pytest.mark.parametrize("gate", ["detach", "round", "numpy", "half"])
def test_a_model_without_a_usable_gradient_is_not_attacked_but_keeps_its_other_results(gate, npz, capsys):
    conditions = {"shut": {"learner": {"name": Gated, "gate": gate}}, "open": {"learner": Gated}}
    evaluate = {"x": {"readout": "ridge", "attack": {"pgd": 0.3}, "corruption": {"noise": 0.1}}}
    table = run_study(npz, evaluate, conditions, only=["shut", "open"], set={"readout.epochs": 1})
    assert table.query("attack == 'pgd'").set_index("condition").accuracy.to_dict() == {"open": 0}
    assert len(table.query("corruption == 'noise'")) == 2
    (reason,) = [measurement.refused for measurement in read_record("shut").measurements if measurement.refused]
    assert "gradient" in reason
    assert "for shut" in capsys.readouterr().err
    assert "attack was skipped for shut" in Path("out/report/index.html").read_text()


@pytest.mark.parametrize("readout", ["protocol", "ridge", "perturbation"])
def test_accuracy_falls_from_the_clean_value_to_chance_or_below(readout, npz):
    clean_evaluation = {"readout": readout, "layer": 1}
    degradations = {"corruption": {"noise": 0, "contrast": [1, 0], "occlusion": 1}, "attack": {"pgd": [0, 0.5]}}
    evaluate = {"clean": clean_evaluation, "degraded": clean_evaluation | degradations}
    run_study(npz, evaluate, only="a", set=TINY["conv"] | {"readout.epochs": 20})
    clean, *degraded = read_record("a").measurements
    accuracies = {(result.point.degradation, result.point.strength): result.accuracy for result in degraded}
    expected = {
        ("noise", 0): clean.accuracy,
        ("contrast", 1): clean.accuracy,
        ("contrast", 0): 100 / 3,
        ("occlusion", 1): 100 / 3,
        ("pgd", 0): clean.accuracy,
        ("pgd", 0.5): 0,
    }
    assert clean.accuracy > 60
    assert accuracies == pytest.approx(expected)
    assert {result.clean for result in degraded} == {clean.accuracy}
