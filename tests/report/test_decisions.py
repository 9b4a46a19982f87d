"""Which outcome a rule gets, and which of its controls decides it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.report.verdicts import compute_verdicts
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

#: Accuracies that are neither significantly different from HIGH nor clearly equal to it.
NOISY = [59, 64, 58]


@pytest.mark.parametrize(
    ("accuracies", "outcome", "reason"),
    [
        ({"rule": HIGH, "matched": LOW}, "learns", ""),
        ({"rule": LOW, "matched": HIGH}, "harms", ""),
        ({"rule": [50.1, 50, 49.9], "matched": [50, 50, 50]}, "no-gain", "a gain of 1 point is ruled out"),
        ({"rule": [50, 60], "matched": [50, 60]}, "no-gain", "ties in every seed"),
        ({"rule": [53, 50, 52], "matched": [50, 50, 50]}, "undecided", "about 13 seeds"),
        ({"rule": [90], "matched": [60]}, "undecided", "a single seed gives no confidence interval"),
        ({"rule": [90, 91]}, "undecided", "--only r0-matched"),
        ({"rule": HIGH, "none": LOW}, "undecided", "needs --only r0-matched"),
        ({"rule": HIGH, "none": LOW, "matched": [60, 61.1, 62]}, "no-gain", ""),
    ],
)
def test_each_outcome_comes_with_its_reason(accuracies, outcome, reason):
    verdict = make_verdict(accuracies)
    assert verdict.verdict == outcome
    assert reason in verdict.reason
    assert (verdict.seeds_needed is not None) == ("seeds would settle it" in verdict.reason)


def test_winning_the_same_single_image_in_every_seed_needs_more_images_and_not_more_seeds():
    verdict = make_verdict({"rule": [90] * 10, "matched": [86.7] * 10}, n_images=30)
    assert verdict.verdict == "undecided"
    assert verdict.seeds_needed is None
    assert "more scored images" in verdict.reason


@pytest.mark.medium
@given(st.lists(st.tuples(st.integers(480, 580), st.integers(490, 510)), min_size=2, max_size=12), st.integers(0, 3))
def test_the_reported_interval_and_p_value_agree_with_the_outcome(pairs, n_other_rules):
    rule, matched = np.array(pairs).T / 10
    other_rules = [{"rule": [50, 51], "matched": [50, 50]}] * n_other_rules
    verdict = compute_verdicts(make_section({"rule": rule, "matched": matched}, *other_rules, n_images=4000))[0]
    low, high = verdict.interval
    assert (verdict.verdict == "learns") == (low > 0)
    assert (verdict.verdict == "harms") == (high < 0)
    assert (verdict.verdict == "no-gain") == (low <= 0 <= high < 1)
    is_significant = verdict.p is not None and verdict.p < 0.05
    assert is_significant == (verdict.verdict in ("learns", "harms"))


@pytest.mark.parametrize(
    ("blind", "outcome", "control", "gain"),
    [
        ([], "undecided", "r0-matched", 10.33),
        (HIGH, "no-gain", "r0-blind", 0),
        (HIGHER, "no-gain", "r0-blind", -10.33),
        (NOISY, "undecided", "r0-blind", 0.67),
        ([51, 51, 52], "learns", "r0-blind", 9.67),
    ],
)
def test_a_users_rule_must_also_beat_its_blind_control(blind, outcome, control, gain):
    verdict = make_verdict({"rule": HIGH, "matched": LOW, "blind": blind}, settings=USER_RULE)
    assert verdict.verdict == outcome
    assert verdict.control == control
    assert verdict.gain == pytest.approx(gain, abs=0.01)
    is_significant = verdict.p is not None and verdict.p < 0.05
    assert is_significant == (abs(gain) > 5)


@pytest.mark.parametrize(
    ("plain", "outcome", "control_kind"),
    [
        (HIGHER, "no-gain", "plain"),
        (NOISY, "undecided", "plain"),
        ([52, 53, 54], "learns", "plain"),
        ([40, 41, 41], "learns", "matched"),
    ],
)
def test_a_rule_that_whitens_must_also_beat_its_plain_control(plain, outcome, control_kind):
    verdict = make_verdict({"rule": HIGH, "matched": LOW, "plain": plain}, settings=WHITENING_RULE)
    assert verdict.verdict == outcome
    assert verdict.control_kind == control_kind
    assert verdict.control == f"r0-{control_kind}"


def test_only_the_matched_control_shows_harm():
    verdict = make_verdict({"rule": LOW, "matched": HIGH, "plain": HIGHER}, settings=WHITENING_RULE)
    assert verdict.verdict == "harms"
    assert verdict.control == "r0-matched"


@pytest.mark.parametrize(
    ("run_format", "outcome", "reason"),
    [(5, "undecided", "needs --only r0-plain"), (4, "learns", "no plain control was run")],
)
def test_the_plain_control_is_required_from_format_5_on(run_format, outcome, reason):
    verdict = make_verdict({"rule": HIGH, "matched": LOW}, settings=WHITENING_RULE, run_format=run_format)
    assert verdict.verdict == outcome
    assert verdict.reason == reason


@pytest.mark.parametrize("n_seeds", [1, 3])
@pytest.mark.parametrize(
    ("matched", "blind", "control_kind"),
    [(HIGH, HIGH, "matched"), (HIGH, HIGHER, "matched"), (LOW, HIGH, "blind"), (HIGHER, HIGH, "blind")],
)
def test_an_exact_tie_with_any_control_is_no_gain(matched, blind, control_kind, n_seeds):
    verdict = make_verdict({"rule": HIGH[:n_seeds], "matched": matched, "blind": blind}, settings=USER_LEARNER)
    assert verdict.verdict == "no-gain"
    assert verdict.control_kind == control_kind
    assert verdict.gain == 0
    assert verdict.reason == "ties in every seed"


def test_a_learner_without_synapses_gets_a_verdict():
    section = make_section({"rule": HIGH, "matched": HIGH, "blind": HIGH}, settings=USER_LEARNER)
    for record in section.results["r0"].finished_trials:
        record.weight_change = []
        record.angle = []
        record.linear = True
    assert compute_verdicts(section)[0].verdict == "no-gain"


def test_trials_of_format_2_are_judged_by_their_untrained_control_and_their_accuracy():
    verdict = make_verdict({"rule": HIGH, "none": LOW}, run_format=2)
    assert verdict.verdict == "learns"
    assert verdict.control == "r0-none"
    assert "not a matched one" in verdict.reason
    assert "the protocol's accuracy, over seeds alone" in verdict.reason


def test_without_predictions_a_constant_gain_is_undecided():
    verdict = make_verdict({"rule": [90, 95], "matched": [60, 65]}, run_format=3)
    assert verdict.verdict == "undecided"
    assert verdict.seeds_needed is None
    assert "the same in every seed" in verdict.reason


def test_a_rule_whose_kernels_kept_their_direction_never_learns():
    verdict = make_verdict({"rule": [52.11, 52.1, 52.09], "matched": [50] * 3}, angle=1e-5)
    assert verdict.verdict == "undecided"
    assert "did not change direction" in verdict.reason


@pytest.mark.medium
@pytest.mark.parametrize(("n_other_rules", "outcome"), [(0, "learns"), (9, "undecided")])
def test_verdicts_are_corrected_for_their_number(n_other_rules, outcome):
    borderline = {"rule": [53.3, 54, 54.7], "matched": [50] * 3}
    other_rules = [{"rule": [45, 50, 56], "matched": [50] * 3}] * n_other_rules
    assert compute_verdicts(make_section(borderline, *other_rules))[0].verdict == outcome
