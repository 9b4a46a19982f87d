"""The tables and pictures of docs/findings.md, from the record of the study `measures`."""

import io
from dataclasses import replace
from pathlib import Path

from hpca_mode.config.evaluations import ACCURACY, EvalSpec
from hpca_mode.report import formatting, measure_tables, plots
from hpca_mode.report.analysis import Result, Section, difference
from hpca_mode.report.statistics import Summary
from hpca_mode.report.tables import Rows
from tools.records import Records

FOLDER = "measures"
#: Those of the report's plots that the page shows: of the shuffled conditions alone, and of all.
_OF_SHUFFLED = "evaluation-code", "distribution-orientation", "evaluation-corrupted", "evaluation-map"
_OF_ALL = "class-turns", "own-loss"


def _shuffled(records: Records) -> Section:
    section = records.section(FOLDER)
    return replace(section, results={name: one for name, one in section.results.items() if not one.settings.by_class})


def _title(result: Result) -> str:
    return result.condition.title or result.name


def _cell(section: Section, result: Result, point: EvalSpec, row: str) -> str:
    """The mean, and its paired difference from the control's."""
    values = list(result.measured(point, row).values())
    form = "z.1f" if row == ACCURACY else "z.0f" if row == "effective_rank" else "z.2f"
    gain = formatting.gain(difference(result, section.control(result), point, row), len(values), form)
    return f"{Summary.of(values).mean:{form}} ({gain})"


def measured(records: Records, evaluation: str, *rows: str) -> Rows:
    """A column for each rule, and a line for each of the evaluation's points and of these rows."""
    section = _shuffled(records)
    points = [point for point in section.points if point.evaluation == evaluation]
    return [
        {"Measure": ", ".join(filter(None, [row.replace("_", " "), formatting.place(point)]))}
        | {_title(result): _cell(section, result, point, row) for result in section.rules}
        for row in rows
        for point in points
    ]


def _with_titles(section: Section, rows: Rows, *columns: str) -> Rows:
    titles = {formatting.marked(result): _title(result) for result in section.rules}
    return [
        {"Condition": titles[row["Condition"]]} | {column: row[column] for column in columns}
        for row in rows
        if row["Condition"] in titles
    ]


def by_class(records: Records) -> Rows:
    section = records.section(FOLDER)
    columns = "By class (%)", "Shuffled (%)", "vs shuffled", "vs shuffled, by ridge"
    return _with_titles(section, measure_tables.order_text(section), *columns)


def costs(records: Records) -> Rows:
    section = _shuffled(records)
    columns = "Parameters", "Operations an image", "Images seen", "Operations to learn", "Peak memory"
    return _with_titles(section, measure_tables.cost_text(section), *columns)


def pictures(records: Records) -> dict[Path, bytes]:
    found = {}
    with plots.style():
        for section, names in ((_shuffled(records), _OF_SHUFFLED), (records.section(FOLDER), _OF_ALL)):
            for _, name, _, figure in plots.figures(section):
                if name in names:
                    figure.savefig(content := io.BytesIO(), format="png", dpi=110, metadata={"Software": None})
                    found[records.folder(FOLDER).path / "plots" / f"{name}.png"] = content.getvalue()
    return found
