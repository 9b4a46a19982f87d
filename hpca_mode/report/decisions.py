"""Decide whether each rule learns, by comparing it with its controls. docs/verdicts.md explains the procedure."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hpca_mode.report.comparisons import explain_incomparable, find_paired_ridge_seeds
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.gains import Gain, Outcome, classify_interval, significance_level
from hpca_mode.report.section import ReportSection
from hpca_mode.report.statistics import Interval
from hpca_mode.runs.records import ScoredLabels

#: Kernels that rotated by fewer degrees than this count as equal to those of their matched control.
MIN_ROTATION_DEGREES = 0.1
#: The two metrics that a verdict can be based on, as the JSON key `rests_on` names them. The second is used only for
#: trials that stored no predictions.
RIDGE_METRIC = "ridge's balanced accuracy, over seeds and images"
PROTOCOL_METRIC = "the protocol's accuracy, over seeds alone"
#: The run format from which each kind of control is required for the verdict `learns`.
_REQUIRED_SINCE_FORMAT = {"matched": 3, "blind": 3, "plain": 5}
_WEAKEST_OUTCOME_FIRST = "no-gain", "undecided", "learns"


class ControlComparison(NamedTuple):
    """A rule's gain over one of its controls. The rule's reference is compared in the same way."""

    control: ConditionResult
    #: `matched`, `none`, `blind`, `plain` or `reference`.
    kind: str
    gain: Gain
    #: RIDGE_METRIC or PROTOCOL_METRIC.
    metric: str
    #: Whether the two networks behave identically in every seed.
    is_tie: bool


@dataclass
class Decision:
    """The outcome for one rule, with the evidence that led to it."""

    result: ConditionResult
    #: A comparison for each control that was run. The first is with the `matched` control, or else with `none`.
    comparisons: list[ControlComparison]
    #: The number of verdicts that share the allowed probability of a false positive.
    n_verdicts: int
    outcome: Outcome = "undecided"
    #: The comparison that determined the outcome, or None if the rule has no control.
    deciding: ControlComparison | None = None
    reference_comparison: ControlComparison | None = None
    seeds_needed: int | None = None
    #: The names of the controls that `learns` requires, and that have not been run.
    missing_controls: list[str] = field(default_factory=list)

    def alpha(self, comparison: ControlComparison) -> float:
        """Return the significance level of a comparison."""
        return significance_level(comparison.gain.n, self.n_verdicts)

    def interval(self, comparison: ControlComparison) -> Interval | None:
        """Return the confidence interval of a comparison's gain, at its significance level."""
        return comparison.gain.interval(self.alpha(comparison))

    def is_significant(self, comparison: ControlComparison) -> bool:
        """Return whether a comparison's interval is defined and excludes 0."""
        interval = self.interval(comparison)
        return interval is not None and not interval[0] <= 0 <= interval[1]

    @property
    def metric(self) -> str:
        """The metric that the decision is based on: RIDGE_METRIC or PROTOCOL_METRIC."""
        if self.deciding:
            return self.deciding.metric
        return RIDGE_METRIC if self.result.ridges else PROTOCOL_METRIC

    @property
    def predates_plain_control(self) -> bool:
        """Whether a rule that whitens is judged without a plain control, because its release had none."""
        has_plain = any(comparison.kind == "plain" for comparison in self.comparisons)
        return self.result.settings.whitens and not has_plain and "plain" not in _list_required_controls(self.result)


def decide_all(section: ReportSection) -> list[Decision]:
    """Return a decision for each rule. The rules that have a control share the probability of a false positive."""
    comparisons_per_rule = [_compare_with_controls(section, result) for result in section.judged_rules]
    n_verdicts = max(1, sum(1 for comparisons in comparisons_per_rule if comparisons))
    decisions = []
    for result, comparisons in zip(section.judged_rules, comparisons_per_rule, strict=True):
        decision = Decision(result, comparisons, n_verdicts)
        if comparisons:
            _set_outcome(decision, section.useful_gain)
        decision.reference_comparison = _compare_with_reference(section, result, decision.metric)
        decisions.append(decision)
    return decisions


def kernels_kept_direction(result: ConditionResult) -> bool:
    """Return whether a rule is known to have left the directions of its kernels as they were.

    The recorded angles cannot show this if the rule computes its own response, or if the layers have a bias that an
    earlier release left out of the angles.
    """
    if not result.finished_trials:
        return False
    has_bias = any(layer.bias for layer in result.settings.layers)
    has_own_response = any(choice.responds for choice in result.settings.rules_or_learner)
    if (has_bias or has_own_response) and not all(record.linear for record in result.finished_trials):
        return False
    angles = result.mean_per_layer("angle")
    return max(angles) < MIN_ROTATION_DEGREES if angles else result.weights_unchanged


def _list_extra_controls(result: ConditionResult) -> list[str]:
    """Return the kinds of control that a rule must beat in addition to its matched control."""
    kinds = []
    if result.settings.has_user_rule:
        kinds.append("blind")
    if result.settings.whitens:
        kinds.append("plain")
    return kinds


def _list_required_controls(result: ConditionResult) -> list[str]:
    """Return the kinds of control that must have run. Earlier trials need only those that their release had."""
    newest_format = max((record.format for record in result.finished_trials), default=0)
    kinds = ["matched", *_list_extra_controls(result)]
    return [kind for kind in kinds if newest_format >= _REQUIRED_SINCE_FORMAT[kind]]


