"""The two tables that are built from a folder's records: a row for each trial, and a row for each measurement."""

import csv
import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from hpca_mode.config.evaluations import ACCURACY, OWN, PROTOCOL, EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.migrations.resuming import features_saw_all_labels
from hpca_mode.runs.records import Condition, Measurement, Record, RunSpec
from hpca_mode.support.spreadsheets import escape_formula

if TYPE_CHECKING:
    import pandas as pd

MEASUREMENT_COLUMNS = (
    "condition", "seed", "evaluation", "layer", "labels_per_class", "split", "accuracy", "readout", "at", "dataset",
    "penalty", "supervised", "measure", "value", "corruption", "attack", "strength", "to", "saw_more_labels", "format",
    "rate",
)  # fmt: skip
_FLOAT_COLUMNS = ("labels_per_class", "accuracy", "penalty", "value", "strength", "rate")


def feature_labels_per_class(settings: Settings, record: Record) -> int | None:
    """Return the labels per class that a supervised trial's features learned from, or None if they saw all."""
    return None if features_saw_all_labels(record.format) else settings.learning_labels_per_class


def saw_more_labels(settings: Settings, record: Record, eval_spec: EvalSpec | None = None) -> bool:
    """Return whether the features learned from more labels than an evaluation gives its classifier.

    Without `eval_spec`, the classifier is the condition's own readout.
    """
    if not settings.supervised:
        return False
    if eval_spec and eval_spec.data:  # The labels of other data are new to the features.
        return False
    classifier_labels = eval_spec.labels_per_class if eval_spec else settings.readout.labels_per_class
    if classifier_labels is None:
        return False
    feature_labels = feature_labels_per_class(settings, record)
    return feature_labels is None or feature_labels > classifier_labels


def format_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Return the rows as CSV text with Unix line endings."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(escape_formula, row) for row in rows)
    return text.getvalue()


def trial_rows(run_spec: RunSpec, records: list[Record]) -> list[list[Any]]:
    """Return the header of runs.csv, followed by a row for each record.

    It does without pandas, since a worker calls it after every trial.
    """
    stages = ("hebbian", "features", "readout")
    max_matrices = max((condition.matrices for condition in run_spec.conditions.values()), default=0)
    header = ["condition", "seed", "dataset", "scale", "split", "backend", "precision", "status", "accuracy"]
    header += [f"{stage}_seconds" for stage in stages]
    header += [f"weight_change_{number}" for number in range(1, max_matrices + 1)]
    header += ["ridge_balanced_accuracy", "ridge_seconds", *run_spec.swept_keys]

    rows: list[list[Any]] = [header]
    for record in records:
        condition = run_spec.conditions[record.condition]
        cells = {
            "condition": record.condition,
            "seed": record.seed,
            "dataset": condition.dataset,
            "scale": run_spec.scale,
            "split": condition.settings.data.split,
            "backend": record.backend,
            "precision": record.precision,
            "status": record.status,
            "accuracy": record.accuracy,
            "ridge_balanced_accuracy": record.ridge.balanced_accuracy if record.ridge else None,
        }
        cells |= _swept_cells(condition)
        for stage, seconds in record.seconds.items():
            cells[f"{stage}_seconds"] = seconds
        for number, change in enumerate(record.weight_change, start=1):
            cells[f"weight_change_{number}"] = change
        rows.append([cells.get(column) for column in header])
    return rows


def _swept_cells(condition: Condition) -> dict[str, Any]:
    return condition.values if condition.sweep else {}


def _default_cells(condition: Condition, record: Record) -> dict[str, Any]:
    """Return the cells that all rows of a trial have, unless an evaluation replaces them."""
    return {
        "condition": record.condition,
        "seed": record.seed,
        "split": condition.settings.data.split,
        "at": 1.0,
        "layer": condition.depth,
        "dataset": condition.dataset,
        "supervised": condition.settings.supervised,
        "format": record.format,
        **_swept_cells(condition),
    }


def _protocol_row(condition: Condition, record: Record) -> dict[str, Any]:
    return _default_cells(condition, record) | {
        "evaluation": PROTOCOL,
        "readout": PROTOCOL,
        "labels_per_class": condition.settings.readout.labels_per_class,
        "saw_more_labels": saw_more_labels(condition.settings, record),
        "accuracy": record.accuracy,
        "measure": ACCURACY,
        "value": record.accuracy,
    }


def _measurement_rows(condition: Condition, record: Record, measurement: Measurement) -> list[dict[str, Any]]:
    eval_spec = measurement.point
    cells = _default_cells(condition, record) | eval_spec.model_dump(exclude_none=True)
    cells["dataset"] = eval_spec.data or condition.dataset
    cells["saw_more_labels"] = saw_more_labels(condition.settings, record, eval_spec)
    cells["accuracy"] = measurement.accuracy
    cells["penalty"] = measurement.penalty
    cells["rate"] = measurement.rate
    if eval_spec.readout == OWN:
        cells["labels_per_class"] = feature_labels_per_class(condition.settings, record)
    if eval_spec.measure != ACCURACY:
        del cells["readout"]
    return [cells | {"measure": measure, "value": value} for measure, value in measurement.rows.items()]


def measurement_table(run_spec: RunSpec, records: list[Record]) -> "pd.DataFrame":
    """Return a row for each measurement of each finished trial. `hpca_mode.run` documents the columns."""
    import pandas as pd  # It is slow to import, and `hpca status` does not need it.

    rows = []
    for record in records:
        if record.status != "done":
            continue
        condition = run_spec.conditions[record.condition]
        rows.append(_protocol_row(condition, record))
        for measurement in record.measurements:
            rows.extend(_measurement_rows(condition, record, measurement))
    columns = [*MEASUREMENT_COLUMNS, *run_spec.swept_keys]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(_FLOAT_COLUMNS, float))
