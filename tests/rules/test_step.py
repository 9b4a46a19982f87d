"""The ways to turn an update into a change of the weights."""

import pytest
import torch

from hpca_mode.rules.step import take_step


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("plain", [3.5, 2, 1, 1]),
        ("scaled", [3.125, 3.5, 0.25, 1]),
        ("adaptive", [3.25, 3, 0.25e-5, 1]),
        ("unit", [0.663969, 0.747760, 0.447214, 0.894427]),
    ],
)
def test_values_worked_out_by_hand(method, expected):
    weight = torch.tensor([[3.0, 4], [0, 1]])
    take_step(method, rate=0.5, update=torch.tensor([[1.0, -4], [2, 0]]), weight=weight)
    assert weight.flatten().tolist() == pytest.approx(expected, rel=1e-4)
