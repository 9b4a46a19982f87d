"""Estimates of a trial's time."""

import pytest

from hpca_mode.runs import cost


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0.9, "a second"), (20, "20 seconds"), (100, "2 minutes"), (7200, "2.0 hours"), (4 * 86400, "4 days")],
)
def test_a_duration_is_given_in_a_unit_that_suits_it(seconds, words):
    assert cost.format_duration(seconds) == words
