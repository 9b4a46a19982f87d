"""Plots of how the features were learned: the tuning, the losses, the recall per class, and the learned filters."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from PIL import Image

from hpca_mode.config.flat_settings import format_value
from hpca_mode.config.tuning import SearchRange
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.names import OBJECTIVE_NAMES, format_title
from hpca_mode.report.plots import layout
from hpca_mode.report.plots.layout import NamedFigure
from hpca_mode.report.section import ReportSection
from hpca_mode.runs.records import TuningResult


def plot_tuning(section: ReportSection) -> Iterator[NamedFigure]:
    """Yield a plot for each tuned condition, with a panel of every trial's score against each tuned setting."""
    for result in section.results.values():
        tuned = result.tuned
        if tuned is None:
            continue
        figure = Figure(figsize=(0.8 + 1.9 * len(tuned.space), 2.2), layout="constrained")
        panels = figure.subplots(1, len(tuned.space), sharey=True, squeeze=False)[0]
        for axes, key in zip(panels, tuned.space, strict=True):
            _draw_tuning_panel(axes, tuned, key)
        panels[0].set_ylabel(f"{OBJECTIVE_NAMES[tuned.objective]} (%)", fontsize=8)
        yield NamedFigure("tuning", f"tuning-{result.name}", result.name, figure)


def _draw_tuning_panel(axes: Axes, tuned: TuningResult, key: str) -> None:
    """Draw the chosen trial as a star. Trials without a score go on the axis: a bar if pruned, a cross if failed."""
    search_range = tuned.space[key]
    for trial in tuned.trials:
        x = _to_axis_position(trial.values[key], search_range)
        if trial.accuracy is None:
            marker = "|" if trial.pruned else "x"
            colour = "0.5" if trial.pruned else "C3"
            axes.plot(x, 0, marker, color=colour, transform=axes.get_xaxis_transform(), clip_on=False)
        elif trial is tuned.best:
            axes.plot(x, trial.accuracy, "*", color="C1", markersize=9)
        else:
            axes.plot(x, trial.accuracy, ".", color="C0", markersize=9)
    if search_range.scale == "list":
        axes.set_xticks(range(len(search_range.values)), [format_value(value) for value in search_range.values])
    axes.set_xlabel(f"log10 {key}" if search_range.scale == "log" else key)


def _to_axis_position(value: Any, search_range: SearchRange) -> float:
    if search_range.scale == "list":
        return search_range.values.index(value)
    if search_range.scale == "log":
        return float(np.log10(value))
    return float(value)


def plot_reported_losses(section: ReportSection) -> Iterator[NamedFigure]:
    """Yield a plot with a panel for each quantity that a rule or learner reported while it learned, such as its loss.

    A control that also learns is drawn in its rule's panel.
    """
    results = [result for result in section.finished_results if _list_reported_quantities(result)]
    if not results:
        return
    results_by_panel: dict[tuple[str, str], list[ConditionResult]] = {}
    for result in results:
        rule_name = layout.find_parent(section, result).name
        for quantity in _list_reported_quantities(result):
            results_by_panel.setdefault((rule_name, quantity), []).append(result)

    figure, panels = layout.make_panels(len(results_by_panel), layout.make_legend_handles(section, results))
    for axes, (rule_name, quantity) in zip(panels, results_by_panel, strict=True):
        for result in results_by_panel[rule_name, quantity]:
            curve = _average_reported_curve(result, quantity)
            axes.plot(list(curve), list(curve.values()), marker=".", **layout.choose_line_style(section, result))
        axes.set(xlabel="images seen", ylabel=quantity)
        axes.locator_params(axis="x", nbins=4)
    yield NamedFigure("curves", "own-loss", "What each rule or learner reported during training", figure)


def _list_reported_quantities(result: ConditionResult) -> list[str]:
    return list(dict.fromkeys(quantity for record in result.finished_trials for quantity in record.learning))


def _average_reported_curve(result: ConditionResult, quantity: str) -> dict[int, float]:
    """Return a quantity's mean over the seeds, by the number of images seen."""
    per_seed: dict[int, list[float | None]] = {}
    for record in result.finished_trials:
        for images_seen, value in record.learning.get(quantity, []):
            per_seed.setdefault(images_seen, []).append(value)
    return {images_seen: float(np.array(values, float).mean()) for images_seen, values in sorted(per_seed.items())}


def plot_recall_by_class_turn(section: ReportSection) -> Iterator[NamedFigure]:
    """Yield a plot with a panel for each rule that learned one class after another.

    Each class after which the recalls were measured gets a line, with a dot at the end of its own turn.
    """
    results = [result for result in section.rules if result.recalls_after_each_class]
    if not results:
        return
    labels = sorted({label for result in results for label in result.recalls_after_each_class})
    colours = layout.assign_colours(labels)
    class_names = results[0].class_names
    handles = [
        Line2D([], [], color=colours[label], label=layout.make_class_label(class_names[label])) for label in labels
    ]
    handles.append(Line2D([], [], color=layout.NEUTRAL_GREY, marker="o", linestyle="", label="end of its turn"))

    figure, panels = layout.make_comparable_panels(len(results), handles)
    for axes, result in zip(panels, results, strict=True):
        recalls_after = result.recalls_after_each_class
        classes_presented = [label + 1 for label in recalls_after]
        for label in recalls_after:
            line = [recalls[label] for recalls in recalls_after.values()]
            axes.plot(classes_presented, line, color=colours[label], linewidth=1)
            axes.plot(label + 1, recalls_after[label][label], "o", color=colours[label], markersize=5)
        axes.set_xlabel("classes presented")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_title(format_title(section, result), fontsize=8)
    panels[0].set_ylabel("recall (%)")
    yield NamedFigure("order", "class-turns", "Recall per class as the classes are presented in turn", figure)


def plot_filters(section: ReportSection) -> Iterator[NamedFigure]:
    """Yield a figure of what the units respond to, with a row for each rule and a column for each layer.

    Each layer's picture of 25 units is about two inches wide. It is not interpolated, so each weight is a sharp square.
    """
    rows = []
    for result in section.rules:
        pictures = result.read_unit_pictures()
        if pictures:
            rows.append((format_title(section, result), pictures))
    if not rows:
        return

    n_columns = max(len(pictures) for _, pictures in rows)
    figure = Figure(figsize=(2.2 * n_columns, 2.4 * len(rows)))
    row_height = 1 / len(rows)  # Positions and sizes are fractions of the figure.
    for row, (title, pictures) in enumerate(rows):
        figure.text(0.01, 1 - (row + 0.09) * row_height, title)
        bottom = 1 - (row + 0.98) * row_height
        for column, picture in enumerate(pictures):
            left = (column + 0.03) / n_columns
            axes = figure.add_axes((left, bottom, 0.94 / n_columns, 0.86 * row_height))
            axes.imshow(Image.open(io.BytesIO(picture)).convert("RGB"), interpolation="none")
            axes.set_axis_off()
    yield NamedFigure("filters", "filters", "What the units respond to", figure)
