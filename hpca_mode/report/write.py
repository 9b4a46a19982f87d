"""All of a report's files."""

from pathlib import Path

from hpca_mode.report import classes, formatting, measure_tables, page, plots, tables
from hpca_mode.report.analysis import Section
from hpca_mode.report.latex import as_latex, escaped
from hpca_mode.report.verdicts import verdicts
from hpca_mode.support.files import write_atomically

_TABLES = {
    "verdicts": (tables.verdict_numbers, tables.verdict_text),
    "summary": (tables.summary_numbers, tables.summary_text),
    "kernels": (None, tables.kernel_text),  # Its numbers are in summary.csv.
    "recall": (tables.recall_numbers, classes.recall_text),
    "comparisons": (tables.comparison_numbers, tables.comparison_text),
    "evaluations": (tables.evaluation_numbers, tables.evaluation_text),
    "measures": (measure_tables.measure_numbers, measure_tables.measure_text),
    "order": (measure_tables.order_numbers, measure_tables.order_text),
    "cost": (measure_tables.cost_numbers, measure_tables.cost_text),
    "tuning": (tables.tuning_numbers, tables.tuning_text),
}


def _write_tables(sections: list[Section], folder: Path) -> None:
    for name, (numbers, text) in _TABLES.items():
        filled = [(section, rows) for section in sections if (rows := text(section))]
        if not filled and name not in ("summary", "comparisons"):
            continue
        if numbers:
            write_atomically(folder / f"{name}.csv", tables.as_csv([row for one in sections for row in numbers(one)]))
        markdown, latex = [], []
        for section, rows in filled:
            title = " ".join([formatting.heading(section), formatting.majority(section), *formatting.warnings(section)])
            if name == "verdicts":
                title = f"{title} {formatting.basis(verdicts(section))}"
            markdown.append(f"{tables.markdown_text(title)}\n\n{tables.as_markdown(rows)}")
            latex.append(f"% {escaped(title)}\n{as_latex(section, rows)}")
        write_atomically(folder / f"{name}.md", "\n".join(markdown))
        write_atomically(folder / f"{name}.tex", "\n".join(latex))


def write_report(sections: list[Section], folder: Path) -> Path:
    """Returns the page."""
    _write_tables(sections, folder)
    for name, numbers in (("confusion", tables.confusion_numbers), ("class-turns", measure_tables.turn_numbers)):
        if cells := [row for section in sections for row in numbers(section)]:
            write_atomically(folder / f"{name}.csv", tables.as_csv(cells))
    drawn = [plots.draw(section) for section in sections]
    for number, section_plots in enumerate(drawn, 1):
        for plot in section_plots:
            for suffix, content in plot.files.items():
                name = f"{number}-{plot.name}" if len(drawn) > 1 else plot.name
                write_atomically(folder / "plots" / f"{name}.{suffix}", content)
    write_atomically(folder / "index.html", page.render(sections, drawn))
    return folder / "index.html"