def _compare_with_controls(section: ReportSection, result: ConditionResult) -> list[ControlComparison]:
    main_control = section.find_control(result)
    if main_control is None or result.tuned_on_scored_images:
        return []
    main_kind = "matched" if main_control.settings.control else "none"
    main_comparison = _compare(section, result, main_control, main_kind)
    if main_comparison is None:
        return []

    comparisons = [main_comparison]
    for kind in _list_extra_controls(result):
        comparison = _compare(section, result, section.find_control(result, kind), kind)
        if comparison:
            comparisons.append(comparison)
    return comparisons


def _compare_with_reference(section: ReportSection, result: ConditionResult, metric: str) -> ControlComparison | None:
    """Compare a rule with its reference, if that can be done in the same metric as the verdict."""
    reference = section.find_reference(result)
    if reference is None or result.tuned_on_scored_images or reference.tuned_on_scored_images:
        return None
    comparison = _compare(section, result, reference, "reference")
    if comparison is None or comparison.metric != metric:
        return None
    return comparison


def _compare(
    section: ReportSection, result: ConditionResult, control: ConditionResult | None, kind: str
) -> ControlComparison | None:
    """Pair the trials by seed, and estimate the gain. Return None if no seed can be paired."""
    if control is None or explain_incomparable(result, control):
        return None
    seeds = sorted(result.accuracies.keys() & control.accuracies.keys())
    if not seeds:
        return None

    ridges = [side.records[seed].ridge for side in (result, control) for seed in seeds]
    digests = {ridge.scored for ridge in ridges if ridge}
    if all(ridges) and len(digests) == 1:
        return _compare_predictions(result, control, kind, section.scored_images[digests.pop()])

    gain = Gain.from_scores(np.array([result.accuracies[seed] - control.accuracies[seed] for seed in seeds]))
    return ControlComparison(control, kind, gain, PROTOCOL_METRIC, is_tie=gain.is_tie)


def _compare_predictions(
    result: ConditionResult, control: ConditionResult, kind: str, scored: ScoredLabels
) -> ControlComparison | None:
    """Estimate the gain from the ridge readouts' predictions for each scored image."""
    seeds = find_paired_ridge_seeds(result, control)
    if not seeds:
        return None
    labels = np.array(scored.labels)
    rule_hits = _stack_predictions(result, seeds) == labels
    control_hits = _stack_predictions(control, seeds) == labels
    differences = rule_hits.astype(np.int8) - control_hits

    identical = _have_same_curves(result, control, seeds) or (kind == "matched" and kernels_kept_direction(result))
    gain = Gain.from_hits(differences, labels, np.array(scored.groups), identical_networks=identical)
    return ControlComparison(control, kind, gain, RIDGE_METRIC, is_tie=identical and not differences.any())


def _stack_predictions(result: ConditionResult, seeds: list[int]) -> np.ndarray:
    """Return the classes that the ridge readouts predicted, with shape (seeds, images)."""
    ridges = result.ridges
    return np.array([ridges[seed].predictions for seed in seeds])


def _have_same_curves(a: ConditionResult, b: ConditionResult, seeds: list[int]) -> bool:
    """Return whether the readouts' learning curves are equal in every seed, which shows that the features are."""
    for seed in seeds:
        curves = a.records[seed].curves
        if not curves or curves != b.records[seed].curves:
            return False
    return True


def _set_outcome(decision: Decision, useful_gain: float) -> None:
    result = decision.result
    compared_kinds = {comparison.kind for comparison in decision.comparisons}
    missing_kinds = [kind for kind in _list_required_controls(result) if kind not in compared_kinds]
    decision.missing_controls = [f"{result.name}-{kind}" for kind in missing_kinds]

    decision.deciding, decision.outcome = _find_deciding_comparison(decision, useful_gain)
    if decision.outcome == "undecided":
        decision.seeds_needed = decision.deciding.gain.seeds_needed(useful_gain, decision.n_verdicts)
    if decision.outcome in ("learns", "harms") and kernels_kept_direction(result):
        decision.outcome = "undecided"
    if decision.outcome == "learns" and decision.missing_controls:
        decision.outcome = "undecided"


def _find_deciding_comparison(decision: Decision, useful_gain: float) -> tuple[ControlComparison, Outcome]:
    """Return the comparison that decides, and its outcome.

    An exact tie with any control comes first, since the rule then owes nothing to the images. Only the first control
    can show harm. A gain must hold against every control, so otherwise the weakest result decides.
    """
    for comparison in decision.comparisons:
        if comparison.is_tie:
            return comparison, "no-gain"

    candidates: list[tuple[ControlComparison, Outcome]] = []
    for comparison in decision.comparisons:
        outcome = classify_interval(decision.interval(comparison), useful_gain)
        if outcome == "harms":
            if comparison is decision.comparisons[0]:
                return comparison, outcome
            outcome = "no-gain"
        candidates.append((comparison, outcome))

    def strength(candidate: tuple[ControlComparison, Outcome]) -> tuple[int, float]:
        comparison, outcome = candidate
        return _WEAKEST_OUTCOME_FIRST.index(outcome), comparison.gain.mean

    return min(candidates, key=strength)
