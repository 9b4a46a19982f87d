"""The sentence that gives each rule's verdict."""

import pytest

from hpca_mode.report.verdicts import compute_verdicts
from tests.helpers.made_up_trials import (
    BUILTIN_RULE,
    HIGH,
    HIGHER,
    LOW,
    USER_LEARNER,
    USER_RULE,
    WHITENING_RULE,
    load_section,
    make_conditions,
    make_trials,
    make_verdict,
    write_folder,
)


def make_verdict_with_reference(reference_accuracies, **reference_options):
    """Return the verdict on `mine`, a rule that learns and whose reference is `theirs`."""
    conditions = make_conditions("mine", BUILTIN_RULE, "matched", reference="theirs")
    conditions |= make_conditions("theirs", BUILTIN_RULE.model_copy(update={"noise_sd": 0.5}))
    records = make_trials("mine", HIGH) + make_trials("mine-matched", LOW)
    records += make_trials("theirs", reference_accuracies, **reference_options)
    for record in records:
        record.accuracy = 33.3  # The sentence must use the ridge readout's accuracy, and not this one.
    return compute_verdicts(load_section(write_folder("out", conditions, records)))[0]


def test_the_score_and_both_differences_use_the_balanced_accuracy():
    verdict = make_verdict_with_reference(HIGHER)
    assert verdict.sentence == (
        "mine learns: it reaches 61.0% balanced accuracy, 10.3 points above the same network with random weights, "
        "and 10.3 points below theirs."
    )
    assert verdict.reference_gain == pytest.approx(-31 / 3)


def test_a_difference_from_the_reference_that_is_not_significant_is_marked():
    assert make_verdict_with_reference([59, 64, 58]).sentence.endswith("and 0.7 points above theirs (not significant).")


@pytest.mark.parametrize("options", [{"layer": 1}, {"run_format": 3}])
def test_a_reference_with_another_metric_is_not_compared(options):
    assert make_verdict_with_reference(HIGHER, **options).sentence.endswith("; it cannot be compared with theirs.")


@pytest.mark.parametrize(
    ("accuracies", "options", "phrase"),
    [
        ({"rule": LOW, "matched": HIGH}, {}, "harms the features"),
        ({"rule": [50.1, 50, 49.9], "matched": [50] * 3}, {}, "no useful gain"),
        ({"rule": [98.1, 98, 97.9], "matched": [98] * 3}, {}, "about equal to"),
        ({"rule": HIGH, "matched": HIGH}, {"angle": 0}, "exactly equal to"),
        ({"rule": HIGH, "matched": LOW}, {"angle": 0}, "because its kernels did not change direction"),
        ({"rule": [53, 50, 52], "matched": [50] * 3}, {}, "(not significant)"),
        ({"rule": [90], "matched": [60]}, {}, "(from a single seed)"),
        ({"rule": [90] * 10, "matched": [86.7] * 10}, {"n_images": 30}, "is undecided"),
        ({"rule": HIGH}, {}, "has no control"),
        ({"rule": HIGH, "matched": LOW}, {"settings": USER_RULE}, "a control is missing"),
        ({"rule": HIGH, "matched": LOW, "blind": HIGH}, {"settings": USER_RULE}, "trained on noise"),
        ({"rule": HIGH, "matched": LOW, "blind": HIGHER}, {"settings": USER_RULE}, "10.3 points below"),
        (
            {"rule": HIGH, "matched": LOW, "plain": HIGHER},
            {"settings": WHITENING_RULE},
            "10.3 points below the untrained network without whitening",
        ),
        ({"rule": HIGH, "matched": LOW}, {"settings": WHITENING_RULE, "run_format": 4}, "r0 learns"),
        ({"rule": HIGH, "matched": LOW, "blind": LOW}, {"settings": USER_LEARNER, "run_format": 4}, "can be wrong"),
        ({"rule": [53, 50, 52], "none": [50] * 3}, {"run_format": 2}, "51.7% accuracy"),
        ({"rule": HIGH, "matched": HIGH}, {"layer": 1}, "balanced accuracy from layer 1"),
        ({"rule": []}, {}, "r0 has no result yet."),
    ],
)
def test_each_situation_has_its_own_wording(accuracies, options, phrase):
    assert phrase in make_verdict(accuracies, **options).sentence
