"""The advice that follows a verdict."""

import pytest

from hpca_mode.config.evaluations import BY_DEFAULT, EvalSpec
from hpca_mode.report.verdicts import compute_verdicts
from hpca_mode.runs.records import Measurement
from tests.helpers.made_up_trials import (
    HIGH,
    HIGHER,
    LOW,
    USER_LEARNER,
    USER_RULE,
    WHITENING_RULE,
    make_section,
    make_verdict,
)


@pytest.mark.parametrize("accuracies", [{"rule": HIGH, "matched": LOW}, {"rule": []}], ids=["learns", "no result"])
def test_no_advice_is_given_if_nothing_went_wrong(accuracies):
    assert make_verdict(accuracies).advice == ""


@pytest.mark.parametrize(
    ("accuracies", "options", "phrase"),
    [
        ({"rule": LOW, "matched": HIGH}, {}, "lower learning rate (hebbian.rate)"),
        ({"rule": [50.1, 50, 49.9], "matched": [50] * 3}, {}, "a higher and a lower learning rate"),
        ({"rule": [98.1, 98, 97.9], "matched": [98] * 3}, {}, "fewer labels"),
        ({"rule": HIGH, "matched": HIGH}, {}, "no difference"),
        ({"rule": HIGH, "matched": HIGH}, {"angle": 0}, "did not change direction: try a higher learning rate"),
        ({"rule": HIGH, "matched": LOW}, {"angle": 0}, "more epochs"),
        ({"rule": [53, 50, 52], "matched": [50] * 3}, {}, "--seeds 13"),
        ({"rule": [90], "matched": [60]}, {}, "--seeds 3"),
        ({"rule": [90] * 10, "matched": [86.7] * 10}, {"n_images": 30}, "score more test images"),
        ({"rule": HIGH}, {}, "--only r0-matched"),
        ({"rule": HIGH, "matched": LOW}, {"settings": USER_RULE}, "--only r0-blind"),
        ({"rule": HIGH, "matched": LOW, "blind": HIGH}, {"settings": USER_RULE}, "ignores the images"),
        ({"rule": HIGH, "matched": LOW, "blind": HIGHER}, {"settings": USER_RULE}, "as much from noise"),
        (
            {"rule": HIGH, "matched": LOW, "plain": HIGHER},
            {"settings": WHITENING_RULE},
            "Whitening costs more accuracy than learning gains: try turning it off (preprocessing: none).",
        ),
        ({"rule": HIGH, "matched": LOW}, {"settings": WHITENING_RULE, "run_format": 4}, "--only r0-plain"),
        ({"rule": HIGH, "matched": LOW, "blind": LOW}, {"settings": USER_LEARNER, "run_format": 4}, "--out"),
        ({"rule": [53, 50, 52], "none": [50] * 3}, {"run_format": 2}, "in a new folder"),
    ],
)
def test_each_situation_has_its_own_advice(accuracies, options, phrase):
    assert phrase in make_verdict(accuracies, **options).advice


def test_a_learner_that_changes_nothing_is_advised_to_check_its_learn_method():
    section = make_section({"rule": HIGH, "matched": HIGH, "blind": HIGH}, settings=USER_LEARNER, angle=0)
    for record in section.results["r0"].finished_trials:
        record.weight_change = [0]
    assert "check that its learn method updates them" in compute_verdicts(section)[0].advice


def test_a_collapse_gets_advice_even_if_the_rule_learns():
    section = make_section({"rule": HIGH, "matched": LOW})
    eval_spec = EvalSpec(evaluation=BY_DEFAULT, measure="representation", layer=2)
    values = {"effective_rank": 1.0, "dead_share": 0, "duplicate_share": 1.0}
    section.results["r0"].records[0].by_default = [Measurement(point=eval_spec, values=values)]
    (verdict,) = compute_verdicts(section)
    assert verdict.advice.startswith("Layer 2 has collapsed")
    assert "more competition" in verdict.advice
