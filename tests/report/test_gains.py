"""The error of a gain, and the verdict's error rates on simulated studies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from hpca_mode.bench import calibration
from hpca_mode.report.gains import Gain, level
from tests.helpers.samples import CPU


def hits(random, chances, seeds):
    return (random.random((seeds, len(chances))) < chances).astype(np.int8)


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_the_gain_is_the_difference_in_balanced_accuracy(seed, classes):
    random = np.random.default_rng(seed)
    labels = np.r_[np.arange(classes), random.integers(classes, size=40) // 2]
    rule, control = random.integers(classes, size=(2, 3, len(labels)))
    gain = Gain.of_hits(
        (rule == labels).astype(np.int8) - (control == labels), labels, random.integers(9, size=len(labels))
    )
    scores = [
        balanced_accuracy_score(labels, a) - balanced_accuracy_score(labels, b)
        for a, b in zip(rule, control, strict=True)
    ]
    assert gain.mean == pytest.approx(100 * np.mean(scores), abs=1e-9)


def test_without_images_it_is_the_paired_t_test():
    differences = np.array([1.0, 2.5, 0.5, 3.0])
    wanted, gain = stats.ttest_1samp(differences, 0), Gain.of_scores(differences)
    assert (gain.p, *gain.interval(0.01)) == pytest.approx((wanted.pvalue, *wanted.confidence_interval(0.99)))


def test_the_variance_is_that_of_repeated_studies():
    random, labels, gains = np.random.default_rng(0), (np.arange(400) < 100).astype(int), []
    for _ in range(1000):
        rule, control = random.beta(0.3, 0.3, (2, 400))
        gains.append(Gain.of_hits(hits(random, rule, 4) - hits(random, control, 4), labels, np.arange(400)))
    claimed = np.mean([gain.seed_variance / 4 + gain.image_variance for gain in gains])
    assert claimed == pytest.approx(np.var([gain.mean for gain in gains]), rel=0.12)


def test_copies_of_the_scored_images_do_not_narrow_the_interval():
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    differences = hits(random, random.beta(0.3, 0.3, 200), 5) - hits(random, random.beta(0.3, 0.3, 200), 5)
    once = Gain.of_hits(differences, labels, np.arange(200))
    fourfold = Gain.of_hits(np.tile(differences, 4), np.tile(labels, 4), np.tile(np.arange(200), 4))
    assert fourfold.interval(0.05) == pytest.approx(once.interval(0.05), rel=0.02)


def test_agreement_on_a_few_images_rules_no_gain_out():
    agreed = np.zeros((10, 30), np.int8), np.arange(30) % 3, np.arange(30)
    assert Gain.of_hits(*agreed).interval(0.05)[1] > 4 and Gain.of_hits(*agreed, twins=True).interval(0.05) == (0, 0)


@given(st.integers(2, 200), st.floats(0.01, 100), st.floats(0, 1), st.data())
def test_any_chain_of_advice_spends_five_percent_at_most(seeds, seed_variance, image_variance, data):
    spent = 0
    while seeds:
        spent += level(seeds, 1)
        seeds = Gain(seeds, data.draw(st.floats(-5, 5)), seed_variance, image_variance, 500).seeds_needed(1, 1)
    assert spent <= 0.05 + 1e-12


@pytest.mark.parametrize(("images", "rare"), [(30, 15), (30, 3), (300, 30)])
@pytest.mark.parametrize("steadiness", [0.05, 50])
def test_a_rule_without_effect_is_seldom_given_one_by_a_user_who_follows_the_advice(images, rare, steadiness):
    """The two networks each have images of their own that they get right in every seed, or differ by seed alone."""
    random, labels, found = np.random.default_rng(0), (np.arange(images) < rare).astype(int), []
    for _ in range(200):
        rule, control = random.beta(steadiness, steadiness, (2, images))

        def draw(seeds, rule=rule, control=control):
            return hits(random, rule, seeds) - hits(random, control, seeds)

        found.append(calibration.judge(draw, labels, 3, follows_advice=True))
    assert np.isin(found, ("learns", "harms")).mean() <= 0.05


@pytest.mark.slow
def test_the_benchmark_in_small():
    small = calibration.NETWORK | {"network.channels": [8], "data.train_images": 300, "data.validation_share": 0.3}
    rows = calibration.error_rates(calibration.populations("mnist-5k", CPU, 4, small), 100)
    assert {(row["classes"], row["images"]) for row in rows} == {
        (a, b) for a in ("balanced", "9:1") for b in (30, 2000)
    }
    for key in ("false_with_equal_networks", "false_with_random_labels"):
        assert np.mean([row[key] for row in rows]) <= 0.05


def test_the_benchmark_finds_a_real_gain_with_many_images_only():
    random, labels = np.random.default_rng(0), np.arange(4000) % 2
    rule, control = (np.where(hits(random, random.beta(a, 1, 4000), 8), labels, 1 - labels) for a in (4, 3))
    rows = calibration.error_rates({"balanced": calibration.Population(labels, rule, control)}, 20)
    assert [row["power"] > 0.8 for row in rows] == [False, False, True, True]
    assert rows[0]["real_gain"] == pytest.approx(5, abs=1.5)
