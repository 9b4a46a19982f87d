"""Accuracy against the time of one seed, for SoftHebb and the networks with pair pooling: a table and a chart."""

import io
from typing import NamedTuple

from matplotlib import style
from matplotlib.figure import Figure

from hpca_mode.report.statistics import Summary
from hpca_mode.report.tables.table import TextRows
from tools.cells import format_mean
from tools.records import Records

#: For each condition, the folder whose seed 0 ran on an otherwise idle machine.
_TIMED_FOLDERS = {
    "softhebb": "cifar10-fast",
    "hpca-fast": "cifar10-fast",
    "hpca-online": "cifar10-online",
    "hpca-record": "cifar10-record",
}
#: Thiry et al. (2021), at the best test epoch in the authors' logs.
_BEST_PUBLISHED = 86.9
_OURS = "#0b5fa5"
_OTHERS = "#c4570c"


class _Point(NamedTuple):
    name: str
    accuracy: Summary
    #: The time of seed 0 for learning, features and readout.
    seconds: float
    ridge_seconds: float
    hardware: str


def _read_points(records: Records) -> list[_Point]:
    points = []
    for name, folder in _TIMED_FOLDERS.items():
        accuracy = records.get_best("cifar10", name).summary
        assert accuracy is not None
        trial = records.result(folder, name).records[0]
        ridge_seconds = trial.seconds["ridge"]
        seconds = sum(trial.seconds.values()) - ridge_seconds
        points.append(_Point(name, accuracy, seconds, ridge_seconds, trial.environment["hardware"]))
    if len({point.hardware for point in points}) > 1:
        raise ValueError(f"times on different hardware cannot be compared: {points}")
    return points


def seed_times(records: Records) -> TextRows:
    """Return a row for each condition with the time of its seed 0, without and with the verdict's ridge."""
    points = _read_points(records)
    softhebb = points[0]
    return [
        {
            "Condition": point.name,
            "Seconds": f"{point.seconds:,.0f}",
            "As a multiple of SoftHebb's": f"{point.seconds / softhebb.seconds:.2f}",
            "With the verdict's ridge": f"{point.seconds + point.ridge_seconds:,.0f}",
            "Hardware": point.hardware,
        }
        for point in points
    ]


def description(records: Records) -> str:
    """Return the figures that the chart shows."""
    points = _read_points(records)
    return "; ".join(f"{point.name}: {format_mean(point.accuracy)} in {point.seconds:.0f} s" for point in points)


def png(records: Records) -> bytes:
    """Draw the chart, and return the content of its PNG file."""
    points = _read_points(records)
    with style.context(["default", {"font.size": 9}]):
        figure = Figure(figsize=(8, 3.3), layout="constrained")
        axes = figure.add_subplot()
        axes.axhline(_BEST_PUBLISHED, color=_OTHERS, linewidth=0.9, linestyle="--")
        axes.annotate(
            f"Best published that we know, {_BEST_PUBLISHED}\n(79 hours on four GPUs)",
            (1, _BEST_PUBLISHED),
            xycoords=axes.get_yaxis_transform(),
            xytext=(0, -4),
            textcoords="offset points",
            horizontalalignment="right",
            verticalalignment="top",
            color=_OTHERS,
        )
        for name, accuracy, seconds, _, _ in points:
            colour = _OTHERS if name == "softhebb" else _OURS
            title = "SoftHebb" if name == "softhebb" else name
            position = (seconds / 60, accuracy.mean)
            axes.plot(*position, "o", color=colour)
            axes.annotate(
                f"{title}, {accuracy.mean:.1f}",
                position,
                xytext=(0, 7),
                textcoords="offset points",
                horizontalalignment="center",
                color=colour,
            )
        ticks = [0.5, 1, 2, 5, 10, 20, 30]
        axes.set_xscale("log")
        axes.set_xticks(ticks, [f"{minutes:g}" for minutes in ticks])
        axes.minorticks_off()
        axes.set(xlim=(0.3, 40), xlabel=f"Minutes for learning, features and readout, on {points[0].hardware}")
        axes.set(ylim=(79.5, 90.5), ylabel="CIFAR-10 test accuracy (%)")
        axes.spines[["top", "right"]].set_visible(False)
        content = io.BytesIO()
        figure.savefig(content, format="png", dpi=200, metadata={"Software": None, "Description": description(records)})
    return content.getvalue()
