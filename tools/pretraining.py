"""The tables of docs/pretraining.md, from the record of the study `pretraining`."""

from hpca_mode.config.evaluations import EvalSpec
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


def _format_cell(section: ReportSection, result: ConditionResult, spec: EvalSpec, measure: str) -> str:
    """Return the mean, followed by its paired difference from the control's if there is a control."""
    values = list(result.values_by_seed(spec, measure).values())
    if not values:
        return ""
    mean = f"{Summary.from_values(values).mean:{_FORMATS[measure]}}"
    control = section.find_control(result, "matched")
    if control is None:
        return mean
    comparison = compare_conditions(result, control, spec, measure)
    return f"{mean} ({format_difference(comparison, len(values), _FORMATS[measure])})"


def _list_rows(section: ReportSection) -> dict[str, ConditionResult]:
    """Return the methods and the baselines by their titles, and each plain control after its rule."""
    rows = {}
    for result in section.rules:
        rows[get_title(result)] = result
        plain_control = section.find_control(result, "plain")
        if plain_control and result.settings.whitens:
            rows[f"{get_title(result)}'s plain control"] = plain_control
    return rows


def pretraining_table(records: Records, evaluation: str, measure: str) -> TextRows:
    """Return a row for each method, and a column for each measurement of the evaluations that start with this name."""
    section = records.section(FOLDER)
    specs = [spec for spec in section.eval_specs if spec.evaluation.startswith(evaluation)]
    rows = []
    for title, result in _list_rows(section).items():
        cells = {
            describe_eval_options(spec).capitalize(): _format_cell(section, result, spec, measure) for spec in specs
        }
        if any(cells.values()):
            rows.append({"Features": title} | cells)
    return rows
