"""Summaries and t-tests over seeds, as the paper computes them.

Confidence intervals are two-sided, at 95%. A value that is undefined is None, never NaN.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import stats

#: The lower and the upper bound of a confidence interval.
Interval = tuple[float, float]
#: A standard deviation this small, relative to the values, is rounding error: 0.6 − 0.5 and 0.7 − 0.6 differ by 1e-16.
_RELATIVE_ROUNDING_ERROR = 1e-12


@dataclass(frozen=True)
class Summary:
    """The size, mean and standard deviation of a sample. A sample of one value has no standard deviation."""

    n: int
    mean: float
    sd: float | None

    @classmethod
    def from_values(cls, values: Iterable[float]) -> Self:
        """Summarise a sample that has at least one value."""
        sample = list(values)
        sd = float(np.std(sample, ddof=1)) if len(sample) > 1 else None
        return cls(len(sample), float(np.mean(sample)), sd)

    @property
    def ci(self) -> Interval | None:
        """The 95% confidence interval of the mean."""
        if self.sd is None:
            return None
        return _t_interval(self.mean, self.sd / self.n**0.5, df=self.n - 1)

    @property
    def ci_half_width(self) -> float:
        """The length of an error bar on either side of the mean. It is 0 if there is no interval."""
        return self.ci[1] - self.mean if self.ci else 0


@dataclass(frozen=True)
class Comparison:
    """The result of a t-test of A minus B. Its fields are the keys of `hpca compare --json`."""

    #: `paired` or `welch`.
    test: str
    n: int
    diff: float
    ci: Interval | None = None
    t: float | None = None
    df: float | None = None
    p: float | None = None
    #: Cohen's dz for a paired test, and Hedges' g for Welch's test.
    effect: float | None = None
    wilcoxon_p: float | None = None


def summarise(values: Iterable[float]) -> Summary | None:
    """Return the summary of the values, or None if there are none."""
    sample = list(values)
    return Summary.from_values(sample) if sample else None


def _t_interval(centre: float, standard_error: float, df: float) -> Interval:
    half_width = float(stats.t.ppf(0.975, df)) * standard_error
    return centre - half_width, centre + half_width


def _t_test(
    test: str, *, n: int, diff: float, standard_error: float, df: float, effect: float, wilcoxon_p: float | None = None
) -> Comparison:
    t = diff / standard_error
    p = float(2 * stats.t.sf(abs(t), df))
    ci = _t_interval(diff, standard_error, df)
    return Comparison(test, n=n, diff=diff, ci=ci, t=t, df=df, p=p, effect=effect, wilcoxon_p=wilcoxon_p)


def paired_t_test(a: Mapping[Any, float], b: Mapping[Any, float]) -> Comparison | None:
    """Compare two mappings from seed to score over the seeds that both have. Return None if they share no seed."""
    seeds = sorted(a.keys() & b.keys())
    if not seeds:
        return None
    pairs = np.array([(a[seed], b[seed]) for seed in seeds])
    differences = pairs[:, 0] - pairs[:, 1]
    n = len(seeds)
    diff = float(differences.mean())
    sd = Summary.from_values(differences.tolist()).sd
    largest_score = np.abs(pairs).max()
    if sd is None or sd <= _RELATIVE_ROUNDING_ERROR * largest_score:
        return Comparison("paired", n=n, diff=diff, df=n - 1 if n > 1 else None)

    # Differences that are equal but for rounding error must get the same rank.
    rounded = np.round(differences / largest_score, 12)
    wilcoxon_p = float(stats.wilcoxon(rounded).pvalue) if rounded.any() else None
    return _t_test(
        "paired", n=n, diff=diff, standard_error=sd / n**0.5, df=n - 1, effect=diff / sd, wilcoxon_p=wilcoxon_p
    )


def welch_t_test(a: Summary, b: Summary) -> Comparison:
    """Compare two independent samples, whose variances may differ."""
    diff = a.mean - b.mean
    n = min(a.n, b.n)
    largest_mean = max(abs(a.mean), abs(b.mean))
    if a.sd is None or b.sd is None or max(a.sd, b.sd) <= _RELATIVE_ROUNDING_ERROR * largest_mean:
        return Comparison("welch", n=n, diff=diff)

    a_mean_variance = a.sd**2 / a.n
    b_mean_variance = b.sd**2 / b.n
    variance = a_mean_variance + b_mean_variance
    df = variance**2 / (a_mean_variance**2 / (a.n - 1) + b_mean_variance**2 / (b.n - 1))

    pooled_df = a.n + b.n - 2
    pooled_sd = (((a.n - 1) * a.sd**2 + (b.n - 1) * b.sd**2) / pooled_df) ** 0.5
    hedges_g = diff / pooled_sd * (1 - 3 / (4 * pooled_df - 1))
    return _t_test("welch", n=n, diff=diff, standard_error=variance**0.5, df=df, effect=hedges_g)


def holm_adjust(p_values: Sequence[float | None]) -> list[float | None]:
    """Apply Holm's step-down correction to one family of tests. An undefined p-value does not count as a test."""
    ascending = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    running_max = 0.0
    for rank, (p, index) in enumerate(ascending):
        running_max = min(1.0, max(running_max, (len(ascending) - rank) * p))
        adjusted[index] = running_max
    return adjusted
