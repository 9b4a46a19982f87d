"""The t-tests and Holm's correction agree with the paper and with SciPy."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from hpca_mode.report.paper import load_paper_accuracies
from hpca_mode.report.statistics import Summary, holm_adjust, paired_t_test, welch_t_test


@pytest.mark.parametrize(
    ("name", "diff", "ci", "t", "df", "p", "effect"),
    [
        ("modular-hpca-common", 15.35, (14.25, 16.45), 31.02, 10.14, 2.22e-11, 13.28),
        ("softhebb-hpca-common", 16.87, (15.77, 17.97), 34.13, 10.10, 9.03e-12, 14.62),
    ],
)
def test_welchs_test_reproduces_the_paper(name, diff, ci, t, df, p, effect):
    accuracies = load_paper_accuracies()["cifar10"]
    comparison = welch_t_test(Summary(10, *accuracies[name]), Summary(10, *accuracies["lc-parameter-matched"]))
    assert comparison.diff == pytest.approx(diff, abs=0.01)
    assert comparison.ci == pytest.approx(ci, abs=0.01)
    assert comparison.t == pytest.approx(t, abs=0.1)
    assert comparison.df == pytest.approx(df, abs=0.05)
    assert comparison.p == pytest.approx(p, rel=0.05, abs=0)
    assert comparison.effect == pytest.approx(effect, abs=0.05)


@pytest.mark.parametrize(
    ("p_values", "adjusted"),
    [
        ([1.39e-7, 1.27e-10, 2.57e-6, 0.202, 4.53e-4], [5.56e-7, 6.36e-10, 7.71e-6, 0.202, 9.06e-4]),
        ([0.0376, 2.22e-11, 9.03e-12], [0.0376, 4.45e-11, 2.71e-11]),
    ],
)
def test_holms_correction_reproduces_the_paper(p_values, adjusted):
    assert holm_adjust(p_values) == pytest.approx(adjusted, rel=0.005, abs=0)


def test_holms_correction_skips_undefined_p_values():
    assert holm_adjust([0.6, None, 0.03, 0.04]) == [0.6, None, 0.09, 0.09]


@pytest.mark.medium
@given(st.lists(st.tuples(st.integers(0, 100), st.integers(0, 100)), min_size=2, max_size=10))
def test_the_paired_test_agrees_with_scipy_whatever_the_order_of_the_seeds(pairs):
    assume(len({x - y for x, y in pairs}) > 1)
    a, b = zip(*pairs, strict=True)
    b_in_reverse_order = dict(reversed(list(enumerate(b))))
    comparison = paired_t_test(dict(enumerate(a)), b_in_reverse_order)
    expected = stats.ttest_rel(a, b)
    assert comparison.t == pytest.approx(expected.statistic)
    assert comparison.p == pytest.approx(expected.pvalue)
    assert comparison.ci == pytest.approx(tuple(expected.confidence_interval()))


@pytest.mark.parametrize(
    ("a", "b", "diff"),
    [([0.6, 0.7, 0.8], [0.5, 0.6, 0.7], 0.1), ([1, 2], [1, 2], 0), ([3], [1], 2)],
    ids=["equal but for rounding", "all zero", "one seed"],
)
def test_the_paired_test_is_undefined_if_the_differences_do_not_vary(a, b, diff):
    comparison = paired_t_test(dict(enumerate(a)), dict(enumerate(b)))
    assert comparison.diff == pytest.approx(diff)
    assert [comparison.t, comparison.p, comparison.ci, comparison.effect] == [None] * 4
