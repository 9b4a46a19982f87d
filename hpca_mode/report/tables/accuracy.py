"""The tables of the main results: the verdicts, the summary of accuracies, and the comparisons that a study lists."""

from dataclasses import asdict
from typing import Any

from hpca_mode.report import paper
from hpca_mode.report.comparisons import compare_conditions, run_planned_comparisons
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.number_formats import (
    FormattedNumber,
    format_gain,
    format_interval,
    format_number,
    format_summary,
)
from hpca_mode.report.section import ReportSection
from hpca_mode.report.tables import fields
from hpca_mode.report.tables.table import Cell, DisplayColumn, NameCell, ReportTable, Row
from hpca_mode.report.upper_bound import fraction_of_gap_closed
from hpca_mode.report.verdicts import compute_verdicts

RIDGE_ACCURACY_HEADING = "Balanced accuracy, ridge (%)"


def build_verdict_table(section: ReportSection) -> ReportTable:
    """Return a table with a row for each rule's verdict."""
    rows = []
    for verdict in compute_verdicts(section):
        result = section.results[verdict.condition]
        row = asdict(verdict)
        del row["controls"]
        row |= fields.interval_fields("interval", row.pop("interval"))
        row |= fields.interval_fields("reference_interval", row.pop("reference_interval"))
        row |= fields.section_fields(section)
        row |= _ridge_fields(result)
        row["_condition"] = fields.make_condition_cell(section, result)
        row["_control"] = fields.make_name_cell(section, verdict.control)
        row["_accuracy"] = result.summary
        rows.append(row)

    columns = [
        fields.CONDITION_COLUMN,
        DisplayColumn("Verdict", lambda row: row["verdict"]),
        DisplayColumn("Accuracy (%)", lambda row: format_summary(row["_accuracy"])),
        DisplayColumn(RIDGE_ACCURACY_HEADING, _format_ridge_accuracy),
        DisplayColumn("Gain", lambda row: format_gain(row["gain"], fields.read_interval(row, "interval"))),
        DisplayColumn("Control", lambda row: row["_control"]),
        DisplayColumn("n", lambda row: _format_optional(row["n"] or None, "d")),
        DisplayColumn("Corrected p", lambda row: _format_optional(row["p"], ".2g")),
        DisplayColumn("Gap to backprop closed", lambda row: _format_optional(row["share_of_bound"], "z.0%")),
        DisplayColumn("Note", lambda row: row["reason"], in_latex=False),
    ]
    return ReportTable.from_rows(rows, columns)


def _format_optional(value: float | None, spec: str) -> FormattedNumber:
    return FormattedNumber("" if value is None else format(value, spec))


def _ridge_fields(result: ConditionResult) -> dict[str, Any]:
    return {
        "_ridge_accuracy": result.ridge_summary,
        "_ridge_layer": result.ridge_layer,
        "_n_finished": len(result.finished_trials),
    }


def _format_ridge_accuracy(row: Row) -> Cell:
    """Format the balanced accuracy. It has fewer seeds than its row if some trials' readouts cannot be pooled."""
    summary = row["_ridge_accuracy"]
    if summary is None:
        return ""
    number = format_summary(summary).with_sample_size(summary.n, row["_n_finished"])
    return number.with_remark(f"layer {row['_ridge_layer']}") if row["_ridge_layer"] else number


def build_summary_table(section: ReportSection) -> ReportTable:
    """Return a table with the accuracy of each rule and control, and its differences from the others."""
    outcomes = {verdict.condition: verdict.verdict for verdict in compute_verdicts(section)}
    rows = [_make_summary_row(section, result, outcomes.get(result.name)) for result in section.results.values()]
    columns = [
        fields.CONDITION_COLUMN,
        *fields.make_sweep_columns(section),
        DisplayColumn("n", _format_trial_count),
        DisplayColumn("Accuracy (%)", fields.format_summary_fields),
        DisplayColumn("95% interval", _format_accuracy_interval),
        DisplayColumn(RIDGE_ACCURACY_HEADING, _format_ridge_accuracy),
        # A table in a paper has no page around it that says what each condition's reference is.
        DisplayColumn("Reference", lambda row: row["_reference"] if _shows_reference(row) else "", in_text=False),
        DisplayColumn("vs reference", _format_difference_from_reference),
        DisplayColumn("vs control", lambda row: fields.format_difference_fields(row, "vs_control", row["n"])),
        DisplayColumn("Paper", _format_paper_accuracy),
    ]
    return ReportTable.from_rows(rows, columns)


