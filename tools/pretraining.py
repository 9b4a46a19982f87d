"""The tables of docs/pretraining.md, from the record of the study `pretraining`."""

from collections.abc import Iterator

from hpca_mode.config.evaluations import NOISE_CEILING
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.names import describe_eval_options
from hpca_mode.report.section import ReportSection
from hpca_mode.report.tables.table import TextRows
from tools.cells import format_measurement
from tools.records import Records, get_title

FOLDER = "pretraining"
_FORMATS = {"accuracy": "z.1f", "rsa": "z.3f"}


def _list_rows(section: ReportSection) -> Iterator[tuple[str, ConditionResult, ConditionResult | None]]:
    """Yield each row's title, method and control. A rule that whitens has a second row, for its plain control."""
    for result in section.rules:
        yield get_title(result), result, section.find_control(result, "matched")
        if result.settings.whitens:
            yield f"{get_title(result)}, against its plain control", result, section.find_control(result, "plain")


def pretraining_table(records: Records, evaluation: str, measure: str) -> TextRows:
    """Return a row for each method, and a column for each measurement of the evaluations that start with this name."""
    section = records.section(FOLDER)
    specs = [spec for spec in section.eval_specs if spec.evaluation.startswith(evaluation)]
    headings = [describe_eval_options(spec).partition(",")[0].capitalize() for spec in specs]
    rows = []
    for title, result, control in _list_rows(section):
        cells = [format_measurement(result, control, spec, measure, _FORMATS[measure]) for spec in specs]
        if any(cells):
            rows.append({"Features": title} | dict(zip(headings, cells, strict=True)))
    return rows


def noise_ceiling(records: Records) -> str:
    """Return the two ends of the brain data's noise ceiling, which is the same in every trial."""
    result = records.section(FOLDER).rules[0]
    record = result.folder.read_records()[0]
    low, high = next(item.lists[NOISE_CEILING] for item in record.measurements if NOISE_CEILING in item.lists)
    return f"{low:.2f} and {high:.2f}"
