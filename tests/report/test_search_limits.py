"""The remarks on tuned values that lie at a limit of their search range."""

import pytest

from hpca_mode.config.tuning import parse_search_space
from hpca_mode.report.search_limits import describe_values_at_limits
from hpca_mode.runs.records import TuningResult, TuningTrial


def make_tuning_result(rates):
    """Return a tuning in which the first rate is the best. The epochs come from a list, which has no limits."""
    space = parse_search_space({"hebbian.rate": {"log": [1e-3, 1]}, "hebbian.epochs": [1, 3]}, "")
    trials = []
    for rank, rate in enumerate(rates):
        trials.append(TuningTrial(values={"hebbian.rate": rate, "hebbian.epochs": 3}, accuracy=9 - rank))
    return TuningResult(key="", space=space, trials=trials)


@pytest.mark.parametrize(
    ("rates", "remark"),
    [
        ([0.0011, 0.5], "hebbian.rate is at the low end of its range, and nothing beyond was tried"),
        ([0.9, 3, 1e-4], "hebbian.rate is near the high end; a wider search, to 3, did no better"),
        ([1e-4, 0.001], "hebbian.rate is still at the low end after a wider search, to 0.0001"),
    ],
)
def test_a_value_at_a_limit_gets_a_remark(rates, remark):
    assert describe_values_at_limits(make_tuning_result(rates)) == [remark]


def test_a_value_in_the_middle_of_its_range_gets_no_remark():
    assert describe_values_at_limits(make_tuning_result([0.03, 0.001])) == []