def _make_summary_row(section: ReportSection, result: ConditionResult, outcome: str | None) -> Row:
    summary = result.summary
    control = section.find_control(result)
    paper_mean, paper_sd = paper.find_paper_accuracy(section, result) or (None, None)
    row = {
        "condition": result.name,
        **fields.section_fields(section),
        "dataset": result.condition.dataset,
        "backend": result.backend,
        **fields.summary_fields(summary),
        **fields.interval_fields("ci", summary.ci if summary else None),
        "reference": result.condition.reference,
        **fields.difference_fields("vs_reference", compare_conditions(result, section.find_reference(result))),
        "control": control.name if control else None,
        **fields.difference_fields("vs_control", compare_conditions(result, control)),
        "paper": paper_mean,
        "changed_nothing": result.weights_unchanged,
        "verdict": outcome,
        "share_of_bound": fraction_of_gap_closed(section, result),
        "ridge_balanced_accuracy": result.ridge_summary.mean if result.ridge_summary else None,
        "chosen_on_scored_images": result.tuned_on_scored_images,
        "supervised": result.settings.supervised,
        "majority_rate": result.condition.majority_rate,
        "labels_per_class": result.settings.readout.labels_per_class,
        "saw_more_labels": result.saw_more_labels(),
        "baseline": result.condition.baseline,
        **fields.sweep_fields(section, result),
        "_condition": fields.make_condition_cell(section, result),
        "_reference": fields.make_name_cell(section, result.condition.reference),
        "_is_control_of_reference": bool(result.settings.control),
        "_n_failed": len(result.records) - len(result.finished_trials),
        "_paper_sd": paper_sd,
        **_ridge_fields(result),
    }
    for statistic in ("weight_change", "angle", "length_ratio"):
        for layer, value in enumerate(result.mean_per_layer(statistic), start=1):
            row[f"{statistic}_{layer}"] = value
    return row


def _format_trial_count(row: Row) -> Cell:
    count = FormattedNumber(str(row["n"]))
    return count.with_remark(f"{row['_n_failed']} failed") if row["_n_failed"] else count


def _format_accuracy_interval(row: Row) -> Cell:
    interval = fields.read_interval(row, "ci")
    return FormattedNumber(format_interval(interval)) if interval else ""


def _shows_reference(row: Row) -> bool:
    """Return whether the row shows a difference from its reference. For a control, its rule's row shows that."""
    return row["vs_reference"] is not None and not row["_is_control_of_reference"]


def _format_difference_from_reference(row: Row) -> Cell:
    return fields.format_difference_fields(row, "vs_reference", row["n"]) if _shows_reference(row) else ""


def _format_paper_accuracy(row: Row) -> Cell:
    if row["paper"] is None:
        return ""
    return paper.format_paper_accuracy(row["condition"], row["paper"], row["_paper_sd"])


def build_comparison_table(section: ReportSection) -> ReportTable:
    """Return a table with a row for each comparison that the studies list under `compare`."""
    rows = []
    for planned in run_planned_comparisons(section):
        a_title = fields.make_name_cell(section, planned.a).title
        b_title = fields.make_name_cell(section, planned.b).title
        row: dict[str, Any] = {"family": planned.family, "a": planned.a, "b": planned.b}
        row |= fields.section_fields(section)
        row |= asdict(planned.comparison)
        row |= fields.interval_fields("ci", row.pop("ci"))
        row["holm_p"] = planned.holm_p
        row["_pair"] = NameCell(f"{planned.a} − {planned.b}", f"{a_title} − {b_title}")
        rows.append(row)

    columns = [
        DisplayColumn("Family", lambda row: row["family"]),
        DisplayColumn("A − B", lambda row: row["_pair"]),
        DisplayColumn("Test", lambda row: row["test"]),
        DisplayColumn("n", lambda row: _format_statistic(row["n"], "d")),
        DisplayColumn("Difference", lambda row: _format_statistic(row["diff"], "+.2f")),
        DisplayColumn("95% interval", _format_difference_interval),
        DisplayColumn("t", lambda row: _format_statistic(row["t"], ".2f")),
        DisplayColumn("df", lambda row: _format_statistic(row["df"], ".4g")),
        DisplayColumn("p", lambda row: _format_statistic(row["p"], ".3g")),
        DisplayColumn("Holm p", lambda row: _format_statistic(row["holm_p"], ".3g")),
        DisplayColumn("Effect size", lambda row: _format_statistic(row["effect"], ".2f")),
        DisplayColumn("Wilcoxon p", _format_wilcoxon_p),
    ]
    return ReportTable.from_rows(rows, columns)


def _format_statistic(value: float | None, spec: str) -> FormattedNumber:
    return FormattedNumber(format_number(value, spec))


def _format_difference_interval(row: Row) -> Cell:
    return FormattedNumber(format_interval(fields.read_interval(row, "ci"), "+.2f"))


def _format_wilcoxon_p(row: Row) -> Cell:
    return _format_statistic(row["wilcoxon_p"], ".3g") if row["test"] == "paired" else ""
