"""The report as one HTML file that needs no other, and no script."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.ticker import MaxNLocator

from hpca_mode.report import plots, tables, wording
from hpca_mode.report.analysis import Section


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
                "name": result.name,
                "learns": result.learns,
                "text": wording.mean_and_sd(summary),
                "seeds": [(seed, value, place(value)) for seed, value in result.accuracies.items()],
                "mean": place(summary.mean),
                "interval": summary.ci and [place(bound) for bound in summary.ci],
                "control": place(control.summary.mean) if control and control.summary else None,
                "paper": place(paper[0]) if paper else None,
            }
        )
    ticks = [tick for tick in MaxNLocator(6).tick_values(low, high) if 3 < place(tick) < 97 and 0 <= tick <= 100]
    return {"rows": rows, "ticks": [(f"{tick:g}", place(tick)) for tick in ticks]}


def _pictures(section: Section, local: bool) -> list[tuple[str, list[str]]]:
    found = []
    for result in section.results.values():
        settings = result.condition.settings
        paths = [result.folder.figure_path(result.name, layer) for layer in range(settings.depth)]
        if (settings.benchmark == "local") == local and all(path.exists() for path in paths):
            found.append((result.name, [_address(path.read_bytes(), "png") for path in paths]))
    return found


def _view(section: Section) -> dict[str, Any]:
    sharing = plots.sharing(section)
    return {
        "title": section.title,
        "caveat": wording.caveat(section),
        "hardware": section.hardware,
        "backends": sorted({result.backend for result in section.results.values()}),
        "verdicts": wording.verdicts(section),
        "failures": wording.failures(section),
        "seeds": _seed_plot(section),
        "has_paper": any(map(section.paper, section.results.values())),
        "summary": tables.summary_text(section),
        "comparisons": tables.comparison_text(section),
        "sharing": sharing and _address(sharing, "svg+xml"),
        "curves": [(title, _address(svg, "svg+xml")) for title, svg in plots.learning_curves(section)],
        "fields": _pictures(section, local=True),
        "preferred": _pictures(section, local=False),
        "differences": [
            (result.name, result.condition.reference, changed)
            for result in section.results.values()
            if (changed := section.differences(result))
        ],
    }


def render(sections: list[Section]) -> str:
    loader = PackageLoader("hpca_mode.report", ".")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html").render(sections=[_view(section) for section in sections])
