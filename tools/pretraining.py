"""The tables of docs/pretraining.md, from the record of the study `pretraining`."""

from collections.abc import Iterator

from hpca_mode.config.evaluations import NOISE_CEILING, EvalSpec
from hpca_mode.report.comparisons import compare_conditions
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.names import describe_eval_options
from hpca_mode.report.section import ReportSection
from hpca_mode.report.statistics import Summary
from hpca_mode.report.tables.table import TextRows
from tools.cells import format_difference
from tools.records import Records, get_title

FOLDER = "pretraining"
_FORMATS = {"accuracy": "z.1f", "rsa": "z.3f"}


def _format_cell(result: ConditionResult, control: ConditionResult | None, spec: EvalSpec, measure: str) -> str:
    """Return the mean, followed by its paired difference from the control's if there is a control."""
    values = list(result.values_by_seed(spec, measure).values())
    if not values:
        return ""
    mean = f"{Summary.from_values(values).mean:{_FORMATS[measure]}}"
    if control is None:
        return mean
    comparison = compare_conditions(result, control, spec, measure)
    return f"{mean} ({format_difference(comparison, len(values), _FORMATS[measure])})"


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
        cells = [_format_cell(result, control, spec, measure) for spec in specs]
        if any(cells):
            rows.append({"Features": title} | dict(zip(headings, cells, strict=True)))
    return rows


def noise_ceiling(records: Records) -> str:
    """Return the two ends of the brain data's noise ceiling, which is the same in every trial."""
    result = records.section(FOLDER).rules[0]
    record = result.folder.read_records()[0]
    low, high = next(item.lists[NOISE_CEILING] for item in record.measurements if NOISE_CEILING in item.lists)
    return f"{low:.2f} and {high:.2f}"
