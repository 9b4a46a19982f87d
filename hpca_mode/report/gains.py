"""A rule's gain over a control, with a standard error that covers both the seeds and the scored images.

Gains are in percentage points. docs/verdicts.md explains the method and gives its measured error rates.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Self

import numpy as np
from scipy import sparse, stats

from hpca_mode.report.statistics import Interval

Outcome = Literal["learns", "no-gain", "harms", "undecided"]
#: The probability of a false positive, over all the verdicts of a table and all the times that seeds are added.
ALPHA = 0.05
#: The part of ALPHA that each range of seed counts may spend, by the count at which the range starts. The parts sum
#: to ALPHA, and the advised number of seeds always lies in a later range. A user who follows the advice therefore
#: tests at most once in each range, and ALPHA holds over all those tests.
ALPHA_SPENDING = {0: 0.025, 10: 0.0125, 25: 0.0075, 60: 0.005}
#: The normal quantile for a power of 80%, the probability that the advised seeds settle a verdict.
_POWER_QUANTILE = 0.84
_MAX_ADVISED_SEEDS = 1000
#: A variance this small, in points squared, is rounding error.
_NEGLIGIBLE_VARIANCE = 1e-20


def significance_level(n_seeds: int, n_verdicts: int) -> float:
    """Return the probability of a false positive that is allowed to each of `n_verdicts` verdicts."""
    range_start = max(start for start in ALPHA_SPENDING if start <= n_seeds)
    return ALPHA_SPENDING[range_start] / n_verdicts


@dataclass(frozen=True)
class Gain:
    """The mean difference between a rule's score and a control's over `n` seeds, with its two sources of variance."""

    n: int
    mean: float
    #: The variance of a single seed's gain. More seeds average it away.
    seed_variance: float
    #: The variance that comes from the choice of scored images. It stays however many seeds there are.
    image_variance: float = 0.0
    #: The degrees of freedom of `image_variance`.
    image_df: float = 1.0

    @classmethod
    def from_scores(cls, differences: np.ndarray) -> Self:
        """Estimate the gain from one difference in score per seed. The variance due to the images is left at 0."""
        variance = float(differences.var(ddof=1)) if len(differences) > 1 else 0.0
        seed_variance = variance if variance > _NEGLIGIBLE_VARIANCE else 0.0
        return cls(len(differences), float(differences.mean()), seed_variance)

    @classmethod
    def from_hits(
        cls, differences: np.ndarray, labels: np.ndarray, groups: np.ndarray, identical_networks: bool = False
    ) -> Self:
        """Estimate the gain in balanced accuracy from the images that each network classified correctly.

        Args:
            differences: Shape (seeds, images). An entry is 1 if only the rule classified the image correctly, −1 if
                only the control did, and otherwise 0.
            labels: Shape (images,). The class of each image.
            groups: Shape (images,). Images with the same number, such as duplicates, count as a single draw.
            identical_networks: Whether the two networks are known to be the same, so that they would also agree on
                unseen images.
        """
        _, class_indices, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
        _, group_indices = np.unique(groups, return_inverse=True)
        points_per_image = 100 / (len(class_sizes) * class_sizes[class_indices])
        image_to_group = sparse.csr_array((points_per_image, (np.arange(len(labels)), group_indices)))
        group_gains = differences @ image_to_group  # (seeds, groups). A seed's gain is the sum of its row.
        over_seeds = cls.from_scores(group_gains.sum(1))
        if over_seeds.n < 2:
            return over_seeds

        # This is what the groups' changes from seed to seed add to the variance of a seed's gain. A few seeds may
        # show less variance by chance, so it also serves as a lower bound.
        seed_noise = float(group_gains.var(0, ddof=1).sum())
        seed_variance = max(over_seeds.seed_variance, seed_noise)

        # The squares are taken about 0 and not about a mean. That gives the variance if the rule has no effect, and it
        # is defined even for a class with a single image.
        sum_of_squares = float(np.square(group_gains.mean(0)).sum())
        image_variance = max(0.0, sum_of_squares - seed_noise / over_seeds.n)
        if not identical_networks:
            # Add half an image of disagreement: agreement on a few images does not prove agreement on all.
            image_variance += points_per_image.max() ** 2 / 2

        squared_group_weights = np.square(image_to_group.sum(0))
        image_df = float(squared_group_weights.sum() ** 2 / np.square(squared_group_weights).sum())
        return cls(over_seeds.n, over_seeds.mean, seed_variance, image_variance, image_df)

    def _standard_error(self, n_seeds: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """Return the standard error with `n_seeds` seeds, and Satterthwaite's degrees of freedom for it."""
        from_seeds = self.seed_variance / np.asarray(n_seeds)
        variance = from_seeds + self.image_variance
        df = variance**2 / (from_seeds**2 / (n_seeds - 1) + self.image_variance**2 / self.image_df)
        return np.sqrt(variance), df

    @property
    def has_variance(self) -> bool:
        """Whether the variance is known and above 0, as a t-test needs."""
        return self.n > 1 and self.seed_variance + self.image_variance > 0

    @property
    def is_tie(self) -> bool:
        """Whether the gain is exactly 0 in each of several seeds."""
        return self.n > 1 and not self.has_variance and self.mean == 0

    @property
    def p(self) -> float | None:
        """The two-sided p-value, without any correction for multiple tests."""
        if not self.has_variance:
            return None
        standard_error, df = self._standard_error(self.n)
        return float(2 * stats.t.sf(abs(self.mean) / standard_error, df))

    def interval(self, alpha: float) -> Interval | None:
        """Return the confidence interval at the level 1 − `alpha`, or None if it is undefined."""
        if not self.has_variance:
            return (0.0, 0.0) if self.is_tie else None
        standard_error, df = self._standard_error(self.n)
        half_width = float(stats.t.isf(alpha / 2, df) * standard_error)
        return self.mean - half_width, self.mean + half_width

    def seeds_needed(self, useful_gain: float, n_verdicts: int) -> int | None:
        """Return the total number of seeds that would tell the gain from 0, or rule out `useful_gain`.

        The estimate assumes that the mean and the variances stay as they are. It is None if no number is enough.
        """
        if not self.has_variance:
            return None
        distance = max(abs(self.mean), useful_gain - self.mean)
        for start, end in pairwise([*ALPHA_SPENDING, _MAX_ADVISED_SEEDS + 1]):
            if start <= self.n:
                continue
            seed_counts = np.arange(start, end)
            standard_errors, dfs = self._standard_error(seed_counts)
            critical_values = stats.t.isf(significance_level(start, n_verdicts) / 2, dfs)
            is_enough = (critical_values + _POWER_QUANTILE) * standard_errors < distance
            if is_enough.any():
                return int(seed_counts[is_enough.argmax()])
        return None


def classify_interval(interval: Interval | None, useful_gain: float) -> Outcome:
    """Return the outcome that the confidence interval of a gain supports."""
    if interval is None:
        return "undecided"
    low, high = interval
    if low > 0:
        return "learns"
    if high < 0:
        return "harms"
    return "no-gain" if high < useful_gain else "undecided"
