"""A section's plots, each as SVG and PDF."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from PIL import Image

from hpca_mode.config.display import as_keys, as_text, differences
from hpca_mode.report import drawing, evaluation_plots, formatting, learning_plots
from hpca_mode.report.analysis import Result, Section
from hpca_mode.report.drawing import Drawn
from hpca_mode.report.statistics import Summary

_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "savefig.dpi": 200,  # Of the many dots that are drawn as one image.
    "svg.hashsalt": "hpca",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "text.parse_math": False,  # A title may hold a dollar sign.
}
_NO_DATES: dict[str, Any] = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}


class Plot(NamedTuple):
    group: str
    name: str
    title: str
    files: dict[str, bytes]
    inches: float


def _seeds(section: Section) -> Drawn:
    if results := drawing.done(section):
        figure = Figure(figsize=(6, 0.7 + 0.24 * len(results)), layout="constrained")
        axes = figure.subplots()
        for row, result in enumerate(results):
            values, colour = list(result.accuracies.values()), "0.5" if result.settings.is_control else "C0"
            axes.plot(values, [row] * len(values), "o", color=colour, alpha=0.5, markersize=4)
            axes.errorbar(
                np.mean(values), row, xerr=drawing.reach(Summary.of(values)), fmt="|", color=colour, markersize=10
            )
        axes.set_yticks(range(len(results)), [formatting.display_name(section, result) for result in results])
        axes.set(xlabel=f"{drawing.accuracy_label(section)}, with 95% intervals", ylim=(len(results) - 0.5, -0.5))
        yield "seeds", "accuracy", "Accuracy of every seed", figure


def _curves(section: Section) -> Drawn:
    """The readout's accuracy and loss, averaged over seeds. Several benchmarks get a pair of plots each."""
    benchmarks = dict.fromkeys(result.settings.benchmark for result in drawing.done(section))
    for benchmark in benchmarks:
        results = [result for result in drawing.done(section) if result.settings.benchmark == benchmark]
        for curve, label in (("accuracy", drawing.accuracy_label(section)), ("loss", "training loss")):
            figure, (axes,) = drawing.panels(1, drawing.keys(section, results))
            axes.set(xlabel="readout epoch", ylabel=label)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            for result in results:
                means = np.array([record.curves[curve] for record in result.done], float).mean(0)
                epochs = np.flatnonzero(np.isfinite(means))
                axes.plot(epochs + 1, means[epochs], marker=".", **drawing.look(section, result))
            name, title = f"readout-{curve}", f"The readout's {label}"
            if len(benchmarks) > 1:
                name, title = f"{name}-{benchmark}", f"{title}, in the {benchmark} benchmark"
            yield "curves", name, title, figure


def sharing_lines(section: Section) -> dict[tuple[bool, str], list[tuple[int, float, float]]]:
    """(shared, rule) → depth, accuracy and its reach, of the conditions that differ from another in sharing alone."""
    results = [result for result in drawing.done(section) if result.settings.layers and not result.settings.control]
    local = [result for result in results if result.settings.layers[0].kind == "local"]
    lines: dict[tuple[bool, str], list[tuple[int, float, float]]] = {}
    for result in results if local else ():
        rivals = (set(differences(result.settings, other.settings)) for other in results)
        if {"layers", "network.shared"} in rivals and (summary := result.summary):
            key = result not in local, as_text(as_keys(result.settings)["rule"])
            lines.setdefault(key, []).append((result.condition.depth, summary.mean, drawing.reach(summary)))
    return lines


def _sharing(section: Section) -> Drawn:
    if lines := sharing_lines(section):
        styles: list[dict[str, Any]] = [
            {
                "label": f"{'shared' if shared else 'position-specific'} kernels, rule {rule}",
                "color": "C0" if shared else "C1",
                "linestyle": "--" if rule == "none" else "-",
                "marker": "o",
            }
            for shared, rule in lines
        ]
        figure, (axes,) = drawing.panels(1, [Line2D([], [], **style) for style in styles])
        axes.set(xlabel="layers", ylabel=drawing.accuracy_label(section))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        for style, points in zip(styles, lines.values(), strict=True):
            depths, means, reaches = zip(*sorted(points), strict=True)
            axes.errorbar(depths, means, reaches, capsize=3, **style)
        yield "sharing", "sharing", "Accuracy by depth for shared and position-specific kernels", figure


