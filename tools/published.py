"""The table of docs/learners.md: each learner's run on MNIST beside its published figure."""

from typing import NamedTuple

from hpca_mode.report.tables.table import TextRows
from tools.cells import format_mean
from tools.records import Records

#: In points.
_TOLERANCE = 0.5


class _Figure(NamedTuple):
    accuracy: float
    epochs: int
    source: str


_BARTUNOV = "Bartunov et al. (2018), table 1"
_FIGURES = {
    "fa-mnist": _Figure(98.15, 500, _BARTUNOV),
    "dfa-mnist": _Figure(97.25, 500, _BARTUNOV),
    "bp-mnist": _Figure(98.52, 500, _BARTUNOV),
    "ipc-mnist": _Figure(98.45, 25, "Pinchetti et al. (2025), at second hand"),
    "ff-mnist": _Figure(98.55, 100, "loeweX/Forward-Forward"),
    "scff-mnist": _Figure(98.7, 29, "Chen et al. (2025)"),
}


def _judge_gap(gap: float) -> str:
    if gap < -_TOLERANCE:
        return "no, it falls short"
    if gap > _TOLERANCE:
        return "above it"
    return "yes"


def published_learners(records: Records, folder: str) -> TextRows:
    """Return a row for each published figure."""
    results = records.section(folder).results
    rows = []
    for name, figure in _FIGURES.items():
        row = {"Condition": name, "Source": figure.source, "Published (%)": f"{figure.accuracy:g}"}
        result = results.get(name)
        if result is None or result.summary is None:
            rows.append(row | {"Ours (%)": "", "Difference": "", "Epochs": "", "Within half a point": "not run"})
            continue
        epochs = result.settings.hebbian.epochs
        gap = round(result.summary.mean - figure.accuracy, 2)
        row["Ours (%)"] = f"{format_mean(result.summary)} (n = {len(result.finished_trials)})"
        row["Difference"] = f"{gap:+.2f}"
        row["Epochs"] = f"{epochs} of {figure.epochs} (reduced)" if epochs < figure.epochs else str(epochs)
        row["Within half a point"] = _judge_gap(gap)
        rows.append(row)
    return rows
