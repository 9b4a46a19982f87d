"""The readout's learning rate schedules."""

import pytest

from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.evaluation.readouts.schedules import learning_rate, sgd_switch_epoch


@pytest.mark.parametrize(
    ("schedule", "epochs", "expected"),
    [
        ("softhebb", 50, [10, 17, 25, 30, 35, 40, 45]),
        ("softhebb", 20, [10, 15]),
        ("softhebb", 19, []),
        ("modular", 17, [12, 14, 16]),
        ("constant", 50, []),
    ],
)
def test_the_epochs_at_which_the_learning_rate_halves(schedule, epochs, expected):
    settings = ReadoutSettings(schedule=schedule, epochs=epochs)
    rates = [learning_rate(settings, epoch) for epoch in range(epochs)]
    assert [epoch for epoch in range(1, epochs) if rates[epoch] == rates[epoch - 1] / 2] == expected


def test_the_linear_schedule_falls_steadily():
    settings = ReadoutSettings(schedule="linear", epochs=4, rate=8)
    assert [learning_rate(settings, epoch) for epoch in range(4)] == [8, 6, 4, 2]


@pytest.mark.parametrize(
    ("schedule", "losses", "expected"),
    [("switch", [3, 2, 1.99], None), ("switch", [3, 2, 1.99, 1.985, 1], 4), ("constant", [3, 3, 3, 3], None)],
)
def test_sgd_takes_over_after_the_loss_has_stalled_for_patience_epochs(schedule, losses, expected):
    assert sgd_switch_epoch(ReadoutSettings(schedule=schedule, patience=2), losses) == expected
