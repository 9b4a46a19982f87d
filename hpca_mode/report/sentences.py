"""Put each rule's verdict into one sentence. All the numbers in a sentence use the same metric."""

from hpca_mode.report.decisions import RIDGE_METRIC, ControlComparison, Decision, kernels_kept_direction
from hpca_mode.report.section import ReportSection

_OUTCOME_PHRASES = {
    "learns": "learns",
    "no-gain": "shows no useful gain",
    "harms": "harms the features",
    "undecided": "is undecided",
}
_CONTROL_PHRASES = {
    "matched": "the same network with random weights",
    "none": "the untrained network",
    "blind": "the same network trained on noise",
    "plain": "the untrained network without whitening",
}
#: A smaller gain would be printed as 0.0 points.
_MIN_PRINTED_GAIN = 0.05


def write_sentence(section: ReportSection, decision: Decision) -> str:
    """Say whether the rule learns, by how much, and how it compares with its reference.

    For example: "mine learns: it reaches 90.9% balanced accuracy, 3.4 points above the same network with random
    weights, and 0.3 points below softhebb (not significant)."
    """
    result = decision.result
    if not result.records:
        return f"{result.name} has no result yet."
    if not result.finished_trials:
        return f"{result.name} has no result: all of its trials failed."

    differences = []
    if decision.deciding:
        control_phrase = _CONTROL_PHRASES[decision.deciding.kind]
        differences.append(_describe_difference(decision, decision.deciding, control_phrase))
    if decision.reference_comparison:
        reference_name = decision.reference_comparison.control.name
        differences.append(_describe_difference(decision, decision.reference_comparison, reference_name))

    subject = f"{result.name} (supervised)" if result.settings.supervised else result.name
    text = f"{subject} {_describe_outcome(decision)}: it reaches {_describe_score(decision)}"
    if differences:
        text += ", " + ", and ".join(differences)
    reference = section.find_reference(result)
    if reference and reference.finished_trials and decision.reference_comparison is None:
        text += f"; it cannot be compared with {reference.name}"
    return f"{text}."


def _describe_outcome(decision: Decision) -> str:
    result = decision.result
    if result.tuned_on_scored_images:
        return "gets no verdict, because it was tuned and scored on the same images"
    if decision.deciding is None:
        return "is undecided, because it has no control to be compared with"

    text = _OUTCOME_PHRASES[decision.outcome]
    if decision.outcome == "undecided" and decision.is_significant(decision.deciding):
        if kernels_kept_direction(result):
            text += ", because its kernels did not change direction"
        else:
            text += ", because a control is missing"
    if result.version == "earlier":
        text += " (judged by the controls of an earlier release, which can be wrong)"
    return text


def _describe_score(decision: Decision) -> str:
    result = decision.result
    if decision.metric == RIDGE_METRIC and result.ridge_summary:
        layer = f" from layer {result.ridge_layer}" if result.ridge_layer else ""
        return f"{result.ridge_summary.mean:.1f}% balanced accuracy{layer}"
    assert result.summary is not None
    return f"{result.summary.mean:.1f}% accuracy"


def _describe_difference(decision: Decision, comparison: ControlComparison, other: str) -> str:
    """Return a phrase such as `3.4 points above softhebb (not significant)`."""
    if comparison.is_tie:
        return f"exactly equal to {other}"

    gain = comparison.gain
    if abs(gain.mean) < _MIN_PRINTED_GAIN:
        text = f"about equal to {other}"
    else:
        direction = "above" if gain.mean > 0 else "below"
        text = f"{abs(gain.mean):.1f} points {direction} {other}"

    if decision.is_significant(comparison):
        return text
    return f"{text} (from a single seed)" if gain.n == 1 else f"{text} (not significant)"
