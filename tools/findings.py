"""The tables and pictures of docs/findings.md, from the record of the study `measures`."""

import io
from dataclasses import replace
from itertools import product
from pathlib import Path

from hpca_mode.config.evaluations import ACCURACY, EvalSpec
from hpca_mode.report import formatting, measure_tables, plots
from hpca_mode.report.analysis import Result, Section, difference
from hpca_mode.report.statistics import Summary
from hpca_mode.report.tables import Rows
from tools.records import Records, get_title

FOLDER = "measures"
#: The report's plots that the page shows for the shuffled conditions alone, and for all conditions.
_SHUFFLED_PLOTS = ("evaluation-code", "distribution-orientation", "evaluation-corrupted", "evaluation-map")
_ORDER_PLOTS = ("class-turns", "own-loss")
#: The number format of each measure that does not have two decimals.
_FORMATS = {ACCURACY: "z.1f", "effective_rank": "z.0f"}


def _select_shuffled(records: Records) -> Section:
    section = records.section(FOLDER)
    shuffled = {name: result for name, result in section.results.items() if not result.settings.by_class}
    return replace(section, results=shuffled)


def _format_cell(section: Section, result: Result, spec: EvalSpec, measure: str) -> str:
    """Return the mean, followed by its paired difference from the control's."""
    values = list(result.measured(spec, measure).values())
    number_format = _FORMATS.get(measure, "z.2f")
    gain = formatting.gain(difference(result, section.control(result), spec, measure), len(values), number_format)
    return f"{Summary.of(values).mean:{number_format}} ({gain})"


def measured(records: Records, evaluation: str, *measures: str) -> Rows:
    """Return a table with a column for each rule, and a row for each of an evaluation's measurements."""
    section = _select_shuffled(records)
    specs = [spec for spec in section.points if spec.evaluation == evaluation]
    rows = []
    for measure, spec in product(measures, specs):
        label_parts = [measure.replace("_", " "), formatting.place(spec)]
        row = {"Measure": ", ".join(part for part in label_parts if part)}
        for result in section.rules:
            row[get_title(result)] = _format_cell(section, result, spec, measure)
        rows.append(row)
    return rows


def _with_titles(section: Section, rows: Rows, *columns: str) -> Rows:
    titles = {formatting.marked(result): get_title(result) for result in section.rules}
    return [
        {"Condition": titles[row["Condition"]]} | {column: row[column] for column in columns}
        for row in rows
        if row["Condition"] in titles
    ]


def by_class(records: Records) -> Rows:
    """Return the table that compares learning class by class with learning in shuffled order."""
    section = records.section(FOLDER)
    columns = "By class (%)", "Shuffled (%)", "vs shuffled", "vs shuffled, by ridge"
    return _with_titles(section, measure_tables.order_text(section), *columns)


def costs(records: Records) -> Rows:
    """Return the table of each rule's cost."""
    section = _select_shuffled(records)
    columns = "Parameters", "Operations an image", "Images seen", "Operations to learn", "Peak memory"
    return _with_titles(section, measure_tables.cost_text(section), *columns)


def draw_pictures(records: Records) -> dict[Path, bytes]:
    """Return the content of each PNG file that the page shows."""
    folder = records.folder(FOLDER).path / "plots"
    pictures = {}
    with plots.style():
        for section, names in ((_select_shuffled(records), _SHUFFLED_PLOTS), (records.section(FOLDER), _ORDER_PLOTS)):
            for _, name, _, figure in plots.figures(section):
                if name in names:
                    content = io.BytesIO()
                    figure.savefig(content, format="png", dpi=110, metadata={"Software": None})
                    pictures[folder / f"{name}.png"] = content.getvalue()
    return pictures
