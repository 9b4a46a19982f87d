"""Trials that measure different things are never pooled or paired."""

import pytest

from hpca_mode.report.comparisons import run_planned_comparisons
from hpca_mode.report.confusion import compute_confusion_matrix
from hpca_mode.report.notices import list_warnings
from hpca_mode.report.tables.accuracy import build_summary_table
from hpca_mode.report.verdicts import compute_verdicts
from tests.helpers.made_up_trials import (
    BACKPROP,
    BUILTIN_RULE,
    HIGHER,
    LOW,
    USER_LEARNER,
    load_section,
    make_conditions,
    make_trials,
    write_folder,
)

BUILTIN_LEARNER = USER_LEARNER.model_copy(update={"learner": USER_LEARNER.learner.model_copy(update={"name": "lpl"})})
for_affected_settings = pytest.mark.parametrize("settings", [BUILTIN_LEARNER, BACKPROP], ids=["learner", "supervised"])
for_different_ridges = pytest.mark.parametrize("ridge_fields", [{"layer": 1}, {"unscored_classes": 3}])


def make_earlier_trials():
    """Return three seeds of format 4, in which the rule is far better than its control."""
    return make_trials("a", [90, 91, 92], run_format=4) + make_trials("a-matched", LOW, run_format=4)


def make_current_trials(first_seed=0, **ridge_fields):
    """Return two seeds in which the rule ties with its control."""
    rule_trials = make_trials("a", [60, 62], first_seed, **ridge_fields)
    return rule_trials + make_trials("a-matched", [60, 62], first_seed, **ridge_fields)


def write_rule(settings, records, path="out"):
    return write_folder(path, make_conditions("a", settings, "matched"), records)


@for_affected_settings
def test_earlier_trials_are_used_with_a_warning_if_there_are_no_others(settings):
    section = load_section(write_rule(settings, make_earlier_trials()))
    (verdict,) = compute_verdicts(section)
    assert verdict.verdict == "learns"
    assert verdict.controls_version == "earlier"
    assert verdict.trials_left_out == 0
    assert "an earlier release, which can be wrong: run it again in a new folder" in verdict.reason
    assert "a ran with the controls of an earlier release" in list_warnings(section)[0]


@for_affected_settings
@pytest.mark.parametrize("layout", ["one folder", "earlier first", "current first"])
def test_current_trials_replace_earlier_ones(settings, layout):
    if layout == "one folder":
        current = write_rule(settings, make_earlier_trials() + make_current_trials(first_seed=3))
        folders = [current]
    else:
        earlier = write_rule(settings, make_earlier_trials(), "earlier")
        current = write_rule(settings, make_current_trials(), "current")
        folders = [earlier, current] if layout == "earlier first" else [current, earlier]

    section = load_section(*folders)
    (verdict,) = compute_verdicts(section)
    assert verdict.verdict == "no-gain"
    assert verdict.n == 2
    assert verdict.controls_version == "current"
    assert "6 earlier trials are left out" in verdict.reason
    assert build_summary_table(section).frame["mean"].tolist() == [61, 61]
    assert section.results["a"].folder == current


def test_the_trials_of_an_unaffected_rule_are_pooled_across_formats():
    folder = write_rule(BUILTIN_RULE, make_earlier_trials() + make_current_trials(first_seed=3))
    (verdict,) = compute_verdicts(load_section(folder))
    assert verdict.n == 5
    assert verdict.controls_version == "current"
    assert verdict.trials_left_out == 0


@for_affected_settings
@pytest.mark.parametrize(("rule_format", "control_format"), [(4, 5), (5, 4)])
def test_a_control_of_the_other_version_is_left_out(settings, rule_format, control_format):
    records = make_trials("a", HIGHER, run_format=rule_format)
    records += make_trials("a-matched", LOW, run_format=control_format)
    section = load_section(write_rule(settings, records))
    (verdict,) = compute_verdicts(section)
    assert verdict.verdict == "undecided"
    assert verdict.gain is None
    assert verdict.trials_left_out == 3
    assert section.results["a-matched"].finished_trials == []


@pytest.mark.medium
def test_an_earlier_reference_keeps_its_verdict_but_is_not_compared(hpca):
    conditions = make_conditions("a", BACKPROP, "matched") | make_conditions("b", BUILTIN_LEARNER, reference="a")
    records = make_earlier_trials() + make_trials("b", HIGHER)
    section = load_section(write_folder("out", conditions, records, compare={"main": [("b", "a")]}))
    a_verdict, b_verdict = compute_verdicts(section)
    assert a_verdict.verdict == "learns"
    assert b_verdict.verdict == "undecided"
    assert b_verdict.reference_gain is None
    assert "vs reference" not in build_summary_table(section).format_columns()
    assert run_planned_comparisons(section) == []
    assert "the trials of a are from an earlier release" in hpca("compare", "out", "b", "a").refusal()


def test_hpca_compare_leaves_out_the_same_trials_as_the_report(hpca):
    write_rule(BACKPROP, make_earlier_trials() + make_current_trials(first_seed=3))
    comparison = hpca("compare", "out", "a", "a-matched", "--json").json()
    assert comparison["n"] == 2
    assert comparison["diff"] == 0


@for_different_ridges
def test_ridge_readouts_that_were_fitted_differently_are_not_pooled(ridge_fields):
    records = make_earlier_trials() + make_current_trials(first_seed=3, **ridge_fields)
    section = load_section(write_rule(BUILTIN_RULE, records))
    (verdict,) = compute_verdicts(section)
    assert verdict.n == 2
    assert verdict.gain == 0
    assert verdict.balanced_accuracy == 61
    assert compute_confusion_matrix(section, section.results["a"]).recalls == pytest.approx({0: 61, 1: 61})


@for_different_ridges
def test_ridge_readouts_that_were_fitted_differently_are_not_paired(ridge_fields):
    records = make_trials("a", HIGHER, **ridge_fields) + make_trials("a-matched", LOW, run_format=4)
    (verdict,) = compute_verdicts(load_section(write_rule(BUILTIN_RULE, records)))
    assert verdict.verdict == "undecided"
    assert verdict.gain is None
    assert "no control that can be paired" in verdict.reason


def test_the_verdict_names_a_layer_other_than_the_last():
    (verdict,) = compute_verdicts(load_section(write_rule(BUILTIN_RULE, make_current_trials(layer=1))))
    assert verdict.layer == 1
    assert "the ridge readout uses layer 1" in verdict.reason