def _tuning(section: Section) -> Drawn:
    """Every trial against each tuned key. A star is the choice. On the axis, a cross failed and a bar was pruned."""
    for result in section.results.values():
        if not (tuned := result.tuned):
            continue
        figure = Figure(figsize=(0.8 + 1.9 * len(tuned.space), 2.2), layout="constrained")
        row = figure.subplots(1, len(tuned.space), sharey=True, squeeze=False)[0]
        for axes, (key, span) in zip(row, tuned.space.items(), strict=True):
            for trial in tuned.trials:
                value = trial.values[key]
                place = (
                    span.values.index(value)
                    if span.scale == "list"
                    else np.log10(value)
                    if span.scale == "log"
                    else value
                )
                if trial.accuracy is None:
                    mark, colour = ("|", "0.5") if trial.pruned else ("x", "C3")
                    axes.plot(place, 0, mark, color=colour, transform=axes.get_xaxis_transform(), clip_on=False)
                else:
                    axes.plot(place, trial.accuracy, "*C1" if trial is tuned.best else ".C0", markersize=9)
            if span.scale == "list":
                axes.set_xticks(range(len(span.values)), list(map(as_text, span.values)))
            axes.set_xlabel(f"log10 {key}" if span.scale == "log" else key)
        row[0].set_ylabel(f"{formatting.OBJECTIVES[tuned.objective]} (%)", fontsize=8)
        yield "tuning", f"tuning-{result.name}", result.name, figure


def pictures(result: Result) -> list[bytes]:
    """The PNG of each layer that has one."""
    paths = (result.folder.figure_path(result.name, layer) for layer in range(result.condition.depth))
    return [path.read_bytes() for path in paths if path.exists()]


def _filters(section: Section) -> Drawn:
    """Two inches for each layer's 25 units, with every weight a sharp square."""
    if rows := [(result, found) for result in section.rules if (found := pictures(result))]:
        columns = max(len(found) for _, found in rows)
        figure, height = Figure(figsize=(2.2 * columns, 2.4 * len(rows))), 1 / len(rows)
        for row, (result, found) in enumerate(rows):
            figure.text(0.01, 1 - (row + 0.09) * height, formatting.display_name(section, result))
            for column, content in enumerate(found):
                axes = figure.add_axes(
                    ((column + 0.03) / columns, 1 - (row + 0.98) * height, 0.94 / columns, 0.86 * height)
                )
                axes.imshow(Image.open(io.BytesIO(content)).convert("RGB"), interpolation="none")
                axes.set_axis_off()
        yield "filters", "filters", "What the units respond to", figure


def _files(figure: Figure) -> dict[str, bytes]:
    files = {}
    for suffix, metadata in _NO_DATES.items():
        figure.savefig(content := io.BytesIO(), format=suffix, metadata=metadata)
        figure.set_layout_engine("none")  # The layout is the slow part, and once is enough.
        files[suffix] = content.getvalue()
    return files


@contextmanager
def style() -> Iterator[None]:
    # Matplotlib warns of a letter that its font lacks, and of a name too long for the layout. Both still draw.
    with rc_context(_STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        yield


def figures(section: Section) -> Drawn:
    of_learning = learning_plots.own_losses, learning_plots.class_turns
    for kind in (_seeds, _sharing, evaluation_plots.evaluations, _tuning, *of_learning, _curves, _filters):
        yield from kind(section)


def draw(section: Section) -> list[Plot]:
    with style():
        return [
            Plot(group, name, title, _files(figure), figure.get_figwidth())
            for group, name, title, figure in figures(section)
        ]
