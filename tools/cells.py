"""Formats figures as text for the docs, in the same way as a report does."""

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.report.comparisons import compare_conditions
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.number_formats import format_gain, format_summary
from hpca_mode.report.paper import format_paper_accuracy
from hpca_mode.report.statistics import Comparison, Summary


def format_mean(summary: Summary | None) -> str:
    """Return the mean ± SD."""
    return str(format_summary(summary))


def format_difference(comparison: Comparison | None, seeds: int | None = None, number_format: str = ".2f") -> str:
    """Return a difference with its interval, and its number of seeds if that is not `seeds`."""
    if comparison is None:
        return ""
    cell = format_gain(comparison.diff, comparison.ci, number_format)
    return str(cell if seeds is None else cell.with_sample_size(comparison.n, seeds))


def format_measurement(
    result: ConditionResult, control: ConditionResult | None, spec: EvalSpec, measure: str, number_format: str
) -> str:
    """Return a measurement's mean, followed by its paired difference from the control's if there is a control."""
    values = list(result.values_by_seed(spec, measure).values())
    if not values:
        return ""
    mean = f"{Summary.from_values(values).mean:{number_format}}"
    if control is None:
        return mean
    comparison = compare_conditions(result, control, spec, measure)
    return f"{mean} ({format_difference(comparison, len(values), number_format)})"


def format_published(condition: str, mean_and_sd: list[float]) -> str:
    """Return one of the paper's accuracies."""
    return str(format_paper_accuracy(condition, *mean_and_sd))
