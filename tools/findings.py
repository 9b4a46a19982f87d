"""The tables and pictures of docs/findings.md, from the record of the study `measures`."""

import io
from dataclasses import replace
from itertools import product
from pathlib import Path

from hpca_mode.config.evaluations import ACCURACY
from hpca_mode.report.names import describe_eval_options, format_name
from hpca_mode.report.plots import generate_figures
from hpca_mode.report.plots.layout import report_style
from hpca_mode.report.section import ReportSection
from hpca_mode.report.tables.classes import build_class_order_table
from hpca_mode.report.tables.table import TextRows
from hpca_mode.report.tables.training import build_cost_table
from tools.cells import format_measurement
from tools.records import Records, get_title

FOLDER = "measures"
#: The report's plots that the page shows for the shuffled conditions alone, and for all conditions.
_SHUFFLED_PLOTS = ("evaluation-code", "distribution-orientation", "evaluation-corrupted", "evaluation-map")
_ORDER_PLOTS = ("class-turns", "own-loss")
#: The number format of each measure that does not have two decimals.
_FORMATS = {ACCURACY: "z.1f", "effective_rank": "z.0f"}


def _select_shuffled(records: Records) -> ReportSection:
    section = records.section(FOLDER)
    shuffled = {name: result for name, result in section.results.items() if not result.settings.by_class}
    return replace(section, results=shuffled)


def measured(records: Records, evaluation: str, *measures: str) -> TextRows:
    """Return a table with a column for each rule, and a row for each of an evaluation's measurements."""
    section = _select_shuffled(records)
    specs = [spec for spec in section.eval_specs if spec.evaluation == evaluation]
    rows = []
    for measure, spec in product(measures, specs):
        label_parts = [measure.replace("_", " "), describe_eval_options(spec)]
        row = {"Measure": ", ".join(part for part in label_parts if part)}
        for result in section.rules:
            control = section.find_control(result)
            row[get_title(result)] = format_measurement(result, control, spec, measure, _FORMATS.get(measure, "z.2f"))
        rows.append(row)
    return rows


def _with_titles(section: ReportSection, rows: TextRows, *columns: str) -> TextRows:
    titles = {format_name(result): get_title(result) for result in section.rules}
    return [
        {"Condition": titles[row["Condition"]]} | {column: row[column] for column in columns}
        for row in rows
        if row["Condition"] in titles
    ]


def by_class(records: Records) -> TextRows:
    """Return the table that compares learning class by class with learning in shuffled order."""
    section = records.section(FOLDER)
    columns = "By class (%)", "Shuffled (%)", "vs shuffled", "vs shuffled, by ridge"
    return _with_titles(section, build_class_order_table(section).to_text(), *columns)


def costs(records: Records) -> TextRows:
    """Return the table of each rule's cost."""
    section = _select_shuffled(records)
    columns = "Parameters", "Operations per image", "Images seen", "Training operations", "Peak memory"
    return _with_titles(section, build_cost_table(section).to_text(), *columns)


def draw_pictures(records: Records) -> dict[Path, bytes]:
    """Return the content of each PNG file that the page shows."""
    folder = records.folder(FOLDER).path / "plots"
    pictures = {}
    with report_style():
        for section, names in ((_select_shuffled(records), _SHUFFLED_PLOTS), (records.section(FOLDER), _ORDER_PLOTS)):
            for _, name, _, figure in generate_figures(section):
                if name in names:
                    content = io.BytesIO()
                    figure.savefig(content, format="png", dpi=110, metadata={"Software": None})
                    pictures[folder / f"{name}.png"] = content.getvalue()
    return pictures
