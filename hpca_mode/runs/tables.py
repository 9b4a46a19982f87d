"""The two tables that follow from a folder's records: a row for each trial, and a row for each measurement."""

import csv
import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from hpca_mode.config.evaluations import ACCURACY, OWN, PROTOCOL, EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.runs.records import Record, RunSpec

if TYPE_CHECKING:
    import pandas as pd

_STAGES = "hebbian", "features", "readout"
MEASURED = (
    "condition", "seed", "evaluation", "layer", "labels_per_class", "split", "accuracy", "readout", "at", "dataset",
    "penalty", "supervised", "measure", "value", "corruption", "attack", "strength", "to", "saw_more_labels", "format",
)  # fmt: skip
#: Before this run format, a supervised condition learned from all labels, whatever its settings said.
_FEWER_LABELS_SINCE = 5


def feature_labels_per_class(settings: Settings, record: Record) -> int | None:
    """Return the labels per class that a supervised trial's features learned from, or None if they saw all."""
    return settings.learning_labels_per_class if record.format >= _FEWER_LABELS_SINCE else None


def saw_more_labels(settings: Settings, record: Record, point: EvalSpec | None = None) -> bool:
    """Return whether the features learned from more labels than an evaluation gives its classifier.

    Without a point, the classifier is the condition's own readout. Labels of other data are new to the features.
    """
    stated = point.labels_per_class if point else settings.readout.labels_per_class
    if not settings.supervised or stated is None or (point and point.data):
        return False
    seen = feature_labels_per_class(settings, record)
    return seen is None or seen > stated


def as_lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def trial_rows(manifest: RunSpec, records: list[Record]) -> list[list[Any]]:
    """runs.csv, with its header first."""
    depth = max((condition.matrices for condition in manifest.conditions.values()), default=0)
    header = ["condition", "seed", "dataset", "scale", "split", "backend", "precision", "status", "accuracy"]
    rows: list[list[Any]] = [
        header + [f"{stage}_seconds" for stage in _STAGES] + [f"weight_change_{n + 1}" for n in range(depth)]
    ]
    rows[0] += ["ridge_balanced_accuracy", "ridge_seconds"]
    for record in records:
        condition = manifest.conditions[record.condition]
        row: list[Any] = [
            record.condition,
            record.seed,
            condition.dataset,
            manifest.scale,
            condition.settings.data.split,
        ]
        row += [record.backend, record.precision, record.status, record.accuracy, *map(record.seconds.get, _STAGES)]
        row += [*record.weight_change, *[None] * depth][:depth]
        rows.append([*row, record.ridge and record.ridge.balanced_accuracy, record.seconds.get("ridge")])
    return rows


def measurements(manifest: RunSpec, records: list[Record]) -> "pd.DataFrame":
    """Return a row for each measurement of each finished trial.

    `layer` is the last one unless the evaluation names another, and `labels_per_class` is empty where all are used.
    """
    import pandas as pd

    rows = []
    for record in (record for record in records if record.status == "done"):
        condition = manifest.conditions[record.condition]
        settings = condition.settings
        shared = {"condition": record.condition, "seed": record.seed, "split": settings.data.split, "at": 1.0}
        shared |= {"layer": condition.depth, "dataset": condition.dataset, "supervised": settings.supervised}
        shared["format"] = record.format
        protocol = {"evaluation": PROTOCOL, "readout": PROTOCOL, "labels_per_class": settings.readout.labels_per_class}
        protocol["saw_more_labels"] = saw_more_labels(settings, record)
        rows.append(shared | protocol | {"accuracy": record.accuracy, "measure": ACCURACY, "value": record.accuracy})
        for one in record.measurements:
            point = one.point.model_dump(exclude_none=True) | {"dataset": one.point.data or condition.dataset}
            point["saw_more_labels"] = saw_more_labels(settings, record, one.point)
            if one.point.readout == OWN:
                point["labels_per_class"] = feature_labels_per_class(settings, record)
            if one.point.measure != ACCURACY:
                del point["readout"]
            for measure, value in one.rows.items():
                found = {"accuracy": one.accuracy, "penalty": one.penalty, "measure": measure, "value": value}
                rows.append(shared | point | found)
    numbers = dict.fromkeys(["labels_per_class", "accuracy", "penalty", "value", "strength"], float)
    return pd.DataFrame(rows, columns=list(MEASURED)).astype(numbers)
