"""The report's remarks on a tuned value that lies at the end of its range."""

import pytest

from hpca_mode.config.tuning import parse_search_space
from hpca_mode.report.edges import edges
from hpca_mode.runs.records import TuningResult, TuningTrial


@pytest.mark.parametrize(
    ("rates_from_best", "remarks"),
    [
        ([0.03, 0.001], []),
        ([0.0011, 0.5], ["hebbian.rate is at the low end of its range, and nothing beyond was tried"]),
        ([0.9, 3, 1e-4], ["hebbian.rate is near the high end; a wider search, to 3, did no better"]),
        ([1e-4, 0.001], ["hebbian.rate is still at the low end after a wider search, to 0.0001"]),
    ],
)
def test_a_choice_at_the_end_of_its_range_is_flagged(rates_from_best, remarks):
    space = parse_search_space({"hebbian.rate": {"log": [1e-3, 1]}, "hebbian.epochs": [1, 3]}, "a test")
    trials = []
    for rank, rate in enumerate(rates_from_best):
        trials.append(TuningTrial(values={"hebbian.rate": rate, "hebbian.epochs": 3}, accuracy=9 - rank))
    assert edges(TuningResult(key="", space=space, trials=trials)) == remarks
