"""The sentences that head a section and explain its tables."""

import math

from hpca_mode.report import paper
from hpca_mode.report.decisions import PROTOCOL_METRIC, RIDGE_METRIC
from hpca_mode.report.names import describe_label_limit
from hpca_mode.report.section import ReportSection
from hpca_mode.report.verdicts import Verdict


def write_heading(section: ReportSection) -> str:
    """Return the section's title, followed by the sentences that qualify it."""
    sentences = [f"{section.title}.", describe_unequal_labels(section), describe_protocol(section)]
    return " ".join(filter(None, sentences))


def describe_unequal_labels(section: ReportSection) -> str:
    """Name the conditions whose readout has few labels, unless the title gives one limit for all of them."""
    if section.labels_per_class:
        return ""
    names_by_limit: dict[int, list[str]] = {}
    for result in section.results.values():
        if result.settings.is_control and section.find_reference(result):
            continue  # It has the same limit as its rule.
        limit = result.settings.readout.labels_per_class
        if limit:
            names_by_limit.setdefault(limit, []).append(result.name)
    return " ".join(
        f"The readout has only {describe_label_limit(limit)} in {', '.join(names)}."
        for limit, names in names_by_limit.items()
    )


def describe_protocol(section: ReportSection) -> str:
    """Say which settings were changed and, if the paper has any of the conditions, whether the run follows it."""
    sentences = []
    if section.key.scale == "custom" and section.key.changes:
        sentences.append(f"Changed: {section.key.changes}.")
    if any(paper.is_in_paper(name) for name in section.results):
        sentences.append(_compare_with_paper_protocol(section))
    elif section.key.base_scale == "quick":
        sentences.append("This is a reduced run.")
    return " ".join(sentences)


def _compare_with_paper_protocol(section: ReportSection) -> str:
    if paper.follows_paper_protocol(section):
        text = "This run follows the paper's protocol."
        added = [result.name for result in section.results.values() if paper.is_beyond_paper(result)]
        if added:
            text += f" These conditions are not in the paper: {', '.join(added)}."
        return text
    if section.key.scale == "paper" and section.key.split == "test":
        return "This run has full-size settings on data that the paper does not use, so it is not the paper's protocol."
    return "This is a reduced or changed run, not the paper's protocol."


def explain_verdicts(verdicts: list[Verdict]) -> str:
    """Say which metric the verdicts are based on, and why their intervals are wider than 95%."""
    metrics = {verdict.rests_on for verdict in verdicts}
    sentences = []
    if RIDGE_METRIC in metrics:
        sentences.append(
            "The gain is in points of the ridge readout's balanced accuracy. "
            "Its interval covers the variation over both seeds and images."
        )
    if PROTOCOL_METRIC in metrics:
        sentences.append(
            f"Trials of an earlier release stored no predictions, so their verdicts are based on {PROTOCOL_METRIC}. "
            "Run the study again in a new folder to get a current verdict."
        )

    levels = sorted({verdict.confidence for verdict in verdicts if verdict.confidence and verdict.interval})
    if levels:
        percentages = " or ".join(dict.fromkeys(map(_format_confidence, levels)))
        n_tested = sum(verdict.control is not None for verdict in verdicts)
        reasons = f"testing {n_tested} rules and for adding seeds later" if n_tested > 1 else "adding seeds later"
        sentences.append(f"The intervals are {percentages} rather than 95%, to correct for {reasons}.")
    return " ".join(sentences)


def _format_confidence(level: float) -> str:
    """Format a level as a percentage, with enough decimals to show its distance from 100%."""
    decimals = max(1, -math.floor(math.log10(100 * (1 - level))))
    return f"{100 * level:.{decimals}f}%"


def describe_majority_rate(section: ReportSection) -> str:
    """Give the accuracy of always predicting the most common class, or an empty string if it was not recorded."""
    rates = [result.condition.majority_rate for result in section.results.values()]
    percentages = " or ".join(sorted({f"{rate:.2f}%" for rate in rates if rate}))
    if not percentages:
        return ""
    return f"The majority rate, the accuracy of always predicting the most common class, is {percentages}."
