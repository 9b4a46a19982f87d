"""The standard error of a gain, and the error rates of verdicts on simulated studies."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from hpca_mode.bench.calibration import SeedPolicy, decide_verdict
from hpca_mode.report.gains import Gain, significance_level


def draw_hits(rng, probabilities, n_seeds):
    """Return 1 where a seed classifies an image correctly, and otherwise 0, with shape (seeds, images)."""
    return (rng.random((n_seeds, len(probabilities))) < probabilities).astype(np.int8)


def draw_differences(rng, rule_probabilities, control_probabilities, n_seeds):
    return draw_hits(rng, rule_probabilities, n_seeds) - draw_hits(rng, control_probabilities, n_seeds)


@pytest.mark.medium
@given(st.integers(0, 10**6), st.integers(2, 5))
def test_the_gain_is_the_difference_in_balanced_accuracy(seed, n_classes):
    rng = np.random.default_rng(seed)
    unbalanced_labels = rng.integers(n_classes, size=40) // 2
    labels = np.concatenate([np.arange(n_classes), unbalanced_labels])
    rule, control = rng.integers(n_classes, size=(2, 3, len(labels)))
    groups = rng.integers(9, size=len(labels))

    gain = Gain.from_hits((rule == labels).astype(np.int8) - (control == labels), labels, groups)

    rule_score = np.mean([balanced_accuracy_score(labels, predictions) for predictions in rule])
    control_score = np.mean([balanced_accuracy_score(labels, predictions) for predictions in control])
    assert gain.mean == pytest.approx(100 * (rule_score - control_score), abs=1e-9)


def test_a_gain_from_scores_is_the_paired_t_test():
    differences = np.array([1.0, 2.5, 0.5, 3.0])
    gain = Gain.from_scores(differences)
    expected = stats.ttest_1samp(differences, 0)
    assert gain.p == pytest.approx(expected.pvalue)
    assert gain.interval(0.01) == pytest.approx(tuple(expected.confidence_interval(0.99)))


@pytest.mark.medium
def test_the_estimated_variance_is_that_of_repeated_studies():
    rng = np.random.default_rng(0)
    labels = (np.arange(400) < 100).astype(int)
    gains = []
    for _ in range(1000):
        rule, control = rng.beta(0.3, 0.3, (2, 400))
        gains.append(Gain.from_hits(draw_differences(rng, rule, control, n_seeds=4), labels, np.arange(400)))
    estimated = np.mean([gain.seed_variance / 4 + gain.image_variance for gain in gains])
    assert estimated == pytest.approx(np.var([gain.mean for gain in gains]), rel=0.12)


def test_duplicates_of_the_scored_images_do_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 2
    groups = np.arange(200)
    rule, control = rng.beta(0.3, 0.3, (2, 200))
    differences = draw_differences(rng, rule, control, n_seeds=5)
    original = Gain.from_hits(differences, labels, groups)
    duplicated = Gain.from_hits(np.tile(differences, 4), np.tile(labels, 4), np.tile(groups, 4))
    assert duplicated.interval(0.05) == pytest.approx(original.interval(0.05), rel=0.02)


def test_agreement_on_a_few_images_does_not_rule_out_a_gain():
    gain = Gain.from_hits(np.zeros((10, 30), np.int8), labels=np.arange(30) % 3, groups=np.arange(30))
    _, high = gain.interval(0.05)
    assert high > 4


def test_identical_networks_tie_exactly():
    differences = np.zeros((10, 30), np.int8)
    gain = Gain.from_hits(differences, labels=np.arange(30) % 3, groups=np.arange(30), identical_networks=True)
    assert gain.interval(0.05) == (0, 0)


@given(st.integers(2, 200), st.floats(0.01, 100), st.floats(0, 1), st.data())
def test_following_the_advice_repeatedly_spends_at_most_five_percent(n_seeds, seed_variance, image_variance, data):
    total_alpha = 0
    while n_seeds:
        total_alpha += significance_level(n_seeds, n_verdicts=1)
        gain = Gain(n_seeds, data.draw(st.floats(-5, 5)), seed_variance, image_variance, image_df=500)
        n_seeds = gain.seeds_needed(useful_gain=1, n_verdicts=1)
    assert total_alpha <= 0.05 + 1e-12


@pytest.mark.medium
@pytest.mark.parametrize(("n_images", "rare_class_size"), [(30, 15), (30, 3), (300, 30)])
@pytest.mark.parametrize("concentration", [0.05, 50], ids=["networks differ by image", "networks differ by seed"])
def test_false_positives_are_rare_for_a_user_who_follows_the_advice(n_images, rare_class_size, concentration):
    rng = np.random.default_rng(0)
    labels = (np.arange(n_images) < rare_class_size).astype(int)
    outcomes = []
    for _ in range(200):
        rule, control = rng.beta(concentration, concentration, (2, n_images))
        draw_seeds = partial(draw_differences, rng, rule, control)
        outcomes.append(decide_verdict(draw_seeds, labels, SeedPolicy(3, follows_advice=True)))
    assert np.isin(outcomes, ("learns", "harms")).mean() <= 0.05
