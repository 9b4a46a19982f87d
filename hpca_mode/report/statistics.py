"""The paper's statistics. Intervals are two-sided, at 95%; what is undefined is None, never NaN."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

Interval = tuple[float, float]
#: A spread this small beside the values is rounding error: 0.6 − 0.5 and 0.7 − 0.6 differ by 1e-16.
_NOISE = 1e-12


@dataclass(frozen=True)
class Summary:
    n: int
    mean: float
    sd: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Summary":
        return cls(len(values), float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None)

    @property
    def ci(self) -> Interval | None:
        return None if self.sd is None else _interval(self.mean, self.sd / self.n**0.5, self.n - 1)


@dataclass(frozen=True)
class Comparison:
    """A minus B. The effect is Cohen's dz for a paired test, and Hedges' g for Welch's."""

    test: str
    n: int
    diff: float
    ci: Interval | None = None
    t: float | None = None
    df: float | None = None
    p: float | None = None
    effect: float | None = None
    wilcoxon_p: float | None = None

    @property
    def error(self) -> float | None:
        """The standard error of the difference."""
        return (self.ci[1] - self.diff) / float(stats.t.ppf(0.975, self.df)) if self.ci else None


def _interval(centre: float, error: float, df: float) -> Interval:
    reach = float(stats.t.ppf(0.975, df)) * error
    return centre - reach, centre + reach


def _t_test(
    test: str, n: int, diff: float, error: float, df: float, effect: float, wilcoxon: float | None = None
) -> Comparison:
    t = diff / error
    return Comparison(
        test, n, diff, _interval(diff, error, df), t, df, float(2 * stats.t.sf(abs(t), df)), effect, wilcoxon
    )


def paired(a: Mapping[Any, float], b: Mapping[Any, float]) -> Comparison | None:
    """Over the seeds that both have; None if there are none."""
    pairs = np.array([(a[seed], b[seed]) for seed in sorted(a.keys() & b.keys())])
    if not len(pairs):
        return None
    differences = pairs[:, 0] - pairs[:, 1]
    n, diff, sd = len(pairs), float(differences.mean()), Summary.of(differences.tolist()).sd
    if sd is None or sd <= _NOISE * np.abs(pairs).max():
        return Comparison("paired", n, diff, df=n - 1 or None)
    ranked = np.round(differences / np.abs(pairs).max(), 12)  # Equal differences must tie.
    wilcoxon = float(stats.wilcoxon(ranked).pvalue) if ranked.any() else None
    return _t_test("paired", n, diff, sd / n**0.5, n - 1, diff / sd, wilcoxon)


def welch(a: Summary, b: Summary) -> Comparison:
    diff, n = a.mean - b.mean, min(a.n, b.n)
    if a.sd is None or b.sd is None or max(a.sd, b.sd) <= _NOISE * max(abs(a.mean), abs(b.mean)):
        return Comparison("welch", n, diff)
    first, second, degrees = a.sd**2 / a.n, b.sd**2 / b.n, a.n + b.n - 2
    df = (first + second) ** 2 / (first**2 / (a.n - 1) + second**2 / (b.n - 1))
    pooled = (((a.n - 1) * a.sd**2 + (b.n - 1) * b.sd**2) / degrees) ** 0.5
    return _t_test("welch", n, diff, (first + second) ** 0.5, df, diff / pooled * (1 - 3 / (4 * degrees - 1)))


def holm(values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down adjustment of one family. An undefined p is no test, and does not count."""
    ranked = sorted((p, place) for place, p in enumerate(values) if p is not None)
    adjusted: list[float | None] = [None] * len(values)
    floor = 0.0
    for rank, (p, place) in enumerate(ranked):
        adjusted[place] = floor = min(1.0, max(floor, (len(ranked) - rank) * p))
    return adjusted
