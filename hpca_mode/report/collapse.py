"""Detect layers that have collapsed, so that their features can hardly tell the images apart."""

from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.section import ReportSection
from hpca_mode.runs.records import Measurement

#: A layer has collapsed if at least this fraction of its units is dead, or is a duplicate of another unit.
_MAX_WASTED_FRACTION = 0.5
#: A layer has collapsed if its effective rank is below this.
_MIN_RANK = 1.5
#: A layer has collapsed if its effective rank is below this fraction of its control's.
_MIN_RANK_RATIO = 0.2


def find_collapsed_layers(section: ReportSection, result: ConditionResult) -> list[int]:
    """Return the layers of a rule, counted from 1, that collapsed in at least one seed."""
    return list(_describe_by_layer(section, result))


def describe_collapses(section: ReportSection) -> list[str]:
    """Return a sentence for each collapsed layer of each rule."""
    return [sentence for result in section.rules for sentence in _describe_by_layer(section, result).values()]


def list_symptoms(measurement: Measurement, control_measurement: Measurement | None) -> list[str]:
    """Return a phrase for each sign of collapse in a layer's `representation` measurement.

    A sign that the control also shows is left out, unless every unit is dead. It comes from the architecture or from
    the images, such as a blank border, and not from the rule.
    """
    rule = _replace_undefined_with_zero(measurement)
    control = _replace_undefined_with_zero(control_measurement) if control_measurement else {}
    symptoms = []

    dead_share = rule["dead_share"]
    if dead_share == 1 or dead_share >= _MAX_WASTED_FRACTION > control.get("dead_share", 0):
        symptoms.append(f"{dead_share:.0%} of its units never vary")

    duplicate_share = rule["duplicate_share"]
    if duplicate_share >= _MAX_WASTED_FRACTION > control.get("duplicate_share", 0):
        symptoms.append(f"{duplicate_share:.0%} of its kernels have a duplicate")

    rank = rule["effective_rank"]
    control_rank = control.get("effective_rank", _MIN_RANK)
    if rank < _MIN_RANK <= control_rank or rank < _MIN_RANK_RATIO * control_rank:
        comparison = f", against its control's {control_rank:.1f}" if control else ""
        symptoms.append(f"its effective rank is {rank:.1f}{comparison}")
    return symptoms


def _replace_undefined_with_zero(measurement: Measurement) -> dict[str, float]:
    return {metric: value or 0 for metric, value in measurement.values.items()}


def _describe_by_layer(section: ReportSection, result: ConditionResult) -> dict[int, str]:
    """Return a sentence for each collapsed layer. Each seed is checked alone, since a mean could hide a collapse."""
    control = section.find_control(result)
    sentences: dict[int, str] = {}
    for spec, measurements in result.measurements.items():
        is_after_training = spec.at in (None, 1)
        if spec.measure != "representation" or not is_after_training or spec.data:
            continue
        control_measurements = control.measurements_by_seed(spec) if control else {}
        symptoms = {seed: list_symptoms(measurements[seed], control_measurements.get(seed)) for seed in measurements}
        if any(symptoms.values()):
            layer = spec.layer or result.condition.depth
            sentences.setdefault(layer, _describe_collapse(result.name, layer, symptoms))
    return dict(sorted(sentences.items()))


def _describe_collapse(name: str, layer: int, symptoms_by_seed: dict[int, list[str]]) -> str:
    collapsed_seeds = [seed for seed, symptoms in symptoms_by_seed.items() if symptoms]
    first_seed = min(collapsed_seeds)
    opening = f"Layer {layer} of {name} has collapsed"
    details = "; ".join(symptoms_by_seed[first_seed])
    if len(symptoms_by_seed) == 1:
        return f"{opening}: {details}."
    return f"{opening} in {len(collapsed_seeds)} of {len(symptoms_by_seed)} seeds. In seed {first_seed}, {details}."
