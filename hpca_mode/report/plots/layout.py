"""What the plots share: the matplotlib settings, the grid of panels, each condition's line style, and the legend."""

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any, NamedTuple, TypeVar

from matplotlib import color_sequences, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.names import OWN_READOUT, ShownSpecs, describe_control_kind, format_title
from hpca_mode.report.section import ReportSection

_Key = TypeVar("_Key")

NEUTRAL_GREY = "0.35"
_RC_PARAMS: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "savefig.dpi": 200,  # For scatter plots, whose many dots are saved as one bitmap.
    "svg.hashsalt": "hpca",  # The same plot then always gives the same file.
    "pdf.fonttype": 42,  # Publishers reject Type 3 fonts.
    "text.parse_math": False,  # A title may contain a dollar sign.
}
_CONTROL_LINE_STYLES: dict[str | None, Any] = {
    "matched": "--",
    "blind": ":",
    "plain": (0, (8, 3)),
    "shuffled": (0, (5, 1, 1, 1, 1, 1)),
    "none": "-.",
}
# These sizes are in inches.
_SINGLE_PANEL_WIDTH = 4.2
_GRID_PANEL_WIDTH = 2.9
_PANEL_HEIGHT = 2.6
_LEGEND_MARGIN = 0.2
_LEGEND_ROW_HEIGHT = 0.19
_LEGEND_HANDLE_WIDTH = 0.75
_LEGEND_CHARACTER_WIDTH = 0.066


class NamedFigure(NamedTuple):
    """A figure that has been drawn but not yet saved."""

    #: The part of the page that it belongs to, such as `tuning`.
    group: str
    #: The stem of its file names.
    name: str
    title: str
    figure: Figure


@contextmanager
def report_style() -> Iterator[None]:
    """Apply the report's matplotlib settings. Figures must be both drawn and saved inside this context."""
    # Matplotlib warns of a character that its font lacks, and of a name that is too long for the layout. It still
    # draws the figure in both cases.
    with rc_context(_RC_PARAMS), warnings.catch_warnings(action="ignore", category=UserWarning):
        yield


def format_accuracy_label(section: ReportSection) -> str:
    """Return the label of an axis that shows accuracy."""
    return f"{section.key.split} accuracy (%)"


def assign_colours(keys: list[_Key]) -> dict[_Key, Any]:
    """Give each key a colour. The colours repeat after 20 keys."""
    palette = color_sequences["tab10" if len(keys) <= 10 else "tab20"]
    return dict(zip(keys, cycle(palette)))


def find_parent(section: ReportSection, result: ConditionResult) -> ConditionResult:
    """Return the rule that a control belongs to. For a rule, or if the rule was not run, return the result itself."""
    if result.settings.is_control:
        return section.find_reference(result) or result
    return result


def choose_line_style(section: ReportSection, result: ConditionResult) -> dict[str, Any]:
    """Return the keyword arguments for a condition's line. A control has its rule's colour, and a dashed line."""
    parent_names = [find_parent(section, other).name for other in (*section.rules, *section.results.values())]
    colours = assign_colours(list(dict.fromkeys(parent_names)))
    style = {"color": colours[find_parent(section, result).name], "markersize": 3.5}
    if result.settings.is_control:
        return style | {"linestyle": _CONTROL_LINE_STYLES[result.control_kind], "linewidth": 1, "markerfacecolor": "w"}
    return style | {"linestyle": "-", "linewidth": 1.5}


def make_legend_handles(
    section: ReportSection, results: Iterable[ConditionResult], marker: str = "", eval_specs: ShownSpecs = OWN_READOUT
) -> list[Line2D]:
    """Return a legend entry for each rule, followed by one for each kind of control."""
    rule_handles = []
    control_handles = {}
    for result in results:
        style = choose_line_style(section, result)
        style["marker"] = marker
        if find_parent(section, result) is result:
            rule_handles.append(Line2D([], [], label=format_title(section, result, eval_specs), **style))
        else:
            label = f"{describe_control_kind(result)} (same colour)"
            style["color"] = NEUTRAL_GREY
            control_handles[label] = Line2D([], [], label=label, **style)
    return [*rule_handles, *control_handles.values()]


def make_class_label(class_name: str) -> str:
    """Return a class's label for a legend. The space keeps matplotlib from hiding a name that starts with `_`."""
    return f" {class_name}"


def make_panels(
    n_panels: int, legend_handles: list[Line2D], max_columns: int = 3, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of panels. The legend goes below them, in as many columns as fit."""
    n_columns = min(n_panels, max_columns)
    n_rows = math.ceil(n_panels / n_columns)
    width = _SINGLE_PANEL_WIDTH if n_columns == 1 else _GRID_PANEL_WIDTH * n_columns

    longest_label = max((len(str(handle.get_label())) for handle in legend_handles), default=0)
    entry_width = _LEGEND_HANDLE_WIDTH + _LEGEND_CHARACTER_WIDTH * longest_label
    legend_columns = max(1, min(len(legend_handles), int(width / entry_width)))
    legend_rows = math.ceil(len(legend_handles) / legend_columns)
    height = _PANEL_HEIGHT * n_rows + _LEGEND_MARGIN + _LEGEND_ROW_HEIGHT * legend_rows

    figure = Figure(figsize=(width, height), layout="constrained")
    panels = list(figure.subplots(n_rows, n_columns, squeeze=False, sharey=sharey).flat)
    for axes in panels:
        axes.grid(axis="y", alpha=0.25)
    for axes in panels[n_panels:]:
        axes.remove()
    if legend_handles:
        figure.legend(
            handles=legend_handles, loc="outside lower center", frameon=False, ncols=legend_columns, handlelength=2.6
        )
    return figure, panels[:n_panels]


def make_comparable_panels(n_panels: int, legend_handles: list[Line2D]) -> tuple[Figure, list[Axes]]:
    """Create panels that share their vertical axis. Four of them go into one row, so that none is left on its own."""
    return make_panels(n_panels, legend_handles, max_columns=4 if n_panels == 4 else 3, sharey=True)
