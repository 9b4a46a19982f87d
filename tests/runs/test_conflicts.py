"""A run folder refuses a run whose results would not be comparable with its own."""

import pytest

from tests.helpers.runs import snapshot
from tests.helpers.samples import save_npz, stripes


@pytest.mark.medium
@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--set=readout.epochs=4", "readout.epochs=3, not 4"),
        ("--precision=bfloat16", "precision"),
        ("--data=other.npz", "other data"),
    ],
)
def test_changed_settings_or_data_are_refused_and_change_nothing(flag, message, tiny_run):
    other_images, _ = stripes(60, seed=9)
    save_npz("other.npz", x_train=other_images)
    tiny_run("softhebb", "--only=softhebb")
    files = snapshot()
    assert message in tiny_run("softhebb", "--only=softhebb", flag).refusal()
    assert snapshot() == files
