"""Plots of the accuracy of each condition's own readout: by seed, by epoch, and by the depth of the network."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from hpca_mode.config.flat_settings import diff_settings, flatten_settings, format_value
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.names import format_title
from hpca_mode.report.plots import layout
from hpca_mode.report.plots.layout import NamedFigure
from hpca_mode.report.section import ReportSection
from hpca_mode.report.statistics import Summary


def plot_seed_accuracies(section: ReportSection) -> Iterator[NamedFigure]:
    """Yield a plot with a row for each condition, which shows the accuracy of every seed and their mean."""
    results = section.finished_results
    if not results:
        return
    figure = Figure(figsize=(6, 0.7 + 0.24 * len(results)), layout="constrained")
    axes = figure.subplots()
    for row, result in enumerate(results):
        accuracies = list(result.accuracies.values())
        summary = Summary.from_values(accuracies)
        colour = "0.5" if result.settings.is_control else "C0"
        axes.plot(accuracies, [row] * len(accuracies), "o", color=colour, alpha=0.5, markersize=4)
        axes.errorbar(summary.mean, row, xerr=summary.ci_half_width, fmt="|", color=colour, markersize=10)
    axes.set_yticks(range(len(results)), [format_title(section, result) for result in results])
    axes.set_xlabel(f"{layout.format_accuracy_label(section)}, with 95% intervals")
    axes.set_ylim(len(results) - 0.5, -0.5)  # The first condition is at the top.
    yield NamedFigure("seeds", "accuracy", "Accuracy of every seed", figure)


def plot_readout_curves(section: ReportSection) -> Iterator[NamedFigure]:
    """Yield plots of the readout's accuracy and loss by epoch, averaged over the seeds. Each benchmark gets its own."""
    results_by_benchmark: dict[str, list[ConditionResult]] = {}
    for result in section.finished_results:
        results_by_benchmark.setdefault(result.settings.benchmark, []).append(result)

    axis_labels = {"accuracy": layout.format_accuracy_label(section), "loss": "training loss"}
    for benchmark, results in results_by_benchmark.items():
        for curve_name, axis_label in axis_labels.items():
            name = f"readout-{curve_name}"
            title = f"The readout's {axis_label}"
            if len(results_by_benchmark) > 1:
                name += f"-{benchmark}"
                title += f", in the {benchmark} benchmark"
            yield NamedFigure("curves", name, title, _draw_readout_curve(section, results, curve_name, axis_label))


def _draw_readout_curve(
    section: ReportSection, results: list[ConditionResult], curve_name: str, axis_label: str
) -> Figure:
    figure, (axes,) = layout.make_panels(1, layout.make_legend_handles(section, results))
    axes.set(xlabel="readout epoch", ylabel=axis_label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for result in results:
        means = np.array([record.curves[curve_name] for record in result.finished_trials], float).mean(0)
        epochs = np.flatnonzero(np.isfinite(means))
        axes.plot(epochs + 1, means[epochs], marker=".", **layout.choose_line_style(section, result))
    return figure


class SharingLine(NamedTuple):
    """What the networks on one line of the plot of weight sharing have in common."""

    shares_weights: bool
    rule: str


def group_by_weight_sharing(section: ReportSection) -> dict[SharingLine, list[ConditionResult]]:
    """Group the conditions that differ from another one only in whether they share their kernels between positions."""
    results = [result for result in section.finished_results if result.settings.layers and not result.settings.control]
    if not any(_is_locally_connected(result) for result in results):
        return {}
    lines: dict[SharingLine, list[ConditionResult]] = {}
    for result in results:
        if any(_differ_only_in_sharing(result, other) for other in results):
            rule = format_value(flatten_settings(result.settings)["rule"])
            line = SharingLine(shares_weights=not _is_locally_connected(result), rule=rule)
            lines.setdefault(line, []).append(result)
    return lines


def _is_locally_connected(result: ConditionResult) -> bool:
    return result.settings.layers[0].kind == "local"


def _differ_only_in_sharing(a: ConditionResult, b: ConditionResult) -> bool:
    return set(diff_settings(a.settings, b.settings)) == {"layers", "network.shared"}


def plot_weight_sharing(section: ReportSection) -> Iterator[NamedFigure]:
    """Yield a plot of accuracy against depth, for networks with shared and with position-specific kernels."""
    lines = group_by_weight_sharing(section)
    if not lines:
        return
    handles = [Line2D([], [], **_choose_sharing_style(line)) for line in lines]
    figure, (axes,) = layout.make_panels(1, handles)
    axes.set(xlabel="layers", ylabel=layout.format_accuracy_label(section))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for line, results in lines.items():
        points = []
        for result in results:
            summary = Summary.from_values(result.accuracies.values())
            points.append((result.condition.depth, summary.mean, summary.ci_half_width))
        depths, means, half_widths = zip(*sorted(points), strict=True)
        axes.errorbar(depths, means, yerr=half_widths, capsize=3, **_choose_sharing_style(line))
    yield NamedFigure("sharing", "sharing", "Accuracy by depth for shared and position-specific kernels", figure)


def _choose_sharing_style(line: SharingLine) -> dict[str, Any]:
    kernels = "shared" if line.shares_weights else "position-specific"
    return {
        "label": f"{kernels} kernels, rule {line.rule}",
        "color": "C0" if line.shares_weights else "C1",
        "linestyle": "--" if line.rule == "none" else "-",
        "marker": "o",
    }
