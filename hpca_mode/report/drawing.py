"""What the plots share: their panels, each condition's look, and a legend that names the controls."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.report import formatting
from hpca_mode.report.analysis import Result, Section
from hpca_mode.report.statistics import Summary

#: (group on the page, file name, title, figure)
Drawn = Iterator[tuple[str, str, str, Figure]]
_DASHES: dict[str | None, Any] = {
    "matched": "--",
    "blind": ":",
    "plain": (0, (8, 3)),
    "shuffled": (0, (5, 1, 1, 1, 1, 1)),
    "none": "-.",
}
#: Inches: the width of a lone panel and of one among several, a panel's height, and a line of the legend.
_ALONE, _AMONG, _HEIGHT, _LINE = 4.2, 2.9, 2.6, 0.19


def done(section: Section) -> list[Result]:
    return [result for result in section.results.values() if result.done]


def accuracy_label(section: Section) -> str:
    return f"{section.kind.split} accuracy (%)"


def reach(summary: Summary) -> float:
    """Half of the 95% interval."""
    return summary.ci[1] - summary.mean if summary.ci else 0


def palette(count: int) -> list[Any]:
    return list(color_sequences["tab10" if count <= 10 else "tab20"])


def owner(section: Section, result: Result) -> Result:
    """A control's condition, if that was run; otherwise the result itself."""
    return (section.reference(result) if result.settings.is_control else None) or result


def look(section: Section, result: Result) -> dict[str, Any]:
    """A control has its condition's colour, a broken line and hollow markers."""
    owners = list(dict.fromkeys(owner(section, one).name for one in (*section.rules, *section.results.values())))
    colours = palette(len(owners))
    style = {"color": colours[owners.index(owner(section, result).name) % len(colours)], "markersize": 3.5}
    if not result.settings.is_control:
        return style | {"linestyle": "-", "linewidth": 1.5}
    return style | {"linestyle": _DASHES[result.control_kind], "linewidth": 1, "markerfacecolor": "white"}


def keys(
    section: Section, results: Iterable[Result], marker: str = "", points: Sequence[EvalSpec | None] = (None,)
) -> list[Line2D]:
    """Return the legend of a plot of these points: each condition, and then each kind of control once."""
    conditions, controls = [], {}
    for result in results:
        style = look(section, result)
        style["marker"] = marker
        if owner(section, result) is result:
            conditions.append(Line2D([], [], label=formatting.display_name(section, result, points), **style))
        else:
            label = f"{formatting.control_label(result)} (same colour)"
            style["color"] = "0.35"
            controls[label] = Line2D([], [], label=label, **style)
    return [*conditions, *controls.values()]


def panels(count: int, legend: list[Line2D], most_columns: int = 3, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    """With the legend below them, in as many columns as fit."""
    columns = min(count, most_columns)
    rows, width = -(-count // columns), _ALONE if columns == 1 else _AMONG * columns
    longest = max((len(str(key.get_label())) for key in legend), default=0)
    abreast = max(1, min(len(legend), int(width / (0.75 + 0.066 * longest))))
    figure = Figure(figsize=(width, _HEIGHT * rows + 0.2 + _LINE * -(-len(legend) // abreast)), layout="constrained")
    every = list(figure.subplots(rows, columns, squeeze=False, sharey=sharey).flat)
    for axes in every:
        axes.grid(axis="y", alpha=0.25)
    for axes in every[count:]:
        axes.remove()
    if legend:
        figure.legend(handles=legend, loc="outside lower center", frameon=False, ncols=abreast, handlelength=2.6)
    return figure, every[:count]
