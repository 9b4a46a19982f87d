"""The report as one HTML file that needs no other, and no script."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.ticker import MaxNLocator

from hpca_mode.config.display import as_text
from hpca_mode.report import classes, descriptions, formatting, measure_tables, plots, tables
from hpca_mode.report.analysis import Section
from hpca_mode.report.verdicts import verdicts

#: With more classes, the page has the recalls alone, and leaves the matrix to confusion.csv.
_MOST_CLASSES = 30


def _address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _seed_plot(section: Section) -> dict[str, Any] | None:
    """Positions in percent of the plot's width, so that it fits any screen."""
    results = [result for result in section.results.values() if result.done]
    if not results:
        return None
    values = [value for result in results for value in result.accuracies.values()]
    values += [paper[0] for result in results if (paper := section.paper(result))]
    margin = max(0.25 * (max(values) - min(values)), 0.5)  # A wider interval is cut at the edge.
    low, high = min(values) - margin, max(values) + margin

    def place(value: float) -> float:
        return round(min(100, max(0, 100 * (value - low) / (high - low))), 2)

    rows = []
    for result in results:
        summary, control, paper = result.summary, section.control(result), section.paper(result)
        assert summary is not None
        rows.append(
            {
                "name": formatting.marked(result),
                "learns": not result.settings.is_control,
                "text": formatting.mean_and_sd(summary),
                "seeds": [(seed, value, place(value)) for seed, value in result.accuracies.items()],
                "mean": place(summary.mean),
                "interval": summary.ci and [place(bound) for bound in summary.ci],
                "control": place(control.summary.mean) if control and control.summary else None,
                "paper": place(paper[0]) if paper else None,
            }
        )
    ticks = [tick for tick in MaxNLocator(6).tick_values(low, high) if 3 < place(tick) < 97 and 0 <= tick <= 100]
    return {"rows": rows, "ticks": [(f"{tick:g}", place(tick)) for tick in ticks]}


def _pictures(section: Section, fields: bool) -> list[tuple[str, list[str]]]:
    return [
        (result.name, [_address(content, "png") for content in found])
        for result in section.results.values()
        if any(layer.kind == "population" for layer in result.settings.layers[:1]) == fields
        and (found := plots.pictures(result))
    ]


def _confusions(section: Section) -> list[dict[str, Any]]:
    """For each rule, a row for each class: the percentages of its images that went to each class, and the recalls."""
    views = []
    for result in section.rules:
        if found := classes.confusion(section, result):
            control, images = classes.confusion(section, section.control(result)), found.images
            others = control.recalls if control else {}
            matrix = found.counts.toarray() if len(found.names) <= _MOST_CLASSES else None
            rows = [
                {
                    "name": found.names[label],
                    "images": images[label],
                    "shares": [] if matrix is None else (100 * matrix[label] / images[label]).tolist(),
                    "recall": recall,
                    "control": others.get(label),
                }
                for label, recall in found.recalls.items()
            ]
            views.append({"name": result.name, "columns": [] if matrix is None else found.names, "rows": rows})
    return views


def _view(section: Section, drawn: list[plots.Plot]) -> dict[str, Any]:
    groups = "sharing", "evaluations", "measures", "order", "tuning", "curves"
    sheets = [path for result in section.results.values() if (path := result.folder.sheet_path).exists()]
    judged = verdicts(section)
    return {
        "studies": section.studies,
        "title": section.title,
        "unequal_labels": formatting.unequal_labels(section),
        "sentences": judged,
        "networks": descriptions.networks(section),
        "labels": descriptions.labels(section),
        "controls": descriptions.controls(section, judged),
        "accuracies": descriptions.accuracies(section),
        "caveat": formatting.caveat(section),
        "majority": formatting.majority(section),
        "warnings": formatting.warnings(section),
        "useful_gain": f"{section.useful_gain:g}",
        "hardware": section.hardware,
        "backends": sorted({result.backend for result in section.results.values()}),
        "verdicts": tables.verdict_text(section),
        "basis": formatting.basis(judged),
        "confusions": _confusions(section),
        "failures": formatting.failures(section),
        "seeds": _seed_plot(section),
        "has_paper": any(map(section.paper, section.results.values())),
        "summary": tables.summary_text(section),
        "kernels": tables.kernel_text(section),
        "comparisons": tables.comparison_text(section),
        "evaluations": tables.evaluation_text(section),
        "measures": measure_tables.measure_text(section),
        "order": measure_tables.order_text(section),
        "cost": measure_tables.cost_text(section),
        "tuning": tables.tuning_text(section),
        "plots": {
            group: [
                (plot.title, _address(plot.files["svg"], "svg+xml"), plot.inches)
                for plot in drawn
                if plot.group == group
            ]
            for group in groups
        },
        "sheet": _address(sheets[0].read_bytes(), "png") if sheets else None,
        "fields": _pictures(section, fields=True),
        "preferred": _pictures(section, fields=False),
        "differences": [
            (result.name, result.condition.reference, {key: list(map(as_text, pair)) for key, pair in changed.items()})
            for result in section.results.values()
            if (changed := section.differences(result))
        ],
    }


def render(sections: list[Section], drawn: list[list[plots.Plot]]) -> str:
    loader = PackageLoader("hpca_mode.report", ".")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html").render(sections=list(map(_view, sections, drawn)))
