"""Compare two conditions of a section with a t-test over the seeds.

These tests fill the "vs" columns and the table of comparisons. Verdicts do not use them: see `decisions`.
"""

from typing import NamedTuple

from hpca_mode.config.evaluations import ACCURACY, EvalSpec
from hpca_mode.report.condition_result import ConditionResult, versions_differ
from hpca_mode.report.pooling import ridges_are_comparable
from hpca_mode.report.section import ReportSection
from hpca_mode.report.statistics import Comparison, Summary, holm_adjust, paired_t_test, welch_t_test


class PlannedComparison(NamedTuple):
    """The test of condition `a` minus condition `b`, which a study lists under `compare`."""

    family: str
    a: str
    b: str
    comparison: Comparison
    #: The p-value after Holm's correction within the family.
    holm_p: float | None


def explain_incomparable(a: ConditionResult, b: ConditionResult) -> str | None:
    """Return a sentence that says why two conditions cannot be compared, or None if they can."""
    opening = f"{a.name} and {b.name} are not compared"
    if versions_differ(a, b):
        earlier = a if a.version == "earlier" else b
        return f"{opening}: the trials of {earlier.name} are from an earlier release."
    if a.finished_trials and b.finished_trials and a.scored_split != b.scored_split:
        sizes = f"{a.scored_split.n_images} and {b.scored_split.n_images}"
        return f"{opening}: they are scored on different test images ({sizes})."
    return None


def compare_conditions(
    a: ConditionResult | None, b: ConditionResult | None, eval_spec: EvalSpec | None = None, metric: str = ACCURACY
) -> Comparison | None:
    """Test `a` minus `b` in one metric of an evaluation, or by default in the accuracy of their own readouts.

    Conditions of the same benchmark are paired by seed. Across benchmarks the same seed gives unrelated networks, so
    Welch's test is used. The result is None if either condition is missing, or if they cannot be compared.
    """
    if a is None or b is None:
        return None
    a_values = a.values_by_seed(eval_spec, metric)
    b_values = b.values_by_seed(eval_spec, metric)
    if not a_values or not b_values or explain_incomparable(a, b):
        return None
    if a.settings.benchmark == b.settings.benchmark:
        return paired_t_test(a_values, b_values)
    return welch_t_test(Summary.from_values(a_values.values()), Summary.from_values(b_values.values()))


def find_paired_ridge_seeds(a: ConditionResult, b: ConditionResult) -> list[int]:
    """Return the seeds, in order, in which the two conditions have comparable ridge readouts."""
    a_ridges = a.ridges
    b_ridges = b.ridges
    shared_seeds = sorted(a_ridges.keys() & b_ridges.keys())
    return [seed for seed in shared_seeds if ridges_are_comparable(a_ridges[seed], b_ridges[seed])]


def compare_ridge_accuracies(a: ConditionResult, b: ConditionResult) -> Comparison | None:
    """Test `a` minus `b` in the ridge readout's balanced accuracy. Return None if they cannot be paired by seed."""
    if explain_incomparable(a, b):
        return None
    seeds = find_paired_ridge_seeds(a, b)
    a_scores = {seed: ridge.balanced_accuracy for seed, ridge in a.ridges.items() if seed in seeds}
    b_scores = {seed: ridge.balanced_accuracy for seed, ridge in b.ridges.items() if seed in seeds}
    return paired_t_test(a_scores, b_scores)


def run_planned_comparisons(section: ReportSection) -> list[PlannedComparison]:
    """Test each listed pair that can be compared, with Holm's correction over the tested pairs of each family."""
    planned = []
    for family, pairs in section.planned_pairs.items():
        tested: dict[tuple[str, str], Comparison] = {}
        for a, b in pairs:
            comparison = compare_conditions(section.results.get(a), section.results.get(b))
            if comparison:
                tested[a, b] = comparison
        holm_p_values = holm_adjust([comparison.p for comparison in tested.values()])
        for (a, b), holm_p in zip(tested, holm_p_values, strict=True):
            planned.append(PlannedComparison(family, a, b, tested[a, b], holm_p))
    return planned
