"""The trials of one condition, and the numbers that summarise them over the seeds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpca_mode.config.evaluations import ACCURACY, EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.report import pooling
from hpca_mode.report.statistics import Summary, summarise
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.records import Condition, Measurement, Record, RidgeRecord, TuningResult
from hpca_mode.runs.tables import saw_more_labels

#: A rule has changed nothing that matters if ‖W − W₀‖/‖W₀‖ is below this in every layer.
MIN_WEIGHT_CHANGE = 1e-3


class ScoredSplitKey(NamedTuple):
    """A key that is equal for two conditions of a section if they are scored on the same images."""

    n_images: int
    #: None on the test split.
    validation_share: float | None


@dataclass
class ConditionResult:
    """One condition, which is a rule or a control, with its trials. A trial is the run of one seed."""

    name: str
    condition: Condition
    backend: str
    folder: RunFolder
    study: str
    #: The trials by seed, including those that failed.
    records: dict[int, Record] = field(default_factory=dict)
    tuned: TuningResult | None = None
    #: Whether tuning chose some of its settings on the same images that it is scored on.
    tuned_on_scored_images: bool = False
    #: The finished trials that are not in `records`, because `pooling` cannot combine their version with the others.
    left_out: list[Record] = field(default_factory=list)

    @property
    def settings(self) -> Settings:
        return self.condition.settings

    @property
    def finished_trials(self) -> list[Record]:
        """The trials that succeeded, in the order of their seeds."""
        return [record for _, record in sorted(self.records.items()) if record.status == "done"]

    @property
    def version(self) -> pooling.Version | None:
        """`earlier` if the trials predate run format 5, and otherwise `current`. None if that makes no difference."""
        return pooling.newest_version(self.settings, self.finished_trials)

    @property
    def control_kind(self) -> str | None:
        """The kind of control that this is, such as `matched`, or None for a rule."""
        if self.settings.has_rule:
            return self.settings.control
        return "plain" if self.name.endswith("-plain") and not self.settings.whitens else "none"

    @property
    def class_names(self) -> list[str]:
        return self.folder.read_spec().data.classes

    @property
    def scored_split(self) -> ScoredSplitKey:
        """The key of the images that score it. At least one trial must have finished."""
        data = self.settings.data
        validation_share = data.validation_share if data.split == "validation" else None
        return ScoredSplitKey(self.finished_trials[0].counts["scored_images"], validation_share)

    @property
    def accuracies(self) -> dict[int, float]:
        """The accuracy of the condition's own readout, in percent, by seed."""
        return {record.seed: record.accuracy for record in self.finished_trials if record.accuracy is not None}

    @property
    def summary(self) -> Summary | None:
        """The summary of `accuracies`, or None if no trial has finished."""
        return summarise(self.accuracies.values())

    @property
    def ridges(self) -> dict[int, RidgeRecord]:
        """The ridge readouts that can be pooled, by seed. Verdicts are based on them."""
        return pooling.pool_ridges(self.finished_trials)

    @property
    def ridge_summary(self) -> Summary | None:
        """The summary of the ridge readouts' balanced accuracy, or None if there are no ridge readouts."""
        return summarise(ridge.balanced_accuracy for ridge in self.ridges.values())

    @property
    def ridge_layer(self) -> int | None:
        """The layer that the ridge readouts read, counted from 1, or None if it is the last layer."""
        layer = next((ridge.layer for ridge in self.ridges.values()), None)
        return None if layer == self.condition.depth else layer

    def mean_per_layer(self, statistic: str) -> list[float]:
        """Return each layer's `weight_change`, `angle` or `length_ratio`, averaged over the trials that have it."""
        per_trial = [getattr(record, statistic) for record in self.finished_trials]
        recorded = [values for values in per_trial if values]
        return np.mean(recorded, 0).tolist() if recorded else []

    @property
    def weights_unchanged(self) -> bool:
        """Whether this is a rule that left its weights practically as they were."""
        changes = self.mean_per_layer("weight_change")
        if self.settings.is_control or not changes:
            return False
        return max(changes) < MIN_WEIGHT_CHANGE

    def mean_count(self, key: str) -> float | None:
        """Return an entry of the records' `counts`, averaged over the trials that have it."""
        counts = [record.counts[key] for record in self.finished_trials if key in record.counts]
        return float(np.mean(counts)) if counts else None

    def saw_more_labels(self, eval_spec: EvalSpec | None = None) -> bool:
        """Return whether the features learned from more labels than an evaluation uses, or else the own readout."""
        return any(saw_more_labels(self.settings, record, eval_spec) for record in self.finished_trials)

    @cached_property
    def measurements(self) -> dict[EvalSpec, dict[int, Measurement]]:
        """The measurements of the finished trials, by evaluation and then by seed."""
        by_spec: dict[EvalSpec, dict[int, Measurement]] = {}
        for record in self.finished_trials:
            for measurement in (*record.measurements, *record.by_default):
                by_spec.setdefault(measurement.point, {})[record.seed] = measurement
        return by_spec

    def measurements_by_seed(self, eval_spec: EvalSpec) -> dict[int, Measurement]:
        """Return the measurements of one evaluation. The result is empty if no trial has it."""
        return self.measurements.get(eval_spec, {})

    def values_by_seed(self, eval_spec: EvalSpec | None, metric: str = ACCURACY) -> dict[int, float]:
        """Return one metric of an evaluation, for the seeds in which it is defined.

        If `eval_spec` is None, the values are the accuracies of the condition's own readout.
        """
        if eval_spec is None:
            return self.accuracies
        values = {}
        for seed, measurement in self.measurements_by_seed(eval_spec).items():
            value = measurement.rows.get(metric)
            if value is not None:
                values[seed] = value
        return values

    @property
    def recalls_after_each_class(self) -> dict[int, list[float]]:
        """The recall of every class, averaged over the seeds, by the class that had just been learned.

        It is empty unless the condition learned one class after another.
        """
        per_seed: dict[int, list[list[float | None]]] = {}
        for record in self.finished_trials:
            for label, recalls in record.by_class:
                per_seed.setdefault(label, []).append(recalls)
        return {label: np.array(per_seed[label], float).mean(0).tolist() for label in sorted(per_seed)}

    def read_unit_pictures(self) -> list[bytes]:
        """Return the PNG that shows what a layer's units respond to, for each layer that has one."""
        paths = [self.folder.figure_path(self.name, layer) for layer in range(self.condition.depth)]
        return [path.read_bytes() for path in paths if path.exists()]


def versions_differ(a: ConditionResult, b: ConditionResult) -> bool:
    """Return whether one condition has trials from before run format 5 that must not be paired with the other's."""
    return {a.version, b.version} == {"earlier", "current"}


def list_hardware(results: Iterable[ConditionResult]) -> list[str]:
    """Return the distinct descriptions of the hardware that ran the finished trials."""
    return sorted({record.environment["hardware"] for result in results for record in result.finished_trials})
