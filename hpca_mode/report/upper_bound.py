"""Place a rule's accuracy between that of an untrained network and that of backpropagation."""

from hpca_mode.config.builtin_names import UPPER_BOUND
from hpca_mode.config.settings import Settings
from hpca_mode.report.condition_result import ConditionResult, versions_differ
from hpca_mode.report.section import ReportSection

_LAYER_SHAPE_FIELDS = {"kind", "channels", "kernel", "stride", "connectivity"}


def fraction_of_gap_closed(section: ReportSection, result: ConditionResult) -> float | None:
    """Return a rule's accuracy on a scale from the best untrained network (0) to the best run of backprop (1).

    Only networks with the rule's data and architecture count. The result is None for a control, and if the section has
    no run of backprop that beats the untrained networks.
    """
    if result.settings.is_control or result.summary is None:
        return None
    section = section.without_sweeps()  # The best of a sweep's cells would be a choice made on the scored images.
    backprop = [other for other in section.rules if other.settings.learner_name == UPPER_BOUND]
    upper = _best_comparable_accuracy(result, backprop)
    if upper is None:
        return None
    untrained = [other for other in section.results.values() if _is_untrained(other.settings)]
    lower = _best_comparable_accuracy(result, untrained)
    if lower is None or upper <= lower:
        return None
    return (result.summary.mean - lower) / (upper - lower)


def _is_untrained(settings: Settings) -> bool:
    return settings.is_control and not settings.plastic


def _best_comparable_accuracy(result: ConditionResult, candidates: list[ConditionResult]) -> float | None:
    comparable = [other for other in candidates if _is_comparable(result, other)]
    return max((other.summary.mean for other in comparable if other.summary), default=None)


def _is_comparable(a: ConditionResult, b: ConditionResult) -> bool:
    if a.settings.data != b.settings.data or versions_differ(a, b):
        return False
    return _describe_architecture(a.settings) == _describe_architecture(b.settings)


def _describe_architecture(settings: Settings) -> object:
    learner_name = settings.learner.name if settings.learner else None
    return learner_name, [layer.model_dump(include=_LAYER_SHAPE_FIELDS) for layer in settings.layers]
