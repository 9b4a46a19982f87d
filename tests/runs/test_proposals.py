"""Which values tuning tries next, and which trials it prunes."""

import numpy as np
import pytest

from hpca_mode.config.tuning import parse_search_space
from hpca_mode.runs import proposals
from hpca_mode.runs.records import TuningTrial


def make_space(ranges):
    return parse_search_space(ranges, "a test")


@pytest.fixture(scope="module")
def searched_rates():
    """The 24 learning rates that a search tries when the best one is 0.1."""
    space = make_space({"hebbian.rate": {"log": ["1e-4", "1"]}})
    trials = []
    for _ in range(6):
        for values in proposals.propose(space, trials, count=4):
            trials.append(TuningTrial(values=values, accuracy=90 - abs(np.log10(values["hebbian.rate"]) + 1)))
    return np.array([trial.values["hebbian.rate"] for trial in trials])


def test_proposals_stay_in_range(searched_rates):
    assert searched_rates.min() >= 1e-4
    assert searched_rates.max() <= 1


def test_proposals_do_not_repeat(searched_rates):
    assert len(set(searched_rates)) == 24


def test_proposals_close_in_on_the_best_value(searched_rates):
    decades_from_best = np.abs(np.log10(searched_rates) + 1)
    assert decades_from_best.min() < 0.1
    assert np.median(decades_from_best[12:]) < 0.8


def test_every_entry_of_a_list_is_tried():
    proposed = proposals.propose(make_space({"hebbian.rate": ["1", "2", "3"]}), [], count=3)
    assert sorted(values["hebbian.rate"] for values in proposed) == ["1", "2", "3"]


@pytest.mark.parametrize("steps", [1, 2, 3])
@pytest.mark.parametrize("rates", [1, 2, 3, 4])
def test_no_combination_is_tried_twice_while_another_is_untried(rates, steps):
    space = make_space({"hebbian.rate": list(range(rates)), "patches.steps": list(range(steps))})
    proposed = proposals.propose(space, [], count=rates * steps)
    assert len({tuple(values.values()) for values in proposed}) == rates * steps


def test_pruning_keeps_the_best_trial_of_the_first_round():
    assert proposals.choose_pruned([], [50, 70, 60, 40]) == [True, False, True, True]


def test_pruning_keeps_the_trials_in_the_best_third_of_all_so_far():
    assert proposals.choose_pruned([10, 20, 30, 40, 50, 60], [15, 65, 62, 35]) == [True, False, False, True]


def test_a_wider_search_passes_the_nearer_end_of_each_range():
    space = make_space({"hebbian": {"rate": {"log": [1e-4, 1]}, "epochs": {"int": [1, 5]}, "step": ["unit"]}})
    best = {"hebbian.rate": 2e-4, "hebbian.epochs": 4, "hebbian.step": "unit"}
    changes = [dict(values.items() - best.items()) for values in proposals.propose_beyond_range(space, best)]
    assert changes == [{"hebbian.rate": 3.16e-5}, {"hebbian.epochs": 6}, {"hebbian.rate": 1e-5}]
