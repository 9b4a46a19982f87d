"""A section of a report: the results that can be compared with each other."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from hpca_mode.config.evaluations import BY_DEFAULT, NOISE_CEILING, EvalSpec
from hpca_mode.config.study import USEFUL_GAIN
from hpca_mode.report import pooling
from hpca_mode.report.condition_result import ConditionResult, list_hardware, versions_differ
from hpca_mode.runs.records import ScoredLabels, list_swept_keys


class SectionKey(NamedTuple):
    """Everything that two runs must have in common to appear in the same section."""

    dataset: str
    #: The digest of the data. It is empty if the data set's name alone identifies the images.
    digest: str
    split: str
    #: `paper`, `quick`, or `custom` if settings were changed. `base_scale` is the scale before those changes.
    scale: str
    base_scale: str
    #: The changed settings, as `key=value, key=value`.
    changes: str
    precision: str


@dataclass
class ReportSection:
    """The results of one or more run folders that have the same data, split, scale and precision."""

    key: SectionKey
    #: The rules and the controls, by name.
    results: dict[str, ConditionResult] = field(default_factory=dict)
    #: The pairs of names that the studies list under `compare`, by family.
    planned_pairs: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    #: The smallest gain, in points, that counts as useful.
    useful_gain: float = USEFUL_GAIN
    #: The labels and groups of the scored images, by the digest that a record's `ridge` names.
    scored_images: dict[str, ScoredLabels] = field(default_factory=dict)

    @property
    def rules(self) -> list[ConditionResult]:
        """The results that are not controls."""
        return [result for result in self.results.values() if not result.settings.is_control]

    @cached_property
    def _controls(self) -> list[ConditionResult]:
        """The results that are controls. Every row of every table searches them, and a sweep has many rows."""
        return [result for result in self.results.values() if result.settings.is_control]

    @property
    def judged_rules(self) -> list[ConditionResult]:
        """The rules that get a verdict. Baselines and the cells of sweeps get none."""
        return [result for result in self.rules if not (result.condition.baseline or result.condition.sweep)]

    @property
    def swept_keys(self) -> list[str]:
        """The keys that any sweep varies."""
        return list_swept_keys(result.condition for result in self.results.values())

    def without_sweeps(self) -> "ReportSection":
        """Return the section without the cells of sweeps and their controls, which would crowd a page or a plot."""
        return replace(self, results={name: each for name, each in self.results.items() if not each.condition.sweep})

    @property
    def finished_results(self) -> list[ConditionResult]:
        """The results that have at least one finished trial."""
        return [result for result in self.results.values() if result.finished_trials]

    @property
    def dataset(self) -> str:
        """The name of the data set. It ends in `-subset` if every condition uses only a part of the data."""
        names = {result.condition.dataset for result in self.results.values()}
        return names.pop() if len(names) == 1 else self.key.dataset

    @property
    def studies(self) -> list[str]:
        return list(dict.fromkeys(result.study for result in self.results.values()))

    @property
    def hardware(self) -> list[str]:
        return list_hardware(self.results.values())

    @property
    def labels_per_class(self) -> int | None:
        """The readout's number of labels per class, if every condition has the same limit."""
        counts = {result.settings.readout.labels_per_class for result in self.results.values()}
        return counts.pop() if len(counts) == 1 else None

    @property
    def title(self) -> str:
        """A title such as `cifar10, test split, quick scale`."""
        scale = "full scale" if self.key.base_scale == "paper" else "quick scale"
        parts = [self.dataset, f"{self.key.split} split", scale]
        if self.labels_per_class:
            noun = "label" if self.labels_per_class == 1 else "labels"
            parts.append(f"{self.labels_per_class} {noun} per class")
        if self.key.scale == "custom":
            parts.append("changed settings")
        if self.key.precision != "float32":
            parts.append(self.key.precision)
        return ", ".join(parts)

    @property
    def eval_specs(self) -> list[EvalSpec]:
        """The evaluations that were measured, in the order in which the studies list them."""
        measured = dict.fromkeys(spec for result in self.results.values() for spec in result.measurements)
        specs = _drop_redundant_defaults(list(measured))
        listed = [spec for result in self.results.values() for spec in result.folder.read_spec().evaluate]
        names = list(dict.fromkeys(spec.evaluation for spec in (*listed, *specs)))

        def sort_key(spec: EvalSpec) -> tuple[object, ...]:
            is_after_training = spec.at is None
            labels_per_class = spec.labels_per_class or math.inf
            return names.index(spec.evaluation), is_after_training, spec.at, spec.layer or 0, labels_per_class

        return sorted(specs, key=sort_key)

    def list_metrics(self, eval_spec: EvalSpec) -> list[str]:
        """Return the names of the numbers that an evaluation gave, such as `effective_rank`."""
        names: list[str] = []
        for result in self.results.values():
            for measurement in result.measurements_by_seed(eval_spec).values():
                names.extend(measurement.rows)
        return list(dict.fromkeys(names))

    def find_noise_ceiling(self, eval_spec: EvalSpec) -> tuple[float, float] | None:
        """Return the bounds that several subjects set on the measure `rsa`. They are the same in every trial."""
        if eval_spec.measure != "rsa":
            return None
        for result in self.results.values():
            for measurement in result.measurements_by_seed(eval_spec).values():
                low, high = measurement.lists.get(NOISE_CEILING, (None, None))
                if low is not None and high is not None:
                    return low, high
        return None

    def find_reference(self, result: ConditionResult) -> ConditionResult | None:
        """Return the result of the condition's `reference`, if it was run. A control's reference is its rule."""
        return self.results.get(result.condition.reference or "")

    def find_control(self, result: ConditionResult, kind: str | None = None) -> ConditionResult | None:
        """Return a rule's control of the given kind, if it has finished trials.

        Without a kind, return the `matched` control, or else the `none` control. Controls are found by their settings
        and not by their names, because several rules may share an untrained control.
        """
        if result.settings.is_control:
            return None
        if kind is None:
            return self.find_control(result, "matched") or self.find_control(result, "none")

        control_settings = result.settings.as_control(kind)
        candidates = [other for other in self._controls if other.settings == control_settings and other.finished_trials]
        candidates = [other for other in candidates if not versions_differ(result, other)]
        depends_on_rule_code = kind not in ("none", "plain")
        if depends_on_rule_code:
            candidates = [other for other in candidates if other.condition.code == result.condition.code]
        return max(candidates, key=_control_preference, default=None)

    def find_shuffled(self, result: ConditionResult) -> ConditionResult | None:
        """Return the result that differs from a rule that learned class by class only in the order of the images."""
        if not result.settings.by_class:
            return None
        control = self.find_control(result, "shuffled")
        if control:
            return control
        shuffled = result.condition.model_copy(update={"settings": result.settings.in_shuffled_order()})
        for other in self.rules:
            if other.finished_trials and other.condition.is_same_trial(shuffled):
                return other
        return None

    def count_left_out_trials(self, result: ConditionResult) -> int:
        """Return the number of trials of a rule and its controls that are left out because of their version."""
        count = len(result.left_out)
        for other in self.results.values():
            if other.left_out and pooling.is_control_of(other.settings, result.settings):
                count += len(other.left_out)
        return count


def _control_preference(control: ConditionResult) -> tuple[int, bool]:
    """Prefer the control with the most trials, and then one that was run to one that is a copy of another."""
    trials = control.finished_trials
    return len(trials), not trials[0].same_as


def _drop_redundant_defaults(specs: list[EvalSpec]) -> list[EvalSpec]:
    """Drop the `representation` measure that a layer gets by default if the study asked for that measure itself."""
    requested_layers = set()
    for spec in specs:
        is_requested = spec.measure == "representation" and spec.evaluation != BY_DEFAULT
        if is_requested and not spec.data and spec.at is None:
            requested_layers.add(spec.layer)
    return [spec for spec in specs if spec.evaluation != BY_DEFAULT or spec.layer not in requested_layers]
