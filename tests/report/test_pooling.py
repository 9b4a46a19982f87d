"""Trials that measure different things are never pooled or paired."""

import pytest

from hpca_mode.report import classes, formatting, tables
from hpca_mode.report.verdicts import verdicts
from tests.helpers.made_up_trials import BACKPROP, BASE, LEARNER, folder_of, section_in, trials, with_controls

BUILTIN_LEARNER = LEARNER.model_copy(update={"learner": LEARNER.learner.model_copy(update={"name": "lpl"})})
AFFECTED = pytest.mark.parametrize("settings", [BUILTIN_LEARNER, BACKPROP], ids=["learner", "supervised"])


def old_trials(**more):
    return trials("a", [90, 91, 92], version=4, **more) + trials("a-matched", [50, 50, 52], version=4, **more)


def new_trials(first_seed=0, **more):
    return trials("a", [60, 62], first_seed, **more) + trials("a-matched", [60, 62], first_seed, **more)


@AFFECTED
def test_earlier_trials_alone_are_used_and_named(settings):
    section = section_in(folder_of("old", with_controls("a", settings, "matched"), old_trials()))
    (verdict,) = verdicts(section)
    assert (verdict.verdict, verdict.controls_version, verdict.trials_left_out) == ("learns", "earlier", 0)
    assert "earlier controls, which can be wrong: run it into a new folder" in verdict.reason
    assert "a ran with the controls of an earlier release" in formatting.warnings(section)[0]


@AFFECTED
@pytest.mark.parametrize("layout", ["one folder", "old first", "new first"])
def test_current_trials_replace_earlier_ones(settings, layout):
    conditions = with_controls("a", settings, "matched")
    if layout == "one folder":
        folders = [folder_of("both", conditions, old_trials() + new_trials(first_seed=3))]
    else:
        folders = [folder_of("old", conditions, old_trials()), folder_of("new", conditions, new_trials())]
    section = section_in(*(reversed(folders) if layout == "new first" else folders))
    (verdict,) = verdicts(section)
    assert (verdict.verdict, verdict.n, verdict.controls_version) == ("no-gain", 2, "current")
    assert "6 earlier trials are left out" in verdict.reason
    assert [row["mean"] for row in tables.summary_numbers(section)] == [61, 61]
    assert section.results["a"].folder == folders[-1]


def test_the_trials_of_other_rules_are_pooled_across_formats():
    section = section_in(folder_of("both", with_controls("a", BASE, "matched"), old_trials() + new_trials(3)))
    (verdict,) = verdicts(section)
    assert (verdict.n, verdict.controls_version, verdict.trials_left_out) == (5, "current", 0)


@AFFECTED
@pytest.mark.parametrize(("of_rule", "of_control"), [(4, 5), (5, 4)])
def test_a_control_of_the_other_version_is_left_out(settings, of_rule, of_control):
    records = trials("a", [90, 91, 92], version=of_rule) + trials("a-matched", [50, 50, 52], version=of_control)
    section = section_in(folder_of("mixed", with_controls("a", settings, "matched"), records))
    (verdict,) = verdicts(section)
    assert (verdict.verdict, verdict.gain, verdict.trials_left_out) == ("undecided", None, 3)
    assert not section.results["a-matched"].done


def test_an_earlier_reference_keeps_its_row_but_is_not_compared(hpca):
    conditions = with_controls("a", BACKPROP, "matched") | with_controls("b", BUILTIN_LEARNER, reference="a")
    folder = folder_of("mixed", conditions, old_trials() + trials("b", [70, 71, 73]), compare={"main": [("b", "a")]})
    section = section_in(folder)
    assert [verdict.verdict for verdict in verdicts(section)] == ["learns", "undecided"]
    assert verdicts(section)[1].reference_gain is None
    assert "vs reference" not in tables.summary_text(section)[2]
    assert section.tests() == []
    assert "the trials of a are from an earlier release" in hpca("compare", "mixed", "b", "a").refusal()


def test_compare_leaves_out_what_the_report_leaves_out(hpca):
    folder_of("both", with_controls("a", BACKPROP, "matched"), old_trials() + new_trials(first_seed=3))
    found = hpca("compare", "both", "a", "a-matched", "--json").json()
    assert (found["n"], found["diff"]) == (2, 0)


@pytest.mark.parametrize("fit", [{"layer": 1}, {"unscored_classes": 3}])
def test_ridges_that_were_fitted_differently_are_not_pooled(fit):
    section = section_in(folder_of("both", with_controls("a", BASE, "matched"), old_trials() + new_trials(3, **fit)))
    (verdict,) = verdicts(section)
    assert (verdict.n, verdict.gain, verdict.balanced_accuracy) == (2, 0, 61)
    assert classes.confusion(section, section.results["a"]).recalls == pytest.approx({0: 61, 1: 61})


@pytest.mark.parametrize("fit", [{"layer": 1}, {"unscored_classes": 3}])
def test_ridges_that_were_fitted_differently_are_not_paired(fit):
    records = trials("a", [90, 91, 92], **fit) + trials("a-matched", [50, 50, 52], version=4)
    (verdict,) = verdicts(section_in(folder_of("mixed", with_controls("a", BASE, "matched"), records)))
    assert (verdict.verdict, verdict.gain) == ("undecided", None)
    assert "no control that can be paired" in verdict.reason


def test_the_verdict_names_a_layer_other_than_the_last():
    (verdict,) = verdicts(section_in(folder_of("new", with_controls("a", BASE, "matched"), new_trials(layer=1))))
    assert verdict.layer == 1
    assert "ridge read layer 1" in verdict.reason
