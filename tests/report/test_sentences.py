"""The sentence that gives each rule's verdict, and the advice that follows it."""

import pytest

from hpca_mode.config.evaluations import BY_DEFAULT, EvalSpec
from hpca_mode.report.verdicts import verdicts
from hpca_mode.runs.records import Measurement
from tests.helpers.made_up_trials import (
    BASE,
    LEARNER,
    OWN,
    WHITENED,
    folder_of,
    section_in,
    section_of,
    trials,
    with_controls,
)

HIGH = [60, 61, 62]
LOW = [50, 50, 52]
HIGHER = [70, 71, 73]


def with_reference(accuracies, **more):
    """Return the verdict of a rule that learns, and whose reference has these accuracies."""
    theirs = BASE.model_copy(update={"noise_sd": 0.5})
    conditions = with_controls("mine", BASE, "matched", reference="theirs") | with_controls("theirs", theirs)
    records = trials("mine", HIGH) + trials("mine-matched", LOW) + trials("theirs", accuracies, **more)
    for record in records:
        record.accuracy = 33.3  # The sentence must not use the protocol's accuracy.
    return verdicts(section_in(folder_of("out", conditions, records)))[0]


def test_a_sentence_gives_the_score_the_gain_and_the_reference_on_one_figure():
    verdict = with_reference(HIGHER)
    assert verdict.sentence == (
        "mine learns: it reaches 61.0% balanced accuracy, 10.3 points above the same network with random weights, "
        "and 10.3 points below theirs."
    )
    assert verdict.advice == ""
    assert verdict.reference_gain == pytest.approx(-31 / 3)


def test_a_difference_within_chance_is_called_so():
    assert with_reference([59, 64, 58]).sentence.endswith("and 0.7 points above theirs (within chance).")


@pytest.mark.parametrize("more", [{"layer": 1}, {"version": 3}])
def test_a_reference_with_another_figure_is_not_compared(more):
    assert with_reference(HIGHER, **more).sentence.endswith("; it cannot be compared with theirs.")


@pytest.mark.parametrize(
    ("accuracies", "more", "said", "advised"),
    [
        ({"rule": LOW, "matched": HIGH}, {}, "harms the features", "lower learning rate (hebbian.rate)"),
        ({"rule": [50.1, 50, 49.9], "matched": [50] * 3}, {}, "no useful gain", "a higher and a lower learning rate"),
        ({"rule": [98.1, 98, 97.9], "matched": [98] * 3}, {}, "about level with", "fewer labels"),
        ({"rule": HIGH, "matched": HIGH}, {"angle": 0}, "exactly level with", "did not turn: try a higher learning"),
        ({"rule": HIGH, "matched": LOW}, {"angle": 0}, "because its kernels did not turn", "more epochs"),
        ({"rule": [53, 50, 52], "matched": [50] * 3}, {}, "(within chance)", "--seeds 13"),
        ({"rule": [90], "matched": [60]}, {}, "(on one seed)", "--seeds 3"),
        ({"rule": [90] * 10, "matched": [86.7] * 10}, {"images": 30}, "is undecided", "score more test images"),
        ({"rule": HIGH}, {}, "has no control", "--only r0-matched"),
        ({"rule": HIGH, "matched": LOW}, {"settings": OWN}, "a control is missing", "--only r0-blind"),
        ({"rule": HIGH, "matched": LOW, "blind": HIGH}, {"settings": OWN}, "trained on noise", "ignores the images"),
        ({"rule": HIGH, "matched": LOW, "blind": HIGHER}, {"settings": OWN}, "10.3 points below", "much from noise"),
        (
            {"rule": HIGH, "matched": LOW, "plain": HIGHER},
            {"settings": WHITENED},
            "10.3 points below the untrained network without whitening",
            "The whitening costs more than learning gains: try it without (preprocessing: none).",
        ),
        ({"rule": HIGH, "matched": LOW}, {"settings": WHITENED, "version": 4}, "r0 learns", "--only r0-plain"),
        ({"rule": HIGH, "matched": LOW, "blind": LOW}, {"settings": LEARNER, "version": 4}, "can be wrong", "--out"),
        ({"rule": [53, 50, 52], "none": [50] * 3}, {"version": 2}, "51.7% accuracy", "in a new folder"),
        ({"rule": HIGH, "matched": HIGH}, {"layer": 1}, "balanced accuracy from layer 1", "no difference"),
        ({"rule": []}, {}, "r0 has no result yet.", ""),
    ],
)
def test_each_outcome_has_its_own_words_and_advice(accuracies, more, said, advised):
    (verdict,) = verdicts(section_of(accuracies, **more))
    assert said in verdict.sentence
    assert advised in verdict.advice


def test_a_learner_that_changes_nothing_is_told_to_check_its_learn_method():
    section = section_of({"rule": HIGH, "matched": HIGH, "blind": HIGH}, settings=LEARNER, angle=0)
    for record in section.results["r0"].done:
        record.weight_change = [0]
    assert "check that its learn method updates them" in verdicts(section)[0].advice


def test_a_collapse_gets_advice_even_if_the_rule_learns():
    section = section_of({"rule": HIGH, "matched": LOW})
    point = EvalSpec(evaluation=BY_DEFAULT, measure="representation", layer=2)
    values = {"effective_rank": 1.0, "dead_share": 0, "duplicate_share": 1.0}
    section.results["r0"].done[0].by_default = [Measurement(point=point, values=values)]
    (verdict,) = verdicts(section)
    assert verdict.advice.startswith("Layer 2 has collapsed")
    assert "more competition" in verdict.advice


def test_a_report_opens_with_the_sentences_and_a_run_ends_with_them_too(tiny_run, hpca):
    printed = tiny_run("softhebb", "--only=softhebb", "--only=softhebb-matched", "--seeds=2").out
    (verdict,) = hpca("report", "out", "--json").json()["verdicts"]
    paragraph = f"{verdict['sentence']} {verdict['advice']}".strip()
    assert printed.index(paragraph) < printed.index("Condition")
    assert printed.splitlines()[-1] == paragraph

    heading, first, *rest = filter(None, hpca("report", "out").out.splitlines())
    assert heading.startswith("Study softhebb on stripes")
    assert first == paragraph
    assert paragraph not in rest
