"""Render the report as a single HTML file that needs no other file and no script. The template is page.html."""

import base64
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.ticker import MaxNLocator

from hpca_mode.config.flat_settings import format_value
from hpca_mode.report import captions, descriptions, notices
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.confusion import compute_confusion_matrix, compute_control_recalls
from hpca_mode.report.methods import write_methods
from hpca_mode.report.names import format_name
from hpca_mode.report.number_formats import format_summary
from hpca_mode.report.paper import find_paper_accuracy
from hpca_mode.report.plots import RenderedPlot
from hpca_mode.report.section import ReportSection
from hpca_mode.report.tables.table import ReportTable
from hpca_mode.report.verdicts import compute_verdicts

#: With more classes than this, the page shows only the recalls. confusion.csv always has the whole matrix.
_MAX_MATRIX_CLASSES = 30
#: The groups of plots that the template shows.
_PLOT_GROUPS = "sweeps", "sharing", "evaluations", "measures", "order", "tuning", "curves"


class SectionContent(NamedTuple):
    """A section, with the tables and the plots that were made from it."""

    section: ReportSection
    tables: dict[str, ReportTable]
    plots: list[RenderedPlot]


def render_page(contents: list[SectionContent]) -> str:
    """Return the HTML of the page."""
    environment = Environment(
        loader=PackageLoader("hpca_mode.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    sections = [_collect_template_values(content) for content in contents]
    return environment.get_template("page.html").render(sections=sections)


def _collect_template_values(content: SectionContent) -> dict[str, Any]:
    section = content.section
    verdicts = compute_verdicts(section)
    unswept = section.without_sweeps()
    return {
        "studies": section.studies,
        "title": section.title,
        "heading": captions.write_heading(section),
        "verdicts": verdicts,
        "warnings": notices.list_warnings(section),
        "failures": notices.list_failures(section),
        "networks": descriptions.describe_networks(unswept if unswept.results else section),
        "scoring": descriptions.describe_scoring(section),
        "accuracy_definitions": descriptions.define_accuracies(section),
        "control_definitions": descriptions.define_controls(section, verdicts),
        "methods": write_methods(section),
        "backends": sorted({result.backend for result in section.results.values()}),
        "hardware": section.hardware,
        "verdict_explanation": captions.explain_verdicts(verdicts),
        "useful_gain": f"{section.useful_gain:g}",
        "majority_rate": captions.describe_majority_rate(section),
        "tables": {name: table.to_text() for name, table in content.tables.items()},
        "plots": _embed_plots(content.plots),
        "seed_chart": _lay_out_seed_chart(unswept),
        "has_paper_accuracy": any(find_paper_accuracy(section, result) for result in section.results.values()),
        "confusion_matrices": _lay_out_confusion_matrices(unswept),
        "contact_sheet": _embed_contact_sheet(section),
        "receptive_fields": _embed_unit_pictures(section, of_populations=True),
        "preferred_inputs": _embed_unit_pictures(section, of_populations=False),
        "changes_from_reference": _list_changes_from_reference(unswept),
    }


def _to_data_url(image: bytes, subtype: str) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(image).decode()}"


def _embed_plots(plots: list[RenderedPlot]) -> dict[str, list[dict[str, Any]]]:
    groups: dict[str, list[dict[str, Any]]] = {group: [] for group in _PLOT_GROUPS}
    for plot in plots:
        if plot.group in groups:
            url = _to_data_url(plot.files["svg"], "svg+xml")
            groups[plot.group].append({"title": plot.title, "url": url, "width_inches": plot.width_inches})
    return groups


def _embed_contact_sheet(section: ReportSection) -> str | None:
    for result in section.results.values():
        path = result.folder.contact_sheet_path
        if path.exists():
            return _to_data_url(path.read_bytes(), "png")
    return None


def _embed_unit_pictures(section: ReportSection, of_populations: bool) -> dict[str, list[str]]:
    """Return the URL of each layer's picture, by condition.

    The picture of a `population` layer shows its receptive fields. Those of other layers show the inputs that excite
    their units most. `of_populations` selects one or the other.
    """
    urls = {}
    for result in section.results.values():
        layers = result.settings.layers
        is_population = bool(layers) and layers[0].kind == "population"
        if is_population != of_populations:
            continue
        pictures = result.read_unit_pictures()
        if pictures:
            urls[result.name] = [_to_data_url(picture, "png") for picture in pictures]
    return urls


class _AccuracyAxis(NamedTuple):
    """The horizontal axis of the chart of seeds, from the accuracy `low` to the accuracy `high`."""

    low: float
    high: float

    def position(self, accuracy: float) -> float:
        """Return the distance from the left edge, in percent of the chart's width. It is clipped at both edges."""
        percent = 100 * (accuracy - self.low) / (self.high - self.low)
        return round(min(100, max(0, percent)), 2)

    def ticks(self) -> list[tuple[str, float]]:
        """Return the label and the position of each tick that is not too close to an edge."""
        values = [value for value in MaxNLocator(6).tick_values(self.low, self.high) if 0 <= value <= 100]
        return [(f"{value:g}", self.position(value)) for value in values if 3 < self.position(value) < 97]


def _lay_out_seed_chart(section: ReportSection) -> dict[str, Any] | None:
    """Lay out the chart of every seed's accuracy. It is drawn with HTML elements, so that it fits any screen."""
    results = section.finished_results
    if not results:
        return None
    accuracies: list[float] = []
    for result in results:
        accuracies += result.accuracies.values()
        paper_accuracy = find_paper_accuracy(section, result)
        if paper_accuracy:
            accuracies.append(paper_accuracy[0])

    margin = max(0.25 * (max(accuracies) - min(accuracies)), 0.5)
    axis = _AccuracyAxis(min(accuracies) - margin, max(accuracies) + margin)
    return {"rows": [_lay_out_seed_row(section, result, axis) for result in results], "ticks": axis.ticks()}


def _lay_out_seed_row(section: ReportSection, result: ConditionResult, axis: _AccuracyAxis) -> dict[str, Any]:
    summary = result.summary
    assert summary is not None
    control = section.find_control(result)
    paper_accuracy = find_paper_accuracy(section, result)
    return {
        "name": format_name(result),
        "is_control": result.settings.is_control,
        "text": str(format_summary(summary)),
        "seeds": [(seed, accuracy, axis.position(accuracy)) for seed, accuracy in result.accuracies.items()],
        "mean": axis.position(summary.mean),
        "interval": [axis.position(bound) for bound in summary.ci] if summary.ci else None,
        "control": axis.position(control.summary.mean) if control and control.summary else None,
        "paper": axis.position(paper_accuracy[0]) if paper_accuracy else None,
    }


def _lay_out_confusion_matrices(section: ReportSection) -> list[dict[str, Any]]:
    """Return a matrix for each rule. A row gives the percentage of a class's images that went to each class."""
    layouts = []
    for result in section.rules:
        matrix = compute_confusion_matrix(section, result)
        if matrix is None:
            continue
        counts = matrix.counts.toarray() if len(matrix.class_names) <= _MAX_MATRIX_CLASSES else None
        images_per_class = matrix.images_per_class
        control_recalls = compute_control_recalls(section, result)
        rows = []
        for label, recall in matrix.recalls.items():
            n_images = images_per_class[label]
            row = {
                "name": matrix.class_names[label],
                "images": n_images,
                "percentages": [] if counts is None else (100 * counts[label] / n_images).tolist(),
                "recall": recall,
                "control_recall": control_recalls.get(label),
            }
            rows.append(row)
        layouts.append({"name": result.name, "columns": [] if counts is None else matrix.class_names, "rows": rows})
    return layouts


def _list_changes_from_reference(section: ReportSection) -> list[dict[str, Any]]:
    entries = []
    for result in section.results.values():
        changes = descriptions.find_changes_from_reference(section, result)
        if changes:
            texts = {key: [format_value(value) for value in values] for key, values in changes.items()}
            entries.append({"name": result.name, "reference": result.condition.reference, "changes": texts})
    return entries
