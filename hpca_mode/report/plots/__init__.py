"""Draw a section's plots, and render each as SVG and PDF.

Each `plot_…` function of `accuracy`, `evaluations`, `sweeps` and `training` yields its figures, or nothing if the
section has no data for them. `layout` holds what they share.
"""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

from hpca_mode.report.plots import accuracy, evaluations, sweeps, training
from hpca_mode.report.plots.layout import NamedFigure, report_style
from hpca_mode.report.section import ReportSection

#: The metadata for each file format. Without dates, the same plot always gives the same file.
_METADATA: dict[str, Any] = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}


class RenderedPlot(NamedTuple):
    """A plot that is ready to be written. `group`, `name` and `title` are those of its `NamedFigure`."""

    group: str
    name: str
    title: str
    #: The content of its files, by suffix.
    files: dict[str, bytes]
    width_inches: float


def draw(section: ReportSection) -> list[RenderedPlot]:
    """Draw and render every plot of a section."""
    with report_style():
        return [_render(named_figure) for named_figure in generate_figures(section)]


def generate_figures(section: ReportSection) -> Iterator[NamedFigure]:
    """Yield every figure of a section. Call this inside `layout.report_style()`."""
    yield from sweeps.plot_sweeps(section)
    section = section.without_sweeps()
    yield from accuracy.plot_seed_accuracies(section)
    yield from accuracy.plot_weight_sharing(section)
    yield from evaluations.plot_evaluations(section)
    yield from training.plot_tuning(section)
    yield from training.plot_reported_losses(section)
    yield from training.plot_recall_by_class_turn(section)
    yield from accuracy.plot_readout_curves(section)
    yield from training.plot_filters(section)


def _render(named_figure: NamedFigure) -> RenderedPlot:
    group, name, title, figure = named_figure
    files = {}
    for suffix, metadata in _METADATA.items():
        buffer = io.BytesIO()
        figure.savefig(buffer, format=suffix, metadata=metadata)
        figure.set_layout_engine("none")  # The layout is the slow part, and the next format can reuse it.
        files[suffix] = buffer.getvalue()
    return RenderedPlot(group, name, title, files, figure.get_figwidth())
