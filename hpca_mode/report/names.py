"""The names that tables and plots give to conditions, evaluations and scores."""

from collections.abc import Sequence

from hpca_mode.config.evaluations import ACCURACY, OWN, EvalSpec
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.number_formats import format_count
from hpca_mode.report.section import ReportSection
from hpca_mode.runs.tables import feature_labels_per_class

#: The evaluations whose numbers a table or a plot shows. None stands for the condition's own readout.
ShownSpecs = Sequence[EvalSpec | None]
OWN_READOUT: ShownSpecs = (None,)
#: The name of the score that tuning maximises, for each objective.
OBJECTIVE_NAMES = {"ridge": "balanced accuracy, ridge", "protocol": "accuracy", "both": "mean of the two accuracies"}


def format_name(result: ConditionResult, eval_specs: ShownSpecs = OWN_READOUT) -> str:
    """Return a condition's name with any caveats about its numbers, as in `backprop (supervised)`."""
    return _append_caveats(result.name, result, eval_specs)


def format_title(section: ReportSection, result: ConditionResult, eval_specs: ShownSpecs = OWN_READOUT) -> str:
    """Return a condition's name for a plot or a paper. It is like `format_name`, but prefers the condition's title.

    A control without a title is named after its rule, as in `SoftHebb, matched control`.
    """
    reference = section.find_reference(result)
    is_untitled_control = result.settings.is_control and not result.condition.title
    if is_untitled_control and reference and result.name.startswith(f"{reference.name}-"):
        return f"{reference.condition.title or reference.name}, {describe_control_kind(result)}"
    return _append_caveats(result.condition.title or result.name, result, eval_specs)


def _append_caveats(name: str, result: ConditionResult, eval_specs: ShownSpecs) -> str:
    if result.settings.is_control:
        return name
    caveats = ["baseline"] if result.condition.baseline else []
    if result.settings.supervised:
        caveats.append("supervised")
        if any(result.saw_more_labels(spec) for spec in eval_specs):
            caveats.append(f"features saw {describe_labels_seen(result)}")
    if result.tuned_on_scored_images:
        caveats.append("chosen on these images")
    return f"{name} ({', '.join(caveats)})" if caveats else name


def describe_control_kind(control: ConditionResult) -> str:
    """Return a phrase such as `matched control`, for a legend or a LaTeX table."""
    return "no learning" if control.control_kind == "none" else f"{control.control_kind} control"


def describe_label_limit(labels_per_class: int | None) -> str:
    """Return a phrase such as `10 labels per class`, or `all labels` for None."""
    return f"{format_count(labels_per_class, 'label')} per class" if labels_per_class else "all labels"


def describe_labels_seen(result: ConditionResult) -> str:
    """Say how many labels the features of a supervised condition learned from."""
    if not result.finished_trials:
        return describe_label_limit(result.settings.learning_labels_per_class)
    return describe_label_limit(feature_labels_per_class(result.settings, result.finished_trials[0]))


def describe_eval_options(eval_spec: EvalSpec) -> str:
    """Return a phrase such as `layer 2, 10 labels per class`. It is empty if the evaluation has only defaults."""
    parts = []
    if eval_spec.layer:
        parts.append(f"layer {eval_spec.layer}")
    if eval_spec.to:
        parts.append(f"to {eval_spec.to}")
    if eval_spec.data:
        parts.append(f"on {eval_spec.data}")
    if eval_spec.labels_per_class:
        parts.append(describe_label_limit(eval_spec.labels_per_class))
    if eval_spec.at is not None:
        parts.append(f"at {eval_spec.at:.0%}")
    if eval_spec.degradation:
        parts.append(f"{eval_spec.degradation} {eval_spec.strength:g}")
    return ", ".join(parts)


def describe_eval_spec(eval_spec: EvalSpec) -> str:
    """Name an evaluation's readout or measure, followed by its options."""
    if eval_spec.readout == OWN:
        return "its own predictions"
    method = eval_spec.readout if eval_spec.measure == ACCURACY else eval_spec.measure
    options = describe_eval_options(eval_spec)
    return f"{method}, {options}" if options else method
