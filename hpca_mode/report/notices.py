"""The warnings and failures that a reader must know about before trusting a section's tables."""

from hpca_mode.report.collapse import describe_collapses
from hpca_mode.report.comparisons import explain_incomparable
from hpca_mode.report.condition_result import list_hardware
from hpca_mode.report.search_limits import describe_values_at_limits
from hpca_mode.report.section import ReportSection

#: A mean accuracy may exceed the majority rate by this much through rounding alone.
_ROUNDING_ERROR = 1e-9


def list_warnings(section: ReportSection) -> list[str]:
    """Return every warning about the section, each in one or two sentences."""
    return [
        *_warn_of_low_accuracy(section),
        *_warn_of_duplicate_images(section),
        *_warn_of_incomparable_pairs(section),
        *_warn_of_search_limits(section),
        *_warn_of_earlier_trials(section),
        *describe_collapses(section),
        *_warn_of_skipped_steps(section),
        *_warn_of_mixed_revisions(section),
        *_compare_with_bundled_hardware(section),
    ]


def list_failures(section: ReportSection) -> list[str]:
    """Return a line for each trial that failed, with its error."""
    lines = []
    for result in section.results.values():
        for seed, record in sorted(result.records.items()):
            if record.status == "failed":
                lines.append(f"{result.name}, seed {seed}: {record.error}")
    return lines


def _warn_of_low_accuracy(section: ReportSection) -> list[str]:
    names = []
    for result in section.results.values():
        majority_rate = result.condition.majority_rate or 0
        if result.summary and result.summary.mean <= majority_rate + _ROUNDING_ERROR:
            names.append(result.name)
    if not names:
        return []
    return [f"Warning: these conditions are at or below the majority rate: {', '.join(names)}."]


def _warn_of_duplicate_images(section: ReportSection) -> list[str]:
    n_duplicates = max((result.condition.duplicates or 0 for result in section.results.values()), default=0)
    if not n_duplicates:
        return []
    return [f"Warning: {n_duplicates} of the scored images are exact duplicates of training images."]


def _warn_of_incomparable_pairs(section: ReportSection) -> list[str]:
    pairs = [(name, result.condition.reference or "") for name, result in section.results.items()]
    for planned_pairs in section.planned_pairs.values():
        pairs += planned_pairs

    reasons = []
    for a, b in dict.fromkeys(pairs):
        if a in section.results and b in section.results:
            reasons.append(explain_incomparable(section.results[a], section.results[b]))
    return [reason for reason in reasons if reason]


def _warn_of_search_limits(section: ReportSection) -> list[str]:
    lines = []
    for result in section.results.values():
        if result.tuned:
            lines += [f"In the tuning of {result.name}, {text}." for text in describe_values_at_limits(result.tuned)]
    return lines


def _warn_of_earlier_trials(section: ReportSection) -> list[str]:
    """Say which conditions have trials from before run format 5, and which trials are left out because of that."""
    lines = []
    earlier_rules = [result.name for result in section.rules if result.version == "earlier"]
    if earlier_rules:
        lines.append(
            f"Warning: {', '.join(earlier_rules)} ran with the controls of an earlier release, which can be wrong. "
            "Run the study again in a new folder to get the current ones."
        )
    left_out = [f"{len(result.left_out)} of {result.name}" for result in section.results.values() if result.left_out]
    if left_out:
        lines.append(
            "Trials with the earlier controls are never pooled or paired with current ones, "
            f"so these trials are left out: {', '.join(left_out)}."
        )
    return lines


def _warn_of_skipped_steps(section: ReportSection) -> list[str]:
    lines = []
    for result in section.results.values():
        measurements = [measurement for by_seed in result.measurements.values() for measurement in by_seed.values()]
        reasons = {each.skipped_step: each.refused for each in reversed(measurements) if each.refused}
        for step, reason in reasons.items():
            lines.append(f"{step.capitalize()} was skipped for {result.name}: {reason}.")
    return lines


def _warn_of_mixed_revisions(section: ReportSection) -> list[str]:
    lines = []
    for result in section.results.values():
        control = section.find_control(result)
        paired = [result, control] if control else [result]
        revisions = sorted({record.revision or "unrecorded" for side in paired for record in side.finished_trials})
        if len(revisions) > 1:
            names = " and ".join(side.name for side in paired)
            lines.append(f"The trials of {names} mix different revisions of hpca-mode's code ({', '.join(revisions)}).")
    return lines


def _compare_with_bundled_hardware(section: ReportSection) -> list[str]:
    """Say whether a study that is shown beside the bundled results ran on the same hardware as they did."""
    new_results = [result for result in section.results.values() if result.folder.read_spec().beside]
    if not new_results:
        return []
    bundled_results = [result for result in section.results.values() if not result.folder.read_spec().beside]
    if not bundled_results:
        return ["These rows have other data or settings than the recorded ones, so the two are not compared."]

    bundled_hardware = "; ".join(list_hardware(bundled_results))
    new_hardware = "; ".join(list_hardware(new_results))
    comparison = "the same hardware" if new_hardware == bundled_hardware else f"different hardware: {new_hardware}"
    names = ", ".join(result.name for result in new_results)
    return [f"The recorded rows ran on {bundled_hardware}. {names} ran on {comparison}."]
