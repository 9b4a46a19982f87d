"""Plots of a sweep's accuracies: a line for one key, and a heat map for two. Further keys give further heat maps."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hpca_mode.config.flat_settings import format_value
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.plots import layout
from hpca_mode.report.plots.layout import NamedFigure
from hpca_mode.report.section import ReportSection

#: A heat map with more rows or columns than this has no room for its numbers.
_MAX_LABELLED_SIDE = 8
#: An axis is logarithmic if its largest value is at least this many times its smallest.
_MIN_LOG_RATIO = 8


def plot_sweeps(section: ReportSection) -> Iterator[NamedFigure]:
    """Yield a plot for each sweep. A condition that was swept over several sets of keys gets one for each set."""
    sweeps: dict[tuple[str, frozenset[str]], list[ConditionResult]] = {}
    for result in section.results.values():
        if result.condition.sweep and result.condition.values:
            sweeps.setdefault((result.condition.sweep, frozenset(result.condition.values)), []).append(result)

    names = [name for name, _ in sweeps]
    for index, ((name, _), cells) in enumerate(sweeps.items()):
        if not any(cell.summary for cell in cells):
            continue
        all_keys = list(cells[0].condition.values)
        keys = [key for key in all_keys if len(_list_values(cells, key)) > 1] or all_keys[:1]
        figure = _draw_line(section, cells, keys[0]) if len(keys) == 1 else _draw_heat_maps(section, cells, keys)
        suffix = f"-{names[: index + 1].count(name)}" if names.count(name) > 1 else ""
        yield NamedFigure("sweeps", f"sweep-{name}{suffix}", f"The accuracy of {name} by {', '.join(keys)}", figure)


def _list_values(cells: list[ConditionResult], key: str) -> list[Any]:
    """Return a key's distinct values. Numbers are sorted, and other values keep the study's order."""
    values = list(dict.fromkeys(cell.condition.values[key] for cell in cells))
    return sorted(values) if _are_numbers(values) else values


def _are_numbers(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _draw_line(section: ReportSection, cells: list[ConditionResult], key: str) -> Figure:
    values = _list_values(cells, key)
    is_numeric = _are_numbers(values)
    is_logarithmic = is_numeric and 0 < _MIN_LOG_RATIO * values[0] <= values[-1]
    # A range that starts at 0 cannot be logarithmic. Its values, like names, are spaced evenly if they would crowd.
    is_crowded = is_numeric and len(values) > 1 and np.diff(values).min() < (values[-1] - values[0]) / 20
    positions = values if is_logarithmic or (is_numeric and not is_crowded) else list(range(len(values)))
    cell_by_value = {cell.condition.values[key]: cell for cell in cells}
    ordered_cells = [cell_by_value[value] for value in values]

    line_style = "-" if is_numeric else "none"
    cell_style: dict[str, Any] = {"color": "C0", "marker": "o", "markersize": 4, "linestyle": line_style}
    control_style: dict[str, Any] = cell_style | {
        "color": layout.NEUTRAL_GREY,
        "markerfacecolor": "w",
        "linewidth": 0.8,
    }
    controls = [section.find_control(cell, "none") for cell in ordered_cells]
    handles = [Line2D([], [], label=cells[0].condition.sweep, **cell_style)]
    if any(controls):
        handles.append(Line2D([], [], label="no learning", **control_style))

    figure, (axes,) = layout.make_panels(1, handles)
    control_means = [control.summary.mean if control and control.summary else np.nan for control in controls]
    means = [cell.summary.mean if cell.summary else np.nan for cell in ordered_cells]
    half_widths = [cell.summary.ci_half_width if cell.summary else np.nan for cell in ordered_cells]
    axes.errorbar(positions, means, yerr=half_widths, elinewidth=0.7, zorder=3, **cell_style)
    axes.plot(positions, control_means, **control_style)
    axes.set(xlabel=key, ylabel=layout.format_accuracy_label(section), xscale="log" if is_logarithmic else "linear")
    _label_columns(axes, positions, values)
    return figure


def _draw_heat_maps(section: ReportSection, cells: list[ConditionResult], keys: list[str]) -> Figure:
    row_key, column_key, *panel_keys = keys
    rows = _list_values(cells, row_key)
    columns = _list_values(cells, column_key)
    panels: dict[str, list[ConditionResult]] = {}
    for cell in cells:
        title = "\n".join(f"{key}={format_value(cell.condition.values[key])}" for key in panel_keys)
        panels.setdefault(title, []).append(cell)
    means = [cell.summary.mean for cell in cells if cell.summary]
    midpoint = (min(means) + max(means)) / 2

    figure, all_axes = layout.make_panels(len(panels), [])
    for axes, (title, panel_cells) in zip(all_axes, panels.items(), strict=True):
        grid = np.full((len(rows), len(columns)), np.nan)
        for cell in panel_cells:
            row = rows.index(cell.condition.values[row_key])
            column = columns.index(cell.condition.values[column_key])
            grid[row, column] = cell.summary.mean if cell.summary else np.nan
            if max(grid.shape) <= _MAX_LABELLED_SIDE:
                colour = "w" if grid[row, column] < midpoint else "k"
                axes.text(column, row, _format_cell(cell), color=colour, ha="center", va="center", fontsize=8)
        image = axes.imshow(grid, cmap="viridis", vmin=min(means), vmax=max(means), origin="lower", aspect="auto")
        axes.grid(visible=False)
        axes.set(title=title, xlabel=column_key, ylabel=row_key)
        axes.set_yticks(range(len(rows)), map(format_value, rows))
        _label_columns(axes, list(range(len(columns))), columns)
    figure.colorbar(image, ax=all_axes, label=layout.format_accuracy_label(section))
    return figure


def _format_cell(cell: ConditionResult) -> str:
    if cell.summary:
        return f"{cell.summary.mean:.1f}"
    return "failed" if cell.records else ""


def _label_columns(axes: Axes, positions: list[Any], values: list[Any]) -> None:
    labels = [format_value(value) for value in values]
    is_crowded = len(labels) * max(map(len, labels)) > 40
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(positions, labels, **slant)
    axes.minorticks_off()
