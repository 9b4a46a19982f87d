# SHIM: the old names, for tools/ and others.
from hpca_mode.report import names, notices, number_formats, paper
from hpca_mode.report.statistics import Comparison, Summary

amount = number_formats.format_with_si_prefix
marked = names.format_name
place = names.describe_eval_options
warnings = notices.list_warnings


def mean_and_sd(summary: Summary | None) -> str:
    return str(number_formats.format_summary(summary))


def gain(comparison: Comparison | None, n: int | None = None, form: str = ".2f") -> str:
    if comparison is None:
        return ""
    number = number_formats.format_gain(comparison.diff, comparison.ci, form)
    return str(number if n is None else number.with_sample_size(comparison.n, n))


def paper_figure(name: str, figure: list[float]) -> str:
    return str(paper.format_paper_accuracy(name, *figure))
