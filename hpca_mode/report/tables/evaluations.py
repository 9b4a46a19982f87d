"""The tables of a study's evaluations: further accuracies, and measures of what the layers learned."""

from typing import Any

from hpca_mode.config.evaluations import ACCURACY, BY_DEFAULT, OWN, EvalSpec
from hpca_mode.report import names
from hpca_mode.report.comparisons import compare_conditions
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.number_formats import (
    UNDEFINED,
    FormattedNumber,
    choose_format_spec,
    format_interval,
    format_summary,
)
from hpca_mode.report.section import ReportSection
from hpca_mode.report.statistics import summarise
from hpca_mode.report.tables import fields
from hpca_mode.report.tables.table import Cell, DisplayColumn, ReportTable, Row

CONTROL_VALUE_HEADING = "Control's value"
_EVALUATION_COLUMN = DisplayColumn("Evaluation", lambda row: row["evaluation"])
_SEED_COUNT_COLUMN = DisplayColumn("n", lambda row: FormattedNumber(str(row["n"])))


def build_evaluation_table(section: ReportSection) -> ReportTable:
    """Return a table with a row for each condition in each evaluation of accuracy."""
    rows = []
    for eval_spec in section.eval_specs:
        for result in section.results.values():
            if result.values_by_seed(eval_spec):
                rows.append(_make_evaluation_row(section, result, eval_spec))

    columns = [
        _EVALUATION_COLUMN,
        DisplayColumn("Readout", lambda row: row["_readout"]),
        fields.CONDITION_COLUMN,
        DisplayColumn("Features saw", lambda row: row["_labels_seen"] if row["saw_more_labels"] else ""),
        _SEED_COUNT_COLUMN,
        DisplayColumn("Accuracy (%)", fields.format_summary_fields),
        DisplayColumn("vs control", lambda row: fields.format_difference_fields(row, "vs_control", row["n"])),
        DisplayColumn("vs blind", lambda row: fields.format_difference_fields(row, "vs_blind", row["n"])),
    ]
    return ReportTable.from_rows(rows, columns)


def _make_evaluation_row(section: ReportSection, result: ConditionResult, eval_spec: EvalSpec) -> Row:
    return {
        "condition": result.name,
        **fields.section_fields(section),
        **eval_spec.model_dump(exclude={"digest", "measure", "to", "rdm", "code"}),
        **_score_fields(section, result, eval_spec, ACCURACY),
        "saw_more_labels": result.saw_more_labels(eval_spec),
        **fields.sweep_fields(section, result),
        # The labels that the features saw have a column of their own here, so the name does not repeat them.
        "_condition": fields.make_condition_cell(section, result, eval_specs=()),
        "_labels_seen": names.describe_labels_seen(result),
        "_readout": _describe_readout(result, eval_spec),
    }


def _describe_readout(result: ConditionResult, eval_spec: EvalSpec) -> str:
    """Name an evaluation's classifier. It does not inherit the limit on labels of the condition's own readout."""
    name = names.describe_eval_spec(eval_spec)
    has_more_labels = result.settings.readout.labels_per_class and not eval_spec.labels_per_class
    return f"{name}, all labels" if has_more_labels and eval_spec.readout != OWN else name


def _score_fields(section: ReportSection, result: ConditionResult, eval_spec: EvalSpec, metric: str) -> dict[str, Any]:
    """Return the columns that summarise a metric over the seeds, and compare it with the condition's controls."""
    vs_control = compare_conditions(result, section.find_control(result), eval_spec, metric)
    vs_blind = compare_conditions(result, section.find_control(result, "blind"), eval_spec, metric)
    return {
        **fields.summary_fields(summarise(result.values_by_seed(eval_spec, metric).values())),
        **fields.difference_fields("vs_control", vs_control),
        **fields.difference_fields("vs_blind", vs_blind),
    }


def build_measure_table(section: ReportSection, include_defaults: bool = True) -> ReportTable:
    """Return a table with a row for each condition and each metric of a layer, such as its effective rank.

    A rule's row also shows its controls, so their own rows appear only in the CSV file. With `include_defaults` off,
    the table leaves out the measures that every trial gets without the study asking for them.
    """
    controls = [section.find_control(rule, kind) for rule in section.rules for kind in (None, "blind")]
    control_names = {control.name for control in controls if control}

    rows = []
    for eval_spec in section.eval_specs:
        if eval_spec.measure == ACCURACY or (eval_spec.evaluation == BY_DEFAULT and not include_defaults):
            continue
        for metric in section.list_metrics(eval_spec):
            for result in section.results.values():
                measurements = result.measurements_by_seed(eval_spec).values()
                if any(metric in measurement.rows for measurement in measurements):
                    row = _make_measure_row(section, result, eval_spec, metric)
                    row["_displayed"] = result.name not in control_names
                    rows.append(row)

    columns = [
        _EVALUATION_COLUMN,
        DisplayColumn("Measure", lambda row: row["measure"]),
        DisplayColumn("Measured on", lambda row: row["_measured_on"]),
        fields.CONDITION_COLUMN,
        _SEED_COUNT_COLUMN,
        DisplayColumn("Value", _format_measure_value),
        DisplayColumn(CONTROL_VALUE_HEADING, _format_control_value),
        DisplayColumn("vs control", lambda row: _format_measure_difference(row, "vs_control")),
        DisplayColumn("vs blind", lambda row: _format_measure_difference(row, "vs_blind")),
        DisplayColumn("Noise ceiling", _format_noise_ceiling),
    ]
    return ReportTable.from_rows(rows, columns)


def _make_measure_row(
    section: ReportSection, result: ConditionResult, eval_spec: EvalSpec, metric: str
) -> dict[str, Any]:
    control = section.find_control(result)
    values = list(result.values_by_seed(eval_spec, metric).values())
    control_values = list(control.values_by_seed(eval_spec, metric).values()) if control else []
    return {
        "condition": result.name,
        **fields.section_fields(section),
        **eval_spec.model_dump(include={"evaluation", "at", "data", "grid", "images", "to"}),
        "layer": eval_spec.layer or result.condition.depth,
        "measure": metric,
        **_score_fields(section, result, eval_spec, metric),
        **fields.interval_fields("noise_ceiling", section.find_noise_ceiling(eval_spec)),
        **fields.sweep_fields(section, result),
        "_condition": fields.make_condition_cell(section, result),
        "_measured_on": names.describe_eval_options(eval_spec) or "last layer",
        "_control_summary": summarise(control_values),
        "_format_spec": choose_format_spec(values + control_values),
    }


def _format_measure_value(row: Row) -> Cell:
    return fields.format_summary_fields(row, row["_format_spec"]) if row["n"] else UNDEFINED


def _format_control_value(row: Row) -> Cell:
    summary = row["_control_summary"]
    return format_summary(summary, row["_format_spec"]) if summary else ""


def _format_noise_ceiling(row: Row) -> Cell:
    bounds = fields.read_interval(row, "noise_ceiling")
    return FormattedNumber(format_interval(bounds, ".2f")) if bounds else ""


def _format_measure_difference(row: Row, prefix: str) -> Cell:
    return fields.format_difference_fields(row, prefix, row["n"], row["_format_spec"])
